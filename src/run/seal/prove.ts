/**
 * An engine of a kind that harness is not tested on may confirm a sealed network and still bridge it to the user's
 * machine. So before the first locked run there, the probe tries that network, and a pass is remembered.
 */
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import type { DecisionEntry } from "../../../gateway/protocol/records.js";
import { newRunId } from "../../audit/store.js";
import { HarnessError, messageOf } from "../../errors.js";
import { foldersOf } from "../../host/environment.js";
import type { GatewayNetwork, Plan } from "../../runtimes/plan.js";
import type { RunContext, Runtime } from "../../runtimes/runtime.js";
import { type Attempts, leakedLookup, leakedRoutes, PROBE_LIMIT_MS, probeFailed, withReceivers } from "./receivers.js";

type Context = Omit<RunContext, "supervisor">;

export async function requireSeal(runtime: Runtime, plan: Plan, context: Context): Promise<void> {
  const { description, untested } = runtime.facts;
  if (untested === undefined || plan.network.kind !== "gateway") return;
  const proof = join(foldersOf(context.env).cache, "sealed-engines-v1", untested);
  if (existsSync(proof)) return;

  context.notify(`Proving that this engine (${description}) seals a network. This happens once for each version.`);
  const attempts = await probe(runtime, plan, plan.network, context);
  const fault = leakedRoutes(attempts) || leakedLookup(attempts);
  if (fault) {
    throw new HarnessError("unsupported", `${description} does not seal the sandbox's network. ${fault}`, {
      fix: "Turn off the engine's setting that joins this machine to containers' networks, or use another engine.",
    });
  }
  try {
    mkdirSync(dirname(proof), { recursive: true, mode: 0o700 });
    writeFileSync(proof, "");
  } catch (error) {
    context.notify(`The network is sealed, but the next run must prove it again: ${messageOf(error)}`);
  }
}

/** The probe's sandbox has none of the user's files, and its gateway allows nothing. */
async function probe(runtime: Runtime, { user }: Plan, network: GatewayNetwork, context: Context): Promise<Attempts> {
  const image = (await runtime.survey?.gatewayImage(context)) ?? "";
  const { pool, machineAddresses } = network.gateway.policy;
  const policy = { mode: "enforce" as const, rules: [], requestRules: [], pool, machineAddresses };
  return withReceivers("", async (attempts, file, args) => {
    const plan: Plan = {
      runId: newRunId(),
      runtime: runtime.facts.name,
      software: { kind: "image", image },
      user,
      mounts: [],
      files: [file],
      network: { kind: "gateway", pool: network.pool, gateway: { policy, secrets: [] }, ports: [] },
      main: { argv: ["node", ...args], replacesEntrypoint: true, env: {}, cwd: "/", terminal: false, stdin: false },
    };
    await runToEnd(runtime, plan, context, attempts.decisions);
    return attempts;
  });
}

async function runToEnd(runtime: Runtime, plan: Plan, context: Context, decisions: DecisionEntry[]): Promise<void> {
  const sandbox = await runtime.open(plan, {
    ...context,
    supervisor: {
      record: async (entries) => void decisions.push(...entries.filter((entry) => entry.type === "decision")),
      dialMachine: () => Promise.reject(new Error("the probe may reach nothing")),
      ask: async () => false,
    },
  });
  const timer = setTimeout(() => void sandbox.close(), PROBE_LIMIT_MS);
  try {
    const stderr = new PassThrough();
    const complaint = text(stderr);
    const exitCode = await (await sandbox.start("main", { stdout: new PassThrough().resume(), stderr })).exited;
    stderr.end();
    if (exitCode !== 0) throw probeFailed(exitCode, await complaint);
  } finally {
    clearTimeout(timer);
    await sandbox.close();
  }
}
