/** The reaper's program. It has nowhere to report a failure: the next run, or `harness prune`, tries again. */
import { setTimeout as sleep } from "node:timers/promises";
import { Engine } from "../engine/engine.js";
import { LABEL } from "../labels.js";
import { prune } from "../remove.js";
import type { ReaperTask } from "./reaper.js";

/** The engine finishes a call whose caller was killed, so a container or network may appear after the first pass. */
const SECOND_PASS_MS = 1000;
const TIMEOUT_MS = 120_000;

async function main({ endpoint, traits, runId }: ReaperTask): Promise<void> {
  const engine = new Engine(endpoint, traits, {});
  const removeRun = (): Promise<unknown> => prune(engine, (labels) => labels?.[LABEL.run] === runId).catch(() => {});
  await removeRun();
  await sleep(SECOND_PASS_MS);
  await removeRun();
}

setTimeout(() => process.exit(1), TIMEOUT_MS).unref();
void main(JSON.parse(process.argv[2] ?? ""));
