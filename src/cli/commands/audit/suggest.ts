import type { LogSource } from "../../../audit/source.js";
import { type SuggestOptions, suggest } from "../../../audit/suggest.js";
import { formatSuggestion } from "../../../audit/suggestion-text.js";
import { printJson } from "../../output.js";

export async function printSuggestion(
  sources: LogSource[],
  options: SuggestOptions & { json?: boolean },
): Promise<void> {
  const suggestion = await suggest(sources, options);
  if (options.json) printJson(suggestion);
  else process.stdout.write(formatSuggestion(suggestion, sources));
}
