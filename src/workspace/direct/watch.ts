/**
 * When a program on this machine saves a file by rename, as editors and git do, the kernel drops every mount on it.
 * A running sandbox cannot be given a new mount. So harness watches each guard, and holds a file that has lost one.
 */
import { type FSWatcher, readlinkSync, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { HarnessError } from "../../errors.js";
import { entriesIn, isWithin } from "../../host/paths.js";
import { printable } from "../../host/quoting.js";
import type { BindMount, Mount } from "../../runtimes/plan.js";
import type { GuardedPath } from "./guarded-paths.js";
import { HeldFile, identityOf } from "./held-file.js";
import { ignoresCase } from "./hidden.js";

export interface WatchListener {
  notify(message: string): void;
  /** The sandbox must end at once. */
  fail(cause: HarnessError): void;
}

/** Says what has gone wrong with one guard, if anything. */
type Check = () => string | undefined;

const USE_A_DRAFT = "Use --draft: you and the sandbox then each have files of your own.";

export class GuardWatch {
  readonly #listener: WatchListener;
  readonly #checks: Check[] = [];
  readonly #held: HeldFile[] = [];
  readonly #watchers: FSWatcher[] = [];
  /** For each folder, the names whose change is checked at once, without waiting for the timer. */
  readonly #urgent = new Map<string, Set<string> | "all">();
  /** Git makes `config.lock` when it sets out to change `config`. */
  readonly #locks = new Map<string, HeldFile>();
  /** A lock that git took. If the file is still mounted two checks later, git failed to replace it. */
  #attempt: { file: HeldFile; checks: number } | "told" | undefined;
  #failure: HarnessError | undefined;

  /** Takes its baseline now, so make it before the mounts. */
  constructor(guards: GuardedPath[], mounts: Mount[], listener: WatchListener) {
    this.#listener = listener;
    const binds = mounts.filter((mount): mount is BindMount => mount.kind === "bind");
    const holders = (path: string): BindMount[] => binds.filter(({ source }) => path.startsWith(`${source}/`));
    const isWritable = (path: string): boolean =>
      holders(path).sort((one, other) => other.source.length - one.source.length)[0]?.readOnly === false;
    const hidden = guards.filter(({ guard }) => guard === "hidden");
    for (const guard of new Map(guards.toReversed().map((one) => [one.path, one])).values()) {
      const { path, kind, isFolder, links } = guard;
      if (kind === "unwatched" || guard.guard === "links-only") continue;
      for (const link of links.filter(isWritable)) this.#watchLink(link);
      if (hidden.some((other) => other.path !== path && isWithin(other.path, path))) continue;
      if (kind === "secret" && holders(path).length > 0) this.#watchSecret(guard);
      else if (kind === "secret" || !isWritable(path)) continue;
      else if (isFolder) this.#watchFolder(path);
      else
        this.#hold(guard, guard.guard !== "watched" && !holders(path).some(({ source }) => ignoresCase(path, source)));
    }
    for (const [folder, names] of this.#urgent) this.#listen(folder, names);
  }

  /** False once a guard has failed. */
  check(): boolean {
    if (this.#failure) return false;
    for (const check of this.#checks) {
      const problem = check();
      if (problem === undefined) continue;
      this.#failure = new HarnessError("sandbox-failed", `The run was ended: ${problem}`, { fix: USE_A_DRAFT });
      this.#listener.fail(this.#failure);
      // Restoring is safe now only where the folders above are mount points, which the sandbox cannot swap for links.
      for (const file of this.#held) if (file.hadMount) this.#tell(file.restore());
      return false;
    }
    if (typeof this.#attempt === "object" && ++this.#attempt.checks > 1) this.#explainAttempt();
    return true;
  }

  stopListening(): void {
    for (const watcher of this.#watchers.splice(0)) watcher.close();
  }

  /** Call it once the sandbox is gone. It undoes what the last check could not see. */
  finish(): void {
    this.stopListening();
    for (const file of this.#held) this.#tell(file.restore());
    this.#explainAttempt();
  }

  #tell(message: string | undefined): void {
    if (message) this.#listener.notify(message);
  }

  #watchSecret({ path, guard }: GuardedPath): void {
    const [identity, names] = [identityOf(path), new Set(entriesIn(path).map(({ name }) => name))];
    const readable = (what: string): string => `${printable(what)} on this machine, so it was no longer hidden.`;
    this.#checks.push(() => {
      if (![identity, undefined].includes(identityOf(path))) return readable(`${path} was replaced`);
      const added = guard === "read-only" && entriesIn(path).find(({ name }) => !names.has(name));
      return added ? readable(`${path}/${added.name} was created`) : undefined;
    });
    this.#listenFor(path);
    if (guard === "read-only") this.#urgent.set(path, "all");
  }

  #watchFolder(path: string): void {
    const identity = identityOf(path);
    const problem = `the folder ${printable(path)} was replaced, so it was no longer read-only. Check what it holds.`;
    this.#checks.push(() => ([identity, undefined].includes(identityOf(path)) ? undefined : problem));
  }

  #watchLink(path: string): void {
    const read = (): string | undefined => {
      try {
        return readlinkSync(path);
      } catch {
        return identityOf(path);
      }
    };
    const target = read();
    const problem = `the link ${printable(path)} no longer leads to ${printable(target ?? "")}. Check it before you use git here.`;
    this.#checks.push(() => ([target, undefined].includes(read()) ? undefined : problem));
  }

  #hold({ path, kind }: GuardedPath, isMounted: boolean): void {
    const file = new HeldFile(path, kind === "git-config", isMounted, this.#listener.notify);
    this.#held.push(file);
    this.#checks.push(() => file.check());
    if (kind !== "git-config" || !isMounted) return;
    this.#locks.set(`${path}.lock`, file);
    this.#listenFor(path, `${basename(path)}.lock`, "commondir");
  }

  #listenFor(path: string, ...others: string[]): void {
    const names = this.#urgent.get(dirname(path)) ?? [];
    if (names !== "all") this.#urgent.set(dirname(path), new Set([...names, basename(path), ...others]));
  }

  #listen(folder: string, names: Set<string> | "all"): void {
    const onEvent = (_: string, name: string | null): void => {
      const file = this.#locks.get(`${folder}/${name}`);
      if (file && this.#attempt !== "told") this.#attempt = { file, checks: 0 };
      else if (names === "all" || name === null || names.has(name)) this.check();
    };
    try {
      this.#watchers.push(watch(folder, { persistent: false }, onEvent).on("error", () => {}));
    } catch {
      // The system has no watches left. The regular check still notices within a second.
    }
  }

  /** Git reports such a failure as "Device or resource busy", and some commands then exit with 0. */
  #explainAttempt(): void {
    if (typeof this.#attempt !== "object") return;
    const { file } = this.#attempt;
    this.#attempt = file.isMounted() ? "told" : undefined;
    if (this.#attempt !== "told") return;
    this.#listener.notify(
      `Git could not change ${printable(file.path)}, which is read-only in a locked run. An upstream, a remote, a submodule or husky was not set up, whatever the exit code. With --draft, they work.`,
    );
  }
}
