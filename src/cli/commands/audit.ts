import { type Command, Option } from "commander";
import { findLog, type LogSource } from "../../audit/source.js";
import { foldersOf } from "../../host/environment.js";
import { follow } from "./audit/follow.js";
import { list } from "./audit/list.js";
import { report } from "./audit/report.js";
import { show } from "./audit/show.js";
import { printSuggestion } from "./audit/suggest.js";
import { verify } from "./audit/verify.js";

const RUN = "a run's id, a prefix of it or its name, or a log file (default: the last run)";

export const EXAMPLES = [
  "harness audit",
  "harness audit show k7w --verdict deny",
  "harness audit suggest > allowlist.txt",
  "harness audit report -o report.html",
];

export function configure(command: Command): void {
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
    .action((run, options) => report(find(run), options));
}
