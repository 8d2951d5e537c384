import type { Command } from "commander";
import { plural } from "../../audit/wording.js";
import { printable } from "../../host/quoting.js";
import type { AcceptResult, MarkedFile } from "../../workspace/review/accept.js";
import { chooseDraft, DRAFT_ARGUMENT, refuseAmbiguous } from "../choose-draft.js";
import { canConfirm, confirm } from "../confirm.js";
import { notify, printJson } from "../output.js";

export const EXAMPLES = ["harness accept", "harness accept k7w src/ .envrc", "harness accept k7w --branch fix/login"];

export function configure(command: Command): void {
  command
    .argument("[run]", `${DRAFT_ARGUMENT} (default: this project's newest draft, if no other has changes to take)`)
    .argument("[paths...]", "only these files and folders")
    .option("--branch <name>", "bring the commits as this new branch, and leave the working tree alone")
    .option("--yes", "take the files that run by themselves too, without asking")
    .option("--json", "print JSON")
    .action(async (first: string | undefined, rest: string[], flags: { branch?: string; yes?: true; json?: true }) => {
      if (first !== undefined) await refuseAmbiguous(first);
      // Nearly every run of a project's tests leaves ignored files, which keep its draft but are no reason to ask.
      const { draft, paths } = await chooseDraft(first, rest, (older) =>
        older.hasMoreToAccept(flags.branch !== undefined),
      );
      const result = await draft.accept({ paths, branch: flags.branch, confirm: flags.yes ?? (canConfirm() && ask) });
      process.exitCode = result.status === "accepted" ? 0 : 1;
      if (flags.json) printJson(result);
      else notify(inWords(result, draft.kind).join("\n"));
    });
}

async function ask(files: MarkedFile[]): Promise<boolean> {
  notify(["These would run by themselves on this machine:", ...listed(files)].join("\n"));
  return confirm("Take them too?");
}

function listed(files: MarkedFile[]): string[] {
  return files.map(({ path, reason }) => `  ${printable(path)}: ${printable(reason)}`);
}

function inWords(
  { id, status, accepted, conflicts, changed, withheld, branch, commitsLeft, kept }: AcceptResult,
  kind: string,
): string[] {
  if (status === "changed") {
    const more = changed.length > 10 ? [`  and ${changed.length - 10} more`] : [];
    const names = changed.slice(0, 10).map((path) => `  ${printable(path)}`);
    return [
      `The ${kind} has changed since the last diff, so nothing was taken:`,
      ...names,
      ...more,
      `Read it again with \`harness diff ${id}\`.`,
    ];
  }
  if (status === "conflict") {
    const fix = "Name the other files alone, change yours, or take it with --branch NAME and merge with git.";
    return [
      `Nothing was written, because of conflicts in ${plural(conflicts.length, "file")}:`,
      ...listed(conflicts),
      fix,
    ];
  }
  const files = plural(accepted.length, "file");
  return [
    branch === undefined ? `Accepted ${files}.` : `Made the branch ${branch}, with ${files} of the ${kind}.`,
    ...(withheld.length > 0
      ? ["These run by themselves, and are taken only when named, or with --yes:", ...listed(withheld)]
      : []),
    ...(commitsLeft > 0
      ? [`Not taken: ${plural(commitsLeft, "commit")}. \`harness accept ${id} --branch NAME\` brings the history.`]
      : []),
    kept
      ? `The ${kind} is kept. \`harness diff ${id} --stat\` lists what it holds, and \`harness discard ${id}\` removes it.`
      : `The ${kind} is removed.`,
  ];
}
