/** Workflow files as the library offers them. */
import { invalidInput } from "../errors.js";
import { OPTION_SHAPES, type RunOptions } from "../run/options.js";
import type { RunResult } from "../run/result-file.js";
import type { Run } from "../run/run.js";
import { checkKeys } from "../spec/check-spec.js";
import { checkShapes, type Shapes } from "../spec/shapes.js";
import { startRunFromFile } from "./apply.js";
import type { Overrides } from "./overrides.js";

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
