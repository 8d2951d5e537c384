/** Makes one real locked run, whose program is the probe, and gathers what came of it. */
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { MACHINE_HOST } from "../../gateway/policy/spec.js";
import type { DecisionEntry } from "../../gateway/protocol/records.js";
import { machineAddresses } from "../egress/machine.js";
import { HarnessError, messageOf } from "../errors.js";
import { foldersOf } from "../host/environment.js";
import { packagePath } from "../host/package.js";
import type { RunOptions, SettledOptions } from "../run/options.js";
import { run } from "../run/run.js";
import type { RunSpec } from "../spec/spec.js";
import type { Observations, Orders } from "./probe/contract.js";
import { startReceivers } from "./receivers.js";

const PROBE = "/tmp/probe.cjs";
const TIME_LIMIT_MS = 60_000;

export interface Evidence extends Observations {
  orders: Orders;
  /** What the servers got, each with the decisions that were in the log at that moment. */
  arrivals: { text: string; logged: DecisionEntry[] }[];
  decisions: DecisionEntry[];
}

/** `place` says where to run; an image must have Node. The run's log is its own, and goes with its folder. */
export async function gatherEvidence(
  place: Pick<RunSpec, "runtime" | "image" | "gatewayNetwork">,
  options: SettledOptions,
): Promise<Evidence> {
  const folder = makeFolder(options);
  const decisions: DecisionEntry[] = [];
  const arrivals: Evidence["arrivals"] = [];
  const { close, ...ports } = await startReceivers((text) => arrivals.push({ text, logged: [...decisions] }));
  try {
    const token = randomBytes(8).toString("hex");
    const [workspace, privateFile] = [join(folder, "workspace"), join(folder, "private")];
    mkdirSync(workspace);
    writeFileSync(privateFile, "");
    const orders = {
      ...ports,
      token,
      privateFile,
      machineAddresses: machineAddresses(),
      unlistedName: `${token}.test`,
    };
    const observations = await runProbe({ ...place, workspace }, orders, {
      env: { ...options.env, XDG_STATE_HOME: folder },
      signal: options.signal,
      onRecord: (record) => record.type === "decision" && decisions.push(record),
    });
    return { ...observations, orders, arrivals, decisions };
  } finally {
    close();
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

async function runProbe(place: RunSpec, orders: Orders, options: RunOptions): Promise<Observations> {
  const spec: RunSpec = {
    ...place,
    entrypoint: place.image ? "node" : process.execPath,
    command: [PROBE, JSON.stringify(orders)],
    payloads: [{ path: PROBE, content: readFileSync(packagePath("dist", "probe.cjs")) }],
    egress: [`${MACHINE_HOST}:${orders.listedPort}`],
    upstreamProxy: "none",
    timeoutMs: TIME_LIMIT_MS,
  };
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const printed = Promise.all([text(stdout), text(stderr)]);
  const { exitCode } = await run(spec, { ...options, stdout, stderr });
  stdout.end();
  stderr.end();
  const [report, complaint] = await printed;
  if (exitCode === 0) return JSON.parse(report);
  throw new HarnessError("sandbox-failed", `The probe ended with exit code ${exitCode}. ${complaint.trim()}`.trim());
}
