import { type Command, Option } from "commander";
import { closest, distance } from "fastest-levenshtein";
import { digestLog } from "../../audit/digest.js";
import { renderReport, saveReport } from "../../audit/report/page.js";
import { readPublicKey } from "../../audit/signature.js";
import { findLog, type LogSource } from "../../audit/source.js";
import { listRuns } from "../../audit/store.js";
import { type SuggestOptions, suggest } from "../../audit/suggest.js";
import { formatSuggestion } from "../../audit/suggestion-text.js";
import { verifyLog } from "../../audit/verify.js";
import { formatTime, plural } from "../../audit/wording.js";
import { HarnessError } from "../../errors.js";
import { type Folders, foldersOf } from "../../host/environment.js";
import { printable } from "../../host/quoting.js";
import { notify, print, printJson, table } from "../output.js";
import { follow } from "./audit-follow.js";
import { show } from "./audit-show.js";

const RUN = "a run's id, a prefix of it or its name, or a log file (default: the last run)";

export const EXAMPLES = [
  "harness audit",
  "harness audit show k7w --verdict deny",
  "harness audit suggest > allowlist.txt",
  "harness audit report -o report.html",
];

export function configure(command: Command, args: string[]): void {
  const folders = foldersOf(process.env);
  const find = (run?: string): LogSource => findLog(folders, run, ".");
  command.helpCommand("help [command]", "print a command's help");

  command
    .command("list")
    .description("list the recorded runs, newest first")
    .option("--json", "print JSON")
    .action((options) => list(folders, options));
  command
    .command("show", { isDefault: true })
    .description("show what a run reached and what it was refused (the default)")
    .argument("[run]", RUN)
    .addOption(new Option("--verdict <verdict>", "only what was allowed, or refused").choices(["allow", "deny"]))
    .option("--host <host>", "only this host and those under it")
    .option("--json", "print JSON")
    .action((run, options) => show(find(run), options));
  command
    .command("follow")
    .description("print a run's records as they come, and answer its questions")
    .argument("[run]", RUN)
    .option("--json", "print JSON Lines")
    .action((run, options) => follow(folders, find(run), options));
  command
    .command("verify")
    .description("check that no record was edited, removed or moved (exit 1 if one was)")
    .argument("[run]", RUN)
    .option("--head <hash>", "the last hash, as the run's summary printed it")
    .option("--public-key <file>", "also check that the run was signed with this key's private half")
    .option("--json", "print JSON")
    .action((run, options) => verify(find(run), options));
  command
    .command("suggest")
    .description("print an allowlist that would let the runs happen again")
    .argument("[runs...]", `for each, ${RUN}`)
    .option("--no-presets", "name every host, even where a preset covers it")
    .option("--json", "print JSON")
    .action((runs: string[], options) => printSuggestion(runs.length > 0 ? runs.map(find) : [find()], options));
  command
    .command("report")
    .description("write a self-contained HTML page about a run")
    .argument("[run]", RUN)
    .option("-o, --output <file>", "where to write it (default: stdout, or a new file if that is a terminal)")
    .action((run, options) => report(folders, find(run), options));
  command.hook("preSubcommand", () => refuseMistyped(args[1] ?? "", command, find));
}

/** `show` is the default, so it would take a mistyped command for a run. */
function refuseMistyped(word: string, { commands }: Command, find: (run: string) => LogSource): void {
  const nearest = closest(
    word,
    commands.map((one) => one.name()),
  );
  if (word === nearest || !/^\w+$/.test(word) || distance(word, nearest) > 2) return;
  try {
    find(word);
  } catch {
    throw new HarnessError("not-found", `No command of audit, and no run, is called "${word}".`, {
      fix: `Did you mean ${nearest}?`,
    });
  }
}

function list(folders: Folders, { json }: { json?: boolean }): void {
  const onDamaged = (file: string): void =>
    notify(`${file} is damaged or from a later version, so its run is left out.`);
  const runs = listRuns(folders, onDamaged).map(({ owner: _, live, ...run }) => ({
    ...run,
    state: live ? "running" : "ended",
  }));
  const rows = runs.map(({ id, startedAt, state, runtime, name = "-", workspace = "-" }) => {
    return [id, formatTime(startedAt), state, runtime, name, workspace];
  });
  if (json) printJson(runs);
  else if (rows.length === 0) notify("No run has been recorded yet.");
  else print(table([["RUN", "STARTED", "STATE", "RUNTIME", "NAME", "WORKSPACE"], ...rows]));
}

interface VerifyFlags {
  head?: string;
  publicKey?: string;
  json?: boolean;
}

async function verify(source: LogSource, { head, publicKey: keyFile, json }: VerifyFlags): Promise<void> {
  const publicKey = keyFile === undefined ? undefined : readPublicKey(keyFile);
  const result = await verifyLog(source, { head, publicKey });
  process.exitCode = result.ok ? 0 : 1;
  if (json) printJson({ logFile: source.file, ...result });
  else if (result.ok) {
    print(`Intact${publicKey ? " and signed" : ""}: ${plural(result.records, "record")}, last hash ${result.head}`);
    if (head || publicKey) return;
    notify(
      "A log rewritten as a whole passes too. To rule that out, give the run's own hash with --head, or --public-key.",
    );
  } else for (const { line, message } of result.problems) print(printable(`${source.file}, line ${line}: ${message}`));
}

async function printSuggestion(sources: LogSource[], options: SuggestOptions & { json?: boolean }): Promise<void> {
  const suggestion = await suggest(sources, options);
  if (suggestion.unwatchedRuns > 0) {
    const runs = plural(suggestion.unwatchedRuns, "run");
    notify(`${runs} had no gateway, and so no record of traffic. Run again with --egress-mode learn.`);
  }
  if (options.json) printJson(suggestion);
  else process.stdout.write(formatSuggestion(suggestion, sources));
}

async function report(folders: Folders, source: LogSource, { output }: { output?: string }): Promise<void> {
  const changes = source.run && (await (await import("./audit-changes.js")).changesOf(folders, source.run.id));
  const page = renderReport(await digestLog(source), changes);
  const file = output ?? (process.stdout.isTTY ? `harness-report-${source.run?.id ?? Date.now()}.html` : "-");
  if (file === "-" || file === "/dev/stdout") process.stdout.write(page);
  else {
    saveReport(file, page);
    notify(`Wrote ${file}.`);
  }
}
