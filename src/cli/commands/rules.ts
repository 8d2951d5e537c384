import type { Command } from "commander";
import { readEgress } from "../../egress/list.js";
import { invalidInput } from "../../errors.js";
import { foldersOf } from "../../host/environment.js";
import { callRun } from "../../run/control/client.js";
import { notify } from "../output.js";

export const allow = {
  EXAMPLES: ["harness allow k7w packages.example.com preset:github", "harness allow k7w '!uploads.example.com'"],
  configure: (command: Command): void => configureChange(command, "allow", "Added to"),
};

export const revoke = {
  EXAMPLES: ["harness revoke k7w packages.example.com"],
  configure: (command: Command): void => configureChange(command, "revoke", "Removed from"),
};

/** Lists are expanded here, so that `@file` is relative to this shell's folder. */
function configureChange(command: Command, change: "allow" | "revoke", done: string): void {
  command
    .argument("<run>", "a live run's id, a prefix of it, or its name")
    .argument("<entries...>", "allowlist entries, preset:NAME or @file")
    .action(async (runRef: string, entries: string[]) => {
      const { env } = process;
      const { rules, localOnly, warnings } = await readEgress(entries, { cwd: process.cwd(), env, variables: {} });
      if (localOnly || rules.length === 0) {
        throw invalidInput(
          "That names no host, so nothing was changed.",
          "Name hosts, presets or a file of them. none and auto apply only when a run starts.",
        );
      }
      for (const warning of warnings) notify(warning);
      const run = await callRun(foldersOf(env), runRef, change, { entries: rules, by: "cli" });
      notify(`${done} run ${run.id}: ${rules.length > 5 ? `${rules.length} entries` : rules.join(", ")}`);
    });
}
