import type { SoftwareContext } from "../images/store.js";
import { chooseRuntime, requestedRuntime } from "../plan/choose-runtime.js";
import { type RunOptions, type SettledOptions, withDefaults } from "../run/options.js";
import { can, type RuntimeName } from "../runtimes/catalog.js";
import type { Runtime } from "../runtimes/runtime.js";
import type { RunSpec } from "../spec/spec.js";
import { type Check, checkEngine, checkLogFolder, checkPolicy, checkRun, findingOf } from "./check.js";
import { gatherEvidence } from "./proof.js";
import { judge, unproved } from "./protections.js";

export interface Diagnosis {
  version: 1;
  /** Whether no check failed. */
  ok: boolean;
  /** Absent when this machine has none. */
  runtime?: RuntimeName;
  machine: Check[];
  protections: Check[];
}

/** Checks this machine, for the run that `spec` describes if there is one, and proves the boundary with a real run. */
export async function diagnose(
  spec: RunSpec | undefined,
  runOptions: RunOptions = {},
  futureFolder?: string,
): Promise<Diagnosis> {
  const options = withDefaults(runOptions);
  const wanted = spec ?? { egress: [] };
  const how = requestedRuntime(wanted, options.env) === "auto" ? "picked by auto" : "as asked";
  const [engine, logFolder] = await Promise.all([checkEngine(options), checkLogFolder(spec, options)]);
  let runtime: Runtime;
  try {
    ({ runtime } = await chooseRuntime(wanted, options.env));
  } catch (error) {
    const machine = [engine, { name: "runtime", ...findingOf(error) }, logFolder];
    return conclude({ machine, protections: unproved({ status: "failed", detail: "There is no runtime." }) });
  }
  const signal = options.signal ?? new AbortController().signal;
  const context = { env: options.env, notify: options.onNotice, progress: options.stderr, signal };
  const chosen: Check = { name: "runtime", status: "ok", detail: `${runtime.facts.description}, ${how}` };
  const machine = [
    engine,
    chosen,
    ...(await checkPolicy()),
    ...(await checkRun(spec, runtime, { ...options, futureFolder }, context)),
    logFolder,
  ];
  const protections = await prove(wanted, runtime, options, context);
  signal.throwIfAborted();
  return conclude({ runtime: runtime.facts.name, machine, protections });
}

async function prove(
  spec: RunSpec,
  runtime: Runtime,
  options: SettledOptions,
  context: SoftwareContext,
): Promise<Check[]> {
  if (can(runtime.facts.name, "cluster")) {
    return unproved({ status: "warning", detail: "Not tried: the proof needs servers on this machine." });
  }
  try {
    // The gateway's image has Node, and every locked run needs it anyway.
    const image = await runtime.survey?.gatewayImage(context);
    const { gatewayNetwork } = spec;
    return judge(await gatherEvidence({ runtime: runtime.facts.name, image, gatewayNetwork }, options));
  } catch (error) {
    return unproved(findingOf(error));
  }
}

function conclude(findings: Omit<Diagnosis, "version" | "ok">): Diagnosis {
  const ok = [...findings.machine, ...findings.protections].every(({ status }) => status !== "failed");
  return { version: 1, ok, ...findings };
}
