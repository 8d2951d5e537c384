import { chooseRuntime } from "../plan/choose-runtime.js";
import { gatherFacts, type HostFacts, specInForce } from "../plan/facts.js";
import { type PlannedRun, plan } from "../plan/plan.js";
import type { Runtime } from "../runtimes/runtime.js";
import type { RunSpec } from "../spec/spec.js";
import type { DraftInUse } from "../workspace/draft/use.js";
import type { SettledOptions } from "./options.js";
import type { RunPhase } from "./result-file.js";

/** Where a run has got to, for its result. */
export interface Progress {
  readonly runId: string;
  enter(phase: RunPhase): void;
  sourceCommit?: string;
  /** The draft or clone that the run works in. */
  draft?: DraftInUse;
}

export interface ReadyRun extends PlannedRun {
  /** With the settings of the company's policy, if there is one. */
  spec: RunSpec;
  facts: HostFacts;
  runtime: Runtime;
}

/** From a spec to a plan and the runtime for it. Bad input is refused before any engine is asked. */
export async function preflight(
  spec: RunSpec,
  options: SettledOptions,
  progress: Progress,
  session = false,
): Promise<ReadyRun> {
  const { cwd, env, terminal = false, stdin, onNotice } = options;
  progress.enter("plan");
  const facts = await gatherFacts(spec, {
    runId: progress.runId,
    cwd,
    env,
    terminal,
    stdin: stdin !== undefined,
    session,
    speaksAcp: options.acp !== undefined,
  });
  const inForce = specInForce(spec, facts);
  progress.enter("preflight");
  const { runtime, notice } = await chooseRuntime(inForce, env, session);
  progress.enter("plan");
  const planned = plan(spec, facts, runtime.facts);
  progress.enter("preflight");
  for (const message of notice ? [notice, ...planned.notices] : planned.notices) onNotice(message);
  options.acp?.(planned.plan, facts);
  return { ...planned, spec: inForce, facts, runtime };
}
