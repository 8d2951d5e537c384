/** Makes one real locked run, whose program is the probe, and gathers what came of it. */
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { MACHINE_HOST } from "../../gateway/policy/spec.js";
import { HarnessError, messageOf } from "../errors.js";
import { foldersOf } from "../host/environment.js";
import type { RunOptions, SettledOptions } from "../run/options.js";
import { startRunFrom } from "../run/run.js";
import type { Observations } from "../run/seal/probe.js";
import { type Attempts, PROBE_LIMIT_MS, probeFailed, withReceivers } from "../run/seal/receivers.js";
import type { LoadedSpec, RunSpec } from "../spec/spec.js";

export type Evidence = Attempts & Observations;

/** `place` says where to run; an image must have Node. The run's log is its own, and goes with its folder. */
export async function gatherEvidence(
  place: Pick<RunSpec, "runtime" | "image" | "gatewayNetwork">,
  options: SettledOptions,
): Promise<Evidence> {
  const folder = makeFolder(options);
  try {
    const [workspace, privateFile] = [join(folder, "workspace"), join(folder, "private")];
    mkdirSync(workspace);
    writeFileSync(privateFile, "");
    return await withReceivers(privateFile, async (attempts, probe, command) => {
      const spec: LoadedSpec = {
        ...place,
        workspace,
        entrypoint: place.image ? "node" : process.execPath,
        command,
        payloads: [probe],
        egress: [`${MACHINE_HOST}:${attempts.orders.listedPort}`],
        mountsOnlyScratch: true,
        probePort: attempts.orders.listedPort,
        timeoutMs: PROBE_LIMIT_MS,
      };
      const observations = await runProbe(spec, {
        env: { ...options.env, XDG_STATE_HOME: folder, HTTPS_PROXY: "", https_proxy: "" },
        signal: options.signal,
        onRecord: (record) => record.type === "decision" && attempts.decisions.push(record),
      });
      return { ...observations, ...attempts };
    });
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Under home rather than /tmp, which an engine in a virtual machine may be unable to mount. */
function makeFolder({ env }: SettledOptions): string {
  const { cache } = foldersOf(env);
  try {
    mkdirSync(cache, { recursive: true, mode: 0o700 });
    return mkdtempSync(join(cache, "doctor-"));
  } catch (cause) {
    throw new HarnessError("unavailable", `Cannot make a folder in ${cache}: ${messageOf(cause)}.`, {
      fix: "Make that folder writable, or set XDG_CACHE_HOME to another.",
      cause,
    });
  }
}

async function runProbe(spec: LoadedSpec, options: RunOptions): Promise<Observations> {
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const printed = Promise.all([text(stdout), text(stderr)]);
  const { exitCode } = await startRunFrom({ load: async () => spec }, { ...options, stdout, stderr }).result;
  stdout.end();
  stderr.end();
  const [report, complaint] = await printed;
  if (exitCode === 0) return JSON.parse(report);
  throw probeFailed(exitCode, complaint);
}
