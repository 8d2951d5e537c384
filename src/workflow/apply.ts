import { newRunId } from "../audit/store.js";
import { invalidInput } from "../errors.js";
import { type HostOptions, OPTION_SHAPES, type RunOptions, type SettledOptions, withDefaults } from "../run/options.js";
import type { RunResult } from "../run/result-file.js";
import { type Progress, pendingRun, type Run, startDetached, startRunFrom } from "../run/run.js";
import { checkKeys } from "../spec/check-spec.js";
import { VariableMask } from "../spec/file/variables.js";
import { checkShapes, type Shapes } from "../spec/shapes.js";
import type { RunSpec } from "../spec/spec.js";
import { withLine } from "./entries.js";
import type { LoadOptions, Workflow } from "./load.js";
import type { Overrides } from "./overrides.js";
import { layOutSource } from "./source/layout.js";
import { type PreparedSource, prepareSource } from "./source/prepare.js";
import type { TrustRecord } from "./trust/store.js";

/** What the background process of a detached run needs of a workflow, so that the file is read only once. */
interface LoadedWorkflow extends Workflow {
  labels: VariableMask["labels"];
}

interface Loader {
  load(): Workflow;
  /** Where to write the outcome if `load` fails. */
  resultFile(): string | undefined;
}

export function startRunFromFile(file: string, given: RunOptions & Partial<LoadOptions>): Run {
  const [options, mask] = [withDefaults(given), new VariableMask()];
  // Programs that read no workflow files do not pay for loading the parsers.
  const loading = import("./load.js").then(({ WorkflowLoader }) => new WorkflowLoader(file, options, mask));
  return startLoaded(loading, mask, options);
}

/** Runs the job that `flags` describe, with the settings of the user's config.yaml and of the trusted file. */
export function startRunOverDefaults(flags: RunSpec, trusted: TrustRecord | undefined, given: HostOptions): Run {
  const [options, mask] = [withDefaults(given), new VariableMask()];
  const loading = import("./defaults.js").then(({ loadDefaults }) => ({
    load: () => loadDefaults(flags, trusted, options, mask),
    resultFile: () => flags.resultFile,
  }));
  return startLoaded(loading, mask, options);
}

function startLoaded(loading: Promise<Loader>, mask: VariableMask, options: SettledOptions): Run {
  const id = newRunId();
  const starting = loading.then((loader) => {
    let workflow: Workflow;
    try {
      workflow = loader.load();
    } catch (error) {
      // The run reports it, so that the result file says how far it came.
      return runWorkflow(id, { resultFile: loader.resultFile(), load: () => Promise.reject(error) }, mask, options);
    }
    if (workflow.spec.detach) {
      const loaded: LoadedWorkflow = { ...workflow, labels: mask.labels };
      return startDetached({ spec: workflow.spec, workflow: loaded }, options, id);
    }
    return runWorkflow(id, { resultFile: workflow.spec.resultFile, load: async () => workflow }, mask, options);
  });
  return pendingRun(id, starting);
}

/** In the background process, runs what `startRunFromFile` has loaded. */
export function resumeWorkflow(id: string, loaded: unknown, options: HostOptions): Run {
  const { labels, ...workflow } = loaded as LoadedWorkflow;
  const source = { resultFile: workflow.spec.resultFile, load: async () => workflow };
  return runWorkflow(id, source, new VariableMask(labels), withDefaults(options));
}

function runWorkflow(
  id: string,
  { resultFile, load: loadWorkflow }: { resultFile?: string; load(): Promise<Workflow> },
  mask: VariableMask,
  settled: SettledOptions,
): Run {
  const options = { ...settled, onNotice: (message: string) => settled.onNotice(mask.text(message)) };
  let prepared: PreparedSource | undefined;
  let workflow: Workflow | undefined;

  async function load(progress: Progress, signal: AbortSignal): Promise<RunSpec> {
    workflow = await loadWorkflow();
    const { spec, source } = workflow;
    progress.enter("plan");
    if (workflow.isJobOfFlags) return spec;
    checkAttendance(spec, options);
    const layout = layOutSource(source, spec, progress.runId, options.env);
    if (!layout) return spec;
    progress.enter("prepare");
    prepared = await prepareSource(layout, { ...options, runId: progress.runId }, signal);
    progress.draft = prepared.draft;
    progress.sourceCommit = prepared.commit;
    return layout.spec;
  }

  async function settle(result: Run["result"]): Run["result"] {
    let failed = false;
    try {
      return await result;
    } catch (error) {
      failed = true;
      throw mask.error(await withLine(error, workflow?.entries ?? [], options.env));
    } finally {
      prepared?.release({ failed });
    }
  }

  const run = startRunFrom({ resultFile, load }, options, id);
  const result = settle(run.result);
  return {
    id,
    detached: false,
    result,
    // A fault is reported as `result` reports it, with the variables masked.
    started: () => Promise.race([run.started().catch(() => result.then(() => false)), result.then(() => false)]),
    signal: (name) => run.signal(name),
    cancel: () => run.cancel(),
    allow: (...entries) => run.allow(...entries),
    revoke: (...entries) => run.revoke(...entries),
    summary: () => (workflow?.quiet ? "" : run.summary()),
  };
}

/** Refuses an interactive agent that has no terminal. With its own arguments, or as a Deployment, it may need none. */
function checkAttendance(
  { agent, entrypoint, restart }: RunSpec,
  { terminal, attach }: SettledOptions & Overrides,
): void {
  if (!agent || agent.prompt !== undefined || agent.args?.length || entrypoint || restart === "always" || terminal)
    return;
  throw attach
    ? invalidInput("--attach needs a terminal.", "Run it from one, or leave --attach out.")
    : invalidInput("The agent has no prompt.", "Add spec.agent.prompt, pass -p, or work with it through --attach.");
}

export interface WorkflowOptions extends RunOptions, Overrides {}

const SHAPES: Shapes<WorkflowOptions> = { ...OPTION_SHAPES, overrides: "object", args: "list", attach: "boolean" };

/** Runs what a workflow file describes, to its end. */
export async function applyWorkflow(file: string, options: WorkflowOptions = {}): Promise<RunResult> {
  return startWorkflow(file, options).result;
}

/** Bad arguments throw. A fault in the file rejects the run's `result`. */
export function startWorkflow(file: string, options: WorkflowOptions = {}): Run {
  if (typeof file !== "string" || file === "") {
    throw invalidInput("No workflow file is named.", 'Give its path first, as in "harness.yaml".');
  }
  checkShapes("The second argument", options, SHAPES);
  checkKeys(options.overrides ?? {});
  return startRunFromFile(file, options);
}
