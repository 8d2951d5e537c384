import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Writable } from "node:stream";
import { styleText } from "node:util";
import type { Command } from "commander";
import { printable } from "../../host/quoting.js";
import { type Diff, type DraftChanges, type FileChange, linesOf, readableLine } from "../../workspace/review/diff.js";
import { formatChanges, remarksOn } from "../../workspace/review/wording.js";
import { chooseDraft, DRAFT_ARGUMENT } from "../choose-draft.js";
import { notify, printJson, table } from "../output.js";

type Style = Parameters<typeof styleText>[0];

interface Flags {
  stat?: boolean;
  json?: boolean;
  color?: boolean;
  pager: boolean;
}

const LETTERS = { added: "A", modified: "M", deleted: "D", renamed: "R", "type-changed": "T" } as const;

export const EXAMPLES = ["harness diff", "harness diff k7w --stat", "harness diff k7w src/ > fix.patch"];

export function configure(command: Command): void {
  command
    .argument("[run]", `${DRAFT_ARGUMENT} (default: this project's newest)`)
    .argument("[paths...]", "only these files and folders")
    .option("--stat", "list the files, with how many lines changed in each")
    .option("--json", "print that list as JSON")
    .option("--color", "use colour, even in a pipe")
    .option("--no-color", "use none")
    .option("--no-pager", "print straight to the terminal")
    .action(async (first: string | undefined, rest: string[], flags: Flags) => {
      const { draft, paths } = await chooseDraft(first, rest);
      await draft.read(paths, async (diff) => (flags.json ? printJson(await diff.changes()) : show(diff, flags)));
    });
}

async function show(diff: Diff, { stat = false, color, pager }: Flags): Promise<void> {
  const changes = await diff.changes(stat);
  const isTerminal = process.stdout.isTTY === true;
  const hasColour = color ?? (isTerminal && process.stdout.hasColors());
  const paint = (style: Style | undefined, text: string): string =>
    hasColour && style ? styleText(style, text, { validateStream: false }) : text;
  const remarks = remarksOn(changes).map(
    ({ text, warns }) => `${paint(warns ? "yellow" : "dim", `# ${printable(text)}`)}\n`,
  );
  if (changes.files.length + remarks.length === 0) {
    return notify(
      `The draft ${changes.id} ${changes.commits > 0 ? "has new commits, but no changed file" : "holds no changes"}.`,
    );
  }
  async function* output(): AsyncGenerator<string | Buffer> {
    yield remarks.join("");
    if (stat) yield statOf(changes);
    else if (isTerminal || hasColour) yield* coloured(diff, paint);
    else yield* diff.patch();
  }
  await (isTerminal && pager ? throughPager(output()) : writeAll(output(), process.stdout));
}

function statOf(changes: DraftChanges): string {
  const amount = ({ insertions, deletions }: FileChange): string =>
    insertions === undefined ? "-" : `+${insertions} −${deletions}`;
  const rows = changes.files.map((file) => [
    `${file.mark?.needsConsent ? "!" : " "} ${LETTERS[file.status]}`,
    file.renamedFrom === undefined ? file.path : `${file.renamedFrom} => ${file.path}`,
    amount(file),
  ]);
  return `${rows.length > 0 ? `${table(rows)}\n` : ""}${formatChanges(changes)}\n`;
}

async function* coloured(
  diff: Diff,
  paint: (style: Style | undefined, text: string) => string,
): AsyncGenerator<string> {
  const inHunk: Record<string, Style> = { "@": "cyan", "+": "green", "-": "red" };
  let isHeader = true;
  const styleOf = (line: string): Style | undefined => {
    isHeader = line.startsWith("diff --git ") || (isHeader && !line.startsWith("@@"));
    return isHeader ? "bold" : inHunk[line.charAt(0)];
  };
  for await (const lines of linesOf(diff.text())) {
    yield lines.map((line) => `${paint(styleOf(line), readableLine(line))}\n`).join("");
  }
}

/** It starts in no project, since a pager may read settings from its folder. */
async function throughPager(chunks: AsyncIterable<string | Buffer>): Promise<void> {
  const { GIT_PAGER, PAGER, LESS = "FRX" } = process.env;
  const command = (GIT_PAGER ?? PAGER ?? "command -v less >/dev/null && exec less; exec cat") || "cat";
  const pager = spawn("/bin/sh", ["-c", command], { cwd: "/", env: { ...process.env, LESS }, stdio: ["pipe", 1, 2] });
  const closed = once(pager, "close");
  // Ctrl-C is the pager's while it has the terminal.
  process.on("SIGINT", () => {});
  await writeAll(chunks, pager.stdin as Writable).finally(() => pager.stdin?.end());
  await closed;
}

/** A reader that has seen enough is no fault. */
async function writeAll(chunks: AsyncIterable<string | Buffer>, output: Writable): Promise<void> {
  if (output !== process.stdout) output.on("error", () => {});
  for await (const chunk of chunks) {
    if (await new Promise((resolve) => output.write(chunk, resolve))) return;
  }
}
