/** Git in the sandbox cannot see other worktrees, or replace a guarded file. These limit the harm that follows from each. */

import { rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { entryAt, realPath } from "../../host/paths.js";
import { listed } from "../../host/quoting.js";
import { askGit, type GitPlace } from "../ask-git.js";
import { readSmallFile } from "../git-config.js";
import { gitFoldersOf, workTreeOf } from "../git-folders.js";
import { formatOf, objectId } from "../git-objects.js";
import { foldersIn, liesElsewhere } from "./git-controls.js";

/** A worktree that the user adds during the run has no mount, so it is locked against the sandbox's `git worktree prune`. */
export class WorkTreeLocks {
  readonly #lists: string[];
  readonly #workspace: string;
  readonly #reason: string;
  readonly #known: Set<string>;
  readonly #locks: string[] = [];

  constructor(lists: string[], workspace: string, runId: string) {
    this.#lists = lists;
    this.#workspace = workspace;
    this.#reason = `harness run ${runId} cannot see this worktree, and would prune it\n`;
    this.#known = new Set(lists.flatMap(foldersIn));
  }

  check(): void {
    for (const record of this.#lists.flatMap(foldersIn).filter((one) => !this.#known.has(one))) {
      const [tree, lock] = [workTreeOf(record), join(record, "locked")];
      if (!tree || !liesElsewhere(tree, this.#workspace) || realPath(record) !== record) continue;
      try {
        writeFileSync(lock, this.#reason, { flag: "wx" });
        this.#locks.push(lock);
        this.#known.add(record);
      } catch {
        // Git holds a lock of its own while it fills the worktree. The next check tries again.
      }
    }
  }

  release(): void {
    const isOurs = (lock: string): boolean => realPath(lock) === lock && `${readSmallFile(lock)}` === this.#reason;
    for (const lock of this.#locks.splice(0).filter(isOurs)) {
      try {
        rmSync(lock);
      } catch {
        // Git shows the reason to whoever meets the lock, and how to remove it.
      }
    }
  }
}

/** `git switch` and `pull` exit with 0 though they could not replace a guarded file. */
export class StaleFiles {
  readonly #place: GitPlace;
  readonly #paths: string[];
  readonly #since = Date.now();
  readonly #first: string | undefined;
  readonly #told = new Set<string>();
  #last: string | undefined;

  /** `paths` are the guarded files and folders in the workspace. */
  constructor(place: GitPlace, paths: string[]) {
    this.#place = place;
    this.#paths = paths;
    this.#first = paths.length > 0 ? this.#head() : undefined;
    this.#last = this.#first;
  }

  /** It asks git only if HEAD has moved. */
  async check(): Promise<string | undefined> {
    const [first, head, { workspace }] = [this.#first, this.#first && this.#head(), this.#place];
    if (!first || !head || head === this.#last) return undefined;
    this.#last = head;
    const paths = this.#paths.map((path) => `:(literal)${relative(workspace, path)}`);
    const fields = (await askGit(this.#place, ["diff-tree", "-r", "-z", first, head, "--", ...paths])) ?? [];
    const stale = fields.filter((path, index) => {
      const wanted = index % 2 === 1 && fields[index - 1]?.split(" ")[3];
      const isUntouched = wanted && (entryAt(join(workspace, path))?.ctimeMs ?? Infinity) < this.#since;
      return isUntouched && !this.#told.has(path) && !holdsBlob(join(workspace, path), wanted);
    });
    for (const path of stale) this.#told.add(path);
    if (stale.length === 0) return undefined;
    return `Git moved to another commit, but could not update what this run guards: ${listed(stale)}. The old content stays, and shows as a change. Run \`git restore\` on it after the run, or use --draft.`;
  }

  #head(): string | undefined {
    const read = (folder: string, name: string): string => readSmallFile(join(folder, name))?.toString() ?? "";
    const folders = gitFoldersOf(this.#place.workspace);
    if (!folders) return undefined;
    const { own, common } = folders;
    const head = read(own, "HEAD");
    const ref = /^ref: (refs\/[^\n\0]+)/.exec(head)?.[1];
    const packed = (): string | undefined =>
      read(common, "packed-refs")
        .split("\n")
        .find((line) => line.endsWith(` ${ref}`));
    return /^[\da-f]{40,64}/.exec(ref ? read(common, ref) || packed() || "" : head)?.[0];
  }
}

function holdsBlob(file: string, id: string): boolean {
  return objectId("blob", readSmallFile(file) ?? Buffer.alloc(0), formatOf(id)) === id;
}
