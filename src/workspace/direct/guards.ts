/** Watches the user's folders for as long as a sandbox has them mounted, and then reports what changed. */
import { closeSync, constants, existsSync, openSync, statSync } from "node:fs";
import { dirname, relative } from "node:path";
import { createFolder, handOver, isWithin } from "../../host/paths.js";
import type { Mount } from "../../runtimes/plan.js";
import type { GitPlace } from "../ask-git.js";
import { describeChanged } from "./changed.js";
import type { GuardFacts } from "./facts.js";
import { StaleFiles, WorkTreeLocks } from "./git-watch.js";
import { GuardWatch, type WatchListener } from "./watch.js";

const CHECK_MS = 200;

export interface GuardedRun extends GitPlace, Pick<GuardFacts, "guardedPaths" | "git"> {
  runId: string;
  mounts: Mount[];
  /** Whether the workspace is the user's own folder, which nobody will review as a draft or a clone. */
  isDirect: boolean;
}

export class Guards {
  readonly #run: GuardedRun;
  readonly #notify: (message: string) => void;
  readonly #created: string[];
  readonly #since = Date.now();
  readonly #watch: GuardWatch;
  readonly #locks: WorkTreeLocks;
  readonly #stale: StaleFiles;
  readonly #timer: NodeJS.Timeout;
  #asking: Promise<void> = Promise.resolve();

  /** Make it just before the sandbox, and call `finish` once that is gone. */
  constructor(run: GuardedRun, listener: WatchListener) {
    const { workspace, guardedPaths, mounts, isDirect } = run;
    this.#run = run;
    this.#notify = listener.notify;
    this.#created = createMountPoints(run);
    this.#watch = new GuardWatch(guardedPaths, mounts, listener);
    this.#locks = new WorkTreeLocks(run.git.workTreeLists, workspace, run.runId);
    const inTree = guardedPaths
      .filter(({ guard, kind }) => isDirect && kind !== "unwatched" && (guard === "read-only" || guard === "hidden"))
      .map(({ path }) => path)
      .filter((path) => path.startsWith(`${workspace}/`) && !/\/\.git(\/|$)/.test(path.slice(workspace.length)));
    this.#stale = new StaleFiles(run, inTree);
    this.#timer = setInterval(this.check, CHECK_MS).unref();
  }

  /** False once a guard has failed. */
  readonly check = (): boolean => {
    this.#locks.check();
    this.#askGit();
    return this.#watch.check();
  };

  /** The kernel takes a while to release a watch, so this is best called before the sandbox is removed. */
  stopListening(): void {
    this.#watch.stopListening();
  }

  async finish(): Promise<void> {
    const { workspace, isDirect } = this.#run;
    clearInterval(this.#timer);
    this.#watch.finish();
    this.#locks.release();
    this.#askGit();
    const search = { workspace, since: this.#since, named: this.#named(), own: this.#created };
    const changed = isDirect ? await describeChanged(search) : [];
    await this.#asking;
    for (const message of changed) this.#notify(message);
  }

  #askGit(): void {
    this.#asking = this.#asking.then(async () => {
      const message = await this.#stale.check();
      if (message) this.#notify(message);
    });
  }

  /** What runs by itself in this project, beside the well-known names. */
  #named(): Record<string, string> {
    const { workspace, git, guardedPaths } = this.#run;
    const settings = guardedPaths.filter(({ guard, kind }) => guard === "read-only" && kind === "setting");
    const entries = [
      ...settings.map(({ path }) => [path, "a setting of this run"] as const),
      ...git.guards
        .filter(({ kind }) => kind !== "unwatched")
        .map(({ path, kind }) => [path, kind === "git-config" ? "git's settings" : "a git hook"] as const),
    ];
    return Object.fromEntries(
      entries
        .filter(([path]) => path !== workspace && isWithin(workspace, path))
        .map(([path, reason]) => [relative(workspace, path), reason])
        .filter(([path]) => !/(^|\/)\.git(\/|$)/.test(path ?? "")),
    );
  }
}

/** What is not there cannot be made read-only, and the sandbox could then create it. Returns the new files. */
function createMountPoints({ guardedPaths, git, mounts }: GuardedRun): string[] {
  const sources = new Set(mounts.map((mount) => mount.kind === "bind" && mount.readOnly && mount.source));
  const missing = guardedPaths.filter(
    (one) => sources.has(one.path) && (one.isCreated || git.guards.includes(one)) && !existsSync(one.path),
  );
  for (const { path, isFolder } of missing) {
    if (isFolder) createFolder(path);
    else closeSync(openSync(path, constants.O_CREAT | constants.O_WRONLY | constants.O_NOFOLLOW));
    handOver(path, statSync(dirname(path)));
  }
  return missing.map(({ path }) => path);
}
