/** Which changes a command is about, and what the last `diff` showed of them. */
import { posix, relative } from "node:path";
import { HarnessError } from "../../errors.js";
import { type Bytes, liesIn, textOf } from "../../host/folder.js";
import { isWithin, realPath } from "../../host/paths.js";
import type { StoredDraft } from "../stored.js";
import type { Change, Review } from "./review.js";

const SEEN = "seen.json";

/** Paths as the user gave them start at the current folder if that lies in the project, as they do for git. */
export function withinProject({ record: { project } }: StoredDraft, paths: readonly string[], cwd: string): string[] {
  const start = project !== undefined && isWithin(project, realPath(cwd)) ? relative(project, realPath(cwd)) : "";
  return paths.map((path) => {
    const inner = posix.isAbsolute(path) && project !== undefined ? relative(project, path) : posix.join(start, path);
    return inner.replace(/\/+$/, "").replace(/^\.$/, "");
  });
}

export class Selection {
  readonly #paths: string[];

  /** With no paths it covers everything. */
  constructor(paths: string[]) {
    this.#paths = paths;
  }

  /** A path that fits no change is most likely mistyped. */
  check({ changes, draft }: Review, accepted: Iterable<Bytes> = []): void {
    const known = [...changes.map(({ path }) => path), ...accepted];
    const stray = this.#paths.find((path) => path !== "" && !known.some((one) => liesIn(path, textOf(one))));
    if (stray === undefined) return;
    throw new HarnessError("not-found", `The ${draft.kind} ${draft.id} has no change at "${stray}".`, {
      fix: `\`harness diff ${draft.id} --stat\` lists its changes, and \`harness get\` the drafts.`,
    });
  }

  covers({ path }: Change): boolean {
    return this.#paths.length === 0 || this.#paths.some((named) => liesIn(named, textOf(path)));
  }

  names({ path }: Change): boolean {
    return this.#paths.includes(textOf(path));
  }

  /** An ignored file counts only if a path names it, or an ignored folder above it. */
  opens({ path, ignoredAs }: Change): boolean {
    if (ignoredAs === undefined) return true;
    const group = textOf(ignoredAs).replace(/\/$/, "");
    return this.#paths.some((named) => liesIn(group, named) && liesIn(named, textOf(path)));
  }
}

interface Seen {
  /** Every change at the time of the last `diff`. */
  states: [path: Bytes, state: string][];
  /** Those that differ from what an earlier `diff` showed, and that later ones left out. */
  outdated: Bytes[];
  heads: string;
}

function stateOf({ new: now, ignoredAs }: Change): string {
  return now ? `${now.mode} ${ignoredAs === undefined ? (now.id ?? now.stamp) : now.stamp}` : "deleted";
}

function headsOf({ histories }: Review): string {
  return histories.map(({ head }) => head).join();
}

export function noteSeen(review: Review, selection: Selection): void {
  const before = review.draft.read<Seen>(SEEN);
  const [states, outdated] = [new Map(before?.states), new Set(before?.outdated)];
  const isOutdated = (change: Change): boolean =>
    !selection.covers(change) && (outdated.has(change.path) || states.get(change.path) !== stateOf(change));
  review.draft.write(SEEN, {
    states: review.changes.map((change) => [change.path, stateOf(change)]),
    outdated: before ? review.changes.filter(isOutdated).map(({ path }) => path) : [],
    heads: headsOf(review),
  } satisfies Seen);
}

/** What differs from the last `diff`, if there was one. Ignored files matter only if they are to be `taken`. */
export function changedSinceSeen(
  review: Review,
  taken: ReadonlySet<Change>,
  accepted: ReadonlyMap<Bytes, unknown>,
): string[] {
  const seen = review.draft.read<Seen>(SEEN);
  if (!seen) return [];
  const [states, outdated] = [new Map(seen.states), new Set(seen.outdated)];
  const differing = review.changes.filter((change) => {
    const isSame = states.get(change.path) === stateOf(change);
    states.delete(change.path);
    return taken.has(change) ? !isSame || outdated.has(change.path) : !isSame && change.ignoredAs === undefined;
  });
  const undone = [...states.keys()].filter((path) => !accepted.has(path) && review.ignores.groupOf(path) === undefined);
  const paths = [...differing.map(({ path }) => path), ...undone].map(textOf);
  return paths.length === 0 && seen.heads !== headsOf(review) ? ["HEAD"] : paths;
}
