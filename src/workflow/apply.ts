import { invalidInput } from "../errors.js";
import { OPTION_SHAPES, type RunOptions, type SettledOptions, withDefaults } from "../run/options.js";
import type { RunResult } from "../run/result-file.js";
import { type Progress, type Run, startRunFrom } from "../run/run.js";
import { checkKeys } from "../spec/check-spec.js";
import { checkShapes, type Shapes } from "../spec/shapes.js";
import type { RunSpec } from "../spec/spec.js";
import type { LoadOptions } from "./load.js";
import type { Overrides } from "./overrides.js";
import { layOutSource } from "./source/layout.js";
import { type PreparedSource, prepareSource } from "./source/prepare.js";
import { VariableMask } from "./variables.js";

export function startRunFromFile(file: string, given: RunOptions & Partial<LoadOptions>): Run {
  const settled = withDefaults(given);
  const mask = new VariableMask();
  // Programs that read no workflow files do not pay for loading the parsers.
  const loading = import("./load.js").then(({ WorkflowLoader }) => new WorkflowLoader(file, settled, mask));
  const options = { ...settled, onNotice: (message: string) => settled.onNotice(mask.text(message)) };
  let prepared: PreparedSource | undefined;
  let quiet = false;

  async function load(progress: Progress, signal: AbortSignal): Promise<RunSpec> {
    const workflow = (await loading).load();
    const { spec, source } = workflow;
    quiet = workflow.quiet;
    progress.enter("plan");
    checkAttendance(spec, options);
    const layout = layOutSource(source, spec, progress.runId, options.env);
    if (!layout) return spec;
    progress.enter("prepare");
    prepared = await prepareSource(layout, options, signal);
    progress.sourceCommit = prepared.commit;
    return layout.spec;
  }

  async function settle(result: Run["result"]): Run["result"] {
    let failed = false;
    try {
      return await result;
    } catch (error) {
      failed = true;
      throw mask.error(error);
    } finally {
      prepared?.release({ failed });
    }
  }

  const run = startRunFrom({ resultFile: loading.then((loader) => loader.resultFile()), load }, options);
  return {
    id: run.id,
    result: settle(run.result),
    signal: (name) => run.signal(name),
    cancel: () => run.cancel(),
    allow: (...entries) => run.allow(...entries),
    revoke: (...entries) => run.revoke(...entries),
    summary: () => (quiet ? "" : run.summary()),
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
