import type { LogSource } from "../../../audit/source.js";
import { type SuggestOptions, suggest } from "../../../audit/suggest.js";
import { formatSuggestion } from "../../../audit/suggestion-text.js";
import { plural } from "../../../audit/wording.js";
import { notify, printJson } from "../../output.js";

export async function printSuggestion(
  sources: LogSource[],
  options: SuggestOptions & { json?: boolean },
): Promise<void> {
  const suggestion = await suggest(sources, options);
  if (suggestion.unwatchedRuns > 0) {
    const runs = plural(suggestion.unwatchedRuns, "run");
    notify(`${runs} had no gateway, and so no record of traffic. Run again with --egress-mode learn.`);
  }
  if (options.json) printJson(suggestion);
  else process.stdout.write(formatSuggestion(suggestion, sources));
}
