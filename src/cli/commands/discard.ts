import type { Command } from "commander";
import { foldersOf } from "../../host/environment.js";
import { findDraft } from "../../workspace/stored.js";
import { notify, printJson } from "../output.js";

export const EXAMPLES = ["harness discard k7w"];

export function configure(command: Command): void {
  command
    .argument("<runs...>", "for each draft, a run's id, a prefix of it or its name")
    .option("--json", "print JSON")
    .action((references: string[], { json }: { json?: boolean }) => {
      // Every name is checked before anything is removed.
      const found = references.map((reference) => findDraft(foldersOf(process.env), reference));
      const drafts = [...new Map(found.map((draft) => [draft.folder, draft])).values()];
      for (const draft of drafts) {
        draft.discard();
        if (!json) notify(`Discarded the ${draft.kind} ${draft.id}.`);
      }
      if (json) printJson(drafts.map(({ kind, id }) => ({ kind, id })));
    });
}
