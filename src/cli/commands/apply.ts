import type { Command, OptionValues } from "commander";
import { startRunFromFile } from "../../workflow/apply.js";
import { attend, processOptions } from "../attend.js";
import { addWorkflowFlags, workflowOf } from "../workflow-flags.js";

export const EXAMPLES = [
  "harness apply",
  'harness apply -f harness.yaml -p "review src/" --result-file result.json',
  "harness apply -f harness.yaml --attach --entrypoint bash",
];

export function configure(command: Command): void {
  addWorkflowFlags(command.option("--dry-run", "print the plan, and start nothing")).action(
    async (args: string[], flags: OptionValues) => {
      if (flags.dryRun) return (await import("./plan.js")).showPlan(args, flags);
      const { file, options } = await workflowOf(args, flags);
      const streams = processOptions(flags.attach ? process.stdin : undefined);
      await attend(startRunFromFile(file, { ...streams, ...options }), flags);
    },
  );
}
