import { newRunId } from "../audit/store.js";
import { once } from "../host/async.js";
import { checkKeys } from "../spec/check-spec.js";
import type { RunSpec } from "../spec/spec.js";
import type { Job } from "./detached/launch.js";
import { LocalRun, type SpecSource } from "./local-run.js";
import {
  checkOptions,
  type HostOptions,
  type Run,
  type RunOptions,
  type SettledOptions,
  withDefaults,
} from "./options.js";
import type { Progress } from "./preflight.js";
import type { RunResult } from "./result-file.js";

export type { Progress, Run };

export async function run(spec: RunSpec, options: RunOptions = {}): Promise<RunResult> {
  return startRun(spec, options).result;
}

export function startRun(spec: RunSpec, options: RunOptions = {}): Run {
  checkOptions(options);
  return startHostedRun(spec, options);
}

/** As `startRun`, with the options that only harness's own front ends may give. */
export function startHostedRun(spec: RunSpec, options: HostOptions): Run {
  if (spec?.detach === true) {
    const [id, settled] = [newRunId(), withDefaults(options)];
    return pendingRun(
      id,
      Promise.resolve(spec)
        .then(checkKeys)
        .then(() => startDetached({ spec }, settled, id)),
    );
  }
  // A non-string resultFile is reported later, by checkKeys.
  const resultFile = typeof spec?.resultFile === "string" ? spec.resultFile : undefined;
  const load = async (progress: Progress): Promise<RunSpec> => {
    progress.enter("plan");
    checkKeys(spec);
    return spec;
  };
  return startRunFrom({ resultFile, load }, options);
}

export function startRunFrom(source: SpecSource, options: HostOptions, id = newRunId()): Run {
  return new LocalRun(id, source, withDefaults(options));
}

/** Its code is loaded only now, since most runs are not detached. */
export async function startDetached(job: Job, options: SettledOptions, id: string): Promise<Run> {
  return new (await import("./detached/launch.js")).DetachedRun(id, job, options);
}

/** A `Run` that can be returned at once, and passes each call on when `starting` has created the real one. */
export function pendingRun(id: string, starting: Promise<Run>): Run {
  let run: Run | undefined;
  const whenReady = (act: (run: Run) => unknown): void => void starting.then(act, () => {});
  whenReady((ready) => {
    run = ready;
  });
  const result = once(() => starting.then((ready) => ready.result));
  return {
    id,
    get detached() {
      return run?.detached ?? false;
    },
    get result() {
      return result();
    },
    started: async () => (await starting).started(),
    signal: (name) => whenReady((ready) => ready.signal(name)),
    cancel: () => whenReady((ready) => ready.cancel()),
    allow: async (...entries) => (await starting).allow(...entries),
    revoke: async (...entries) => (await starting).revoke(...entries),
    summary: () => run?.summary() ?? "",
  };
}
