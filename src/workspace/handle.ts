/** A draft as the library and the commands offer it. */
import { buffer } from "node:stream/consumers";
import { HarnessError } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { liesIn, textOf } from "../host/folder.js";
import type { AcceptOptions, AcceptResult } from "./review/accept.js";
import { Diff, type DraftChanges } from "./review/diff.js";
import { readAccepted, withReview } from "./review/review.js";
import { noteSeen, Selection, withinProject } from "./review/selection.js";
import type { DraftKind, StoredDraft } from "./stored.js";

/** A private copy of a workspace, or a workflow's clone. Paths start at the caller's folder, if that is in the project. */
export interface Draft {
  readonly id: string;
  readonly kind: DraftKind;
  /** The folder that it is a copy of. A clone has none. */
  readonly project: string | undefined;
  /** Where its files are. They are the sandbox's: run no git there. */
  readonly folder: string;
  /** This and `patch` count as reading it: `accept` then stops if the draft has changed since. */
  changes(paths?: string[]): Promise<DraftChanges>;
  /** As `git apply` takes it. */
  patch(paths?: string[]): Promise<Buffer>;
  /** A conflict is a result, not a rejection. */
  accept(options?: AcceptOptions): Promise<AcceptResult>;
  discard(): Promise<void>;
}

export interface DraftCaller {
  cwd: string;
  env: Environment;
}

export class DraftHandle implements Draft {
  readonly id: string;
  readonly kind: DraftKind;
  readonly project: string | undefined;
  readonly folder: string;
  readonly #stored: StoredDraft;
  readonly #caller: DraftCaller;

  constructor(stored: StoredDraft, caller: DraftCaller) {
    this.id = stored.id;
    this.kind = stored.kind;
    this.project = stored.record.project;
    this.folder = stored.tree;
    this.#stored = stored;
    this.#caller = caller;
  }

  changes(paths: string[] = []): Promise<DraftChanges> {
    return this.read(paths, (diff) => diff.changes());
  }

  patch(paths: string[] = []): Promise<Buffer> {
    return this.read(paths, (diff) => buffer(diff.patch()));
  }

  async accept(options: AcceptOptions = {}): Promise<AcceptResult> {
    const { acceptDraft } = await import("./review/accept.js");
    const draft = this.#current();
    return acceptDraft(
      draft,
      { ...options, paths: withinProject(draft, options.paths ?? [], this.#caller.cwd) },
      this.#caller,
    );
  }

  async discard(): Promise<void> {
    this.#current().discard();
  }

  /** Whether the draft changed `path`, even if that is accepted already. It does not count as a diff. */
  hasChangeAt(path: string): Promise<boolean> {
    const draft = this.#current();
    const [named = ""] = withinProject(draft, [path], this.#caller.cwd);
    const isNamed = (changed: string): boolean => liesIn(named, textOf(changed));
    return withReview(
      draft,
      this.#caller.env,
      async ({ changes }) =>
        changes.some((change) => isNamed(change.path)) || [...readAccepted(draft).keys()].some(isNamed),
      { isQuick: true },
    );
  }

  /** Whether `accept` with no path would find anything. It does not count as a diff. */
  hasMoreToAccept(asBranch: boolean): Promise<boolean> {
    return withReview(
      this.#current(),
      this.#caller.env,
      async ({ changes, commits }) =>
        changes.some(({ ignoredAs }) => ignoredAs === undefined) || (asBranch && commits > 0),
      { isQuick: true },
    );
  }

  /** `accept` stops if the draft has changed since the last of these. One that `isGlance` is not remembered. */
  async read<Result>(paths: string[], use: (diff: Diff) => Promise<Result>, isGlance = false): Promise<Result> {
    const draft = this.#current();
    const selection = new Selection(withinProject(draft, paths, this.#caller.cwd));
    return withReview(
      draft,
      this.#caller.env,
      (review) => {
        selection.check(review);
        const diff = new Diff(review, selection);
        if (!isGlance) noteSeen(review, selection);
        return use(diff);
      },
      { isQuick: true },
    );
  }

  /** A handle may outlive its draft, or see later runs in it. */
  #current(): StoredDraft {
    if (this.#stored.reload()) return this.#stored;
    throw new HarnessError("not-found", `The ${this.kind} ${this.id} is gone.`, {
      fix: "A draft is removed once it is accepted or discarded, or if its run changed nothing.",
    });
  }
}
