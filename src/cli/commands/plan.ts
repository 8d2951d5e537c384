import { type Command, Option, type OptionValues } from "commander";
import { printable } from "../../host/quoting.js";
import { can, RUNTIME_NAMES, type RuntimeName } from "../../runtimes/catalog.js";
import type { LoadOptions } from "../../workflow/load.js";
import { viewOf } from "../../workflow/plan-view.js";
import { previewWorkflow } from "../../workflow/preview.js";
import { notify, print, printJson } from "../output.js";
import { formatPlan } from "../plan-text.js";
import { printableYaml } from "../printable-yaml.js";
import { addWorkflowFlags, workflowOf } from "../workflow-flags.js";

export const EXAMPLES = ["harness plan", "harness plan -f harness.yaml -o kubernetes > manifests.yaml"];

export function configure(command: Command): void {
  const formats = ["text", "yaml", "json", ...RUNTIME_NAMES.filter((name) => can(name, "cluster"))];
  const output = new Option("-o, --output <format>", "how to print the plan").choices(formats);
  addWorkflowFlags(command.addOption(output)).action(showPlan);
}

export async function showPlan(args: string[], given: OptionValues): Promise<void> {
  // As on every command that prints facts, --json is about this command's own output.
  const flags = given.json && !given.output ? { ...given, json: undefined, output: "json" } : given;
  const { file, options } = await workflowOf(args, flags, true);
  if (can(flags.output, "cluster")) return showManifests(file, options, flags.output);
  const view = viewOf(await previewWorkflow(file, options));
  if (flags.output === "json") printJson(view);
  else print(flags.output === "yaml" ? printableYaml(view) : formatPlan(view));
}

async function showManifests(file: string, options: LoadOptions, runtime: RuntimeName): Promise<void> {
  const { manifestsOf } = await import("../../workflow/manifests.js");
  const preview = await previewWorkflow(file, { ...options, overrides: { ...options.overrides, runtime } });
  const { objects, secrets, notices } = await manifestsOf(preview, options.env);
  for (const notice of notices) notify(preview.mask.text(notice));
  for (const { name, keys } of secrets)
    print(printable(`# Create the Secret ${name}, with the keys: ${keys.join(", ")}`));
  for (const object of objects) print(`---\n${printableYaml(object, { forKubectl: true })}`);
}
