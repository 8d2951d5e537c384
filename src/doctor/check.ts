/** The doctor's checks of what a run needs from this machine. They change nothing. */
import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { MACHINE_HOST, POLICY_FILE } from "../../gateway/policy/spec.js";
import { DEFAULT_AGENT } from "../agents/catalog.js";
import { DEFAULT_MODEL_URL, endpointOf } from "../agents/model.js";
import { checkLocalModel } from "../agents/prepare.js";
import { subnetPool } from "../egress/pool.js";
import { HarnessError, messageOf } from "../errors.js";
import { foldersOf } from "../host/environment.js";
import { locatorFor } from "../host/paths.js";
import type { SoftwareContext } from "../images/store.js";
import { connectRuntime } from "../plan/choose-runtime.js";
import { type Caller, gatherFacts } from "../plan/facts.js";
import { type PlannedRun, plan } from "../plan/plan.js";
import { readPolicy } from "../plan/policy/read.js";
import type { SettledOptions } from "../run/options.js";
import { ENGINE } from "../runtimes/catalog.js";
import type { Software } from "../runtimes/plan.js";
import type { EngineSurvey, Runtime } from "../runtimes/runtime.js";
import { isLocked } from "../spec/options.js";
import type { RunSpec } from "../spec/spec.js";

/** One finding. Only `failed` makes the diagnosis fail. */
export interface Check {
  /** A stable word, such as `engine` or `sealed-network`. */
  name: string;
  status: "ok" | "warning" | "failed";
  /** What was found, or why a protection is missing. */
  detail: string;
  fix?: string;
}

export type Finding = Omit<Check, "name">;

export function findingOf(error: unknown, status: Check["status"] = "failed"): Finding {
  return { status, detail: messageOf(error), fix: error instanceof HarnessError ? error.fix : undefined };
}

/** Runs one check. An error that it throws becomes its finding. */
export async function check(
  name: string,
  look: () => Finding | Promise<Finding>,
  onError: Check["status"] = "failed",
): Promise<Check> {
  try {
    return { name, ...(await look()) };
  } catch (error) {
    return { name, ...findingOf(error, onError) };
  }
}

type Model = { host: string; port: number } | undefined;

const DEFAULT_SOFTWARE: Software = { kind: "agent", agent: DEFAULT_AGENT, verify: true };

/** A missing engine is only a warning. The `runtime` check fails if there is no other runtime either. */
export function checkEngine({ env }: SettledOptions): Promise<Check> {
  const look = async (): Promise<Finding> => {
    const { description, rootless } = (await connectRuntime(ENGINE, env)).facts;
    return { status: "ok", detail: `${description}${rootless ? ", rootless" : ""}` };
  };
  return check("engine", look, "warning");
}

/** Empty on a machine without a company's policy. */
export async function checkPolicy(): Promise<Check[]> {
  try {
    const policy = await readPolicy();
    return policy ? [{ name: "policy", status: "ok", detail: `${POLICY_FILE}, SHA-256 ${policy.sha256}` }] : [];
  } catch (error) {
    return [{ name: "policy", ...findingOf(error) }];
  }
}

export function checkLogFolder(spec: RunSpec | undefined, options: SettledOptions): Promise<Check> {
  const folder = spec?.auditLog ? dirname(locatorFor(options)(spec.auditLog)) : foldersOf(options.env).state;
  return check("log-folder", () => {
    let nearest = folder;
    while (!existsSync(nearest)) nearest = dirname(nearest);
    try {
      if (!statSync(nearest).isDirectory()) throw new Error(`${nearest} is not a folder`);
      accessSync(nearest, constants.W_OK | constants.X_OK);
    } catch (cause) {
      throw new HarnessError("audit-log-failed", `No log can be written in ${folder}: ${messageOf(cause)}.`, {
        fix: "Make that folder writable, or set XDG_STATE_HOME to another.",
      });
    }
    return { status: "ok", detail: folder };
  });
}

/** The checks that depend on what is to run: `spec`, or without one the default agent on its local model. */
export async function checkRun(
  spec: RunSpec | undefined,
  runtime: Runtime,
  options: SettledOptions & Pick<Caller, "futureFolder">,
  context: SoftwareContext,
): Promise<Check[]> {
  const { survey } = runtime;
  const pool = survey ? [await check("pool", () => findSubnet(survey, context))] : [];
  const needs = (software: Software, model: Model, onSilence: Check["status"]): Promise<Check[]> =>
    Promise.all([
      ...(survey ? [check("image", () => findImage(survey, software, context))] : []),
      ...(model?.host === MACHINE_HOST ? [check("model-server", () => findModel(model.port), onSilence)] : []),
    ]);
  if (!spec) return [...pool, ...(await needs(DEFAULT_SOFTWARE, endpointOf(DEFAULT_MODEL_URL), "warning"))];

  let planned: PlannedRun | undefined;
  const planning = await check("plan", async () => {
    const facts = await gatherFacts(spec, { ...options, runId: "doctor", terminal: false, stdin: false });
    planned = plan(spec, facts, runtime.facts);
    const notices = [
      ...(isLocked(spec) || facts.policy ? [] : ["The run is not locked: it has no allowlist."]),
      ...planned.notices,
    ];
    return { status: notices.length > 0 ? "warning" : "ok", detail: notices.join(" ") || "the run can be planned" };
  });
  return [...pool, planning, ...(planned ? await needs(planned.plan.software, planned.agent?.model, "failed") : [])];
}

async function findSubnet(survey: EngineSurvey, { env }: SoftwareContext): Promise<Finding> {
  return { status: "ok", detail: `${await survey.freeSubnet(subnetPool(env))} is clear of every network and route` };
}

async function findImage(survey: EngineSurvey, software: Software, context: SoftwareContext): Promise<Finding> {
  const { name, present } = await survey.findImage(software, context);
  if (present) return { status: "ok", detail: name };
  return { status: "warning", detail: `${name} is not here yet. The first run builds or pulls it.` };
}

async function findModel(port: number): Promise<Finding> {
  await checkLocalModel(port);
  return { status: "ok", detail: `a server answers on port ${port}` };
}
