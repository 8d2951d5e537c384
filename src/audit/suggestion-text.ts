import { listed, printable, shellWord } from "../host/quoting.js";
import type { LogSource } from "./source.js";
import type { SuggestedEntry, Suggestion } from "./suggest.js";
import { formatBytes, formatDestination, formatOthers, plural } from "./wording.js";

const COMMENT_COLUMN = 32;
const MAX_NAMED = 5;

/** A suggestion as an allowlist file. */
export function formatSuggestion(suggestion: Suggestion, sources: LogSource[]): string {
  const others = formatOthers(suggestion.others);
  const from = sources.map(({ run, file }) => (run ? `run ${run.id}` : file)).join(", ");
  const entries = suggestion.entries.map((each) => annotate(each.entry, usageOf(each)));
  const setupEntries = suggestion.setupEntries.map((each) => annotate(`# ${each.entry}`, usageOf(each)));
  const limited = suggestion.limited.map((destination) => comment(formatDestination(destination)));
  const git = suggestion.git.map((rule) => comment(`--git ${shellWord(rule)}`));
  const { duration, except = [] } = suggestion.cooldown ?? {};
  const exceptions = except.map((name) => comment(`--cooldown-except ${shellWord(name)}`));
  const cooldown = duration ? [comment(`--cooldown ${shellWord(duration)}`), ...exceptions] : [];
  const refused = suggestion.refused.map(({ entry, count }) => annotate(`# ${entry}`, plural(count, "attempt")));
  return [
    [comment(`Suggested from ${from}.`), comment("The sandbox chose these hosts: read each line before you use it.")],
    section("Reached", entries),
    section("Refusals that were in force", suggestion.denials),
    section(
      "Reached only by set-up. Give these to --setup-egress: here the main program would get them.",
      setupEntries,
    ),
    section("Reached under --allow-request rules. Give those again: they are not entries.", limited),
    section("Limited to repositories. Give these flags again: an entry would open all of such a host.", git),
    section("Under a cooldown. Give these flags again: an entry would let in releases of any age.", cooldown),
    section("Only refused. Remove the # to allow one.", refused),
    others ? [comment(`Too many to list: ${others}.`)] : [],
  ]
    .filter((lines) => lines.length > 0)
    .map((lines) => `${lines.join("\n")}\n`)
    .join("\n");
}

function usageOf({ entry, hosts, allowed, bytesUp }: SuggestedEntry): string {
  const covered = entry.startsWith("preset:") ? `${listed(hosts, MAX_NAMED)}: ` : "";
  return `${covered}${plural(allowed, "connection")}, ${formatBytes(bytesUp)} sent`;
}

function section(title: string, lines: string[]): string[] {
  return lines.length > 0 ? [comment(title), ...lines] : [];
}

function annotate(entry: string, note: string): string {
  return `${entry.padEnd(COMMENT_COLUMN - 1)} ${comment(note)}`;
}

function comment(text: string): string {
  return `# ${printable(text)}`;
}
