/** What the three formats of index have in common. */
import type { Release } from "../../policy/cooldown-rule.js";
import { type Fields, isFields, parseJson } from "../../protocol/json-paths.js";
import { BodyError } from "../body.js";

export interface ListedRelease extends Release {
  /** Where its file is, as the index wrote it. */
  url?: string;
}

/** One package's page of an index. */
export interface Listing {
  releases: ListedRelease[];
  /** npm's tags, as they are once `held` is left out. */
  tags?(held: Set<Release>): Map<string, string>;
  /** The page without `view.held`, or nothing if it can go on as it came. It may be called only once. */
  render(view: View): { type: string; body: string } | undefined;
}

export interface View {
  held: Set<Release>;
  /**
   * Those of `held` to mark as withdrawn, instead of leaving them out. A client takes such a release only if it is
   * pinned, and then shows why it is refused. If it were left out, the client would report no such version.
   */
  marked: Set<Release>;
  explain(releases: Release[]): string;
  /** The client's Accept header. */
  accept: string;
}

export function parseFields(text: string): Fields {
  const value = parseJson(text);
  if (isFields(value)) return value;
  throw unreadable("is not a JSON object");
}

export function unreadable(fault: string): BodyError {
  return new BodyError("unreadable-body", `--cooldown needs the dates in the registry's index, which ${fault}`);
}
