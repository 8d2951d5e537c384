import type Dockerode from "dockerode";
import type { Plan } from "../plan.js";
import type { RunContext } from "../runtime.js";
import type { Belongings } from "./belongings.js";
import { type Engine, engineMessage } from "./engine/engine.js";
import type { Janitor } from "./janitor/janitor.js";
import type { Labels } from "./labels.js";

/** What every step in building one run's sandbox works with. */
export interface Site {
  engine: Engine;
  plan: Plan;
  context: RunContext;
  labels: Labels;
  belongings: Belongings;
  janitor: Janitor | undefined;
  /** Removes what dead runs left behind, on the first call only. It never rejects. */
  sweep(): Promise<unknown>;
}

/** A part of the settings of a container. */
export type Settings = Dockerode.ContainerCreateOptions;

/**
 * Removes all that the run made. Unless it `waits`, it leaves the stopped gateway and the networks to the janitor.
 * A failure here must not hide the run's own outcome, so it is only told.
 */
export async function dismantle({ engine, belongings, janitor, sweep, context }: Site, waits = true): Promise<void> {
  const handsOver = !waits && janitor?.canTakeOver();
  const [[error]] = await Promise.all([belongings.removeAll(handsOver ? ["gateway", "networks"] : []), sweep()]);
  if (handsOver) janitor?.takeOver();
  else janitor?.dismiss();
  if (error === undefined || (await engine.loss())) return;
  context.notify(`Part of the sandbox is left, for \`harness prune\` to remove: ${engineMessage(error)}`);
}
