/**
 * Keeps a guarded file as it is where no mount does. harness cannot tell who has written such a file, so it accepts
 * the save that dropped the mount, and in git's configuration the settings that run nothing. It undoes the rest.
 */
import { randomBytes } from "node:crypto";
import { chmodSync, lstatSync, renameSync, type Stats, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { causeOf, errnoOf } from "../../errors.js";
import { entryAt, handOver, realPath } from "../../host/paths.js";
import { listed, printable } from "../../host/quoting.js";
import { type ConfigEntry, parseConfig, readSmallFile } from "../git-config.js";

/** An editor creates the new file first, and writes it a moment later. */
const SAVE_MS = 300;
/** No command adds this much to git's configuration, and judging more would hold up the end of the run. */
const MAX_GROWTH_BYTES = 65_536;

/** The harmless settings that everyday git commands and editors write. The dangerous ones are too many to list. */
const RUNS_NOTHING = new RegExp(
  `^(${[
    "(user|author|committer)\\.(name|email)",
    "branch\\..*\\.(merge|rebase|description|[a-z]+-merge-base|github-pr-[a-z-]+|gk-[a-z-]+)",
    "remote\\..*\\.(fetch|prune|tagopt|gh-resolved)",
    "submodule\\.(.*\\.)?active",
    "(color|advice|rerere|index)\\..*",
    "pull\\.(rebase|ff)|push\\.(default|autosetupremote)|fetch\\.prune|rebase\\.auto(stash|squash)",
    "core\\.(autocrlf|eol|filemode|ignorecase|quotepath|repositoryformatversion|sparsecheckout(cone)?)",
    "extensions\\.worktreeconfig|lfs\\.(repositoryformatversion|.*\\.(access|locksverify))",
  ].join("|")})$`,
  "s",
);
const NAMES_A_REMOTE = /^(branch\..*\.(push)?remote|remote\.pushdefault|(remote|submodule)\..*\.(push)?url)$/s;
/** A name, or an address on the network. A folder or a helper could run code. */
const PLAIN_REMOTE = /^(\.|\w[\w-]*|(https?|ssh|git):\/\/\w[!-~]*|\w[\w.-]*@\w[\w.-]*:[\w~/][!-~]*)$/;

/** Folders and links are `other`, and so is what cannot be read. */
type State = Buffer | "absent" | "other";

export class HeldFile {
  readonly path: string;
  readonly hadMount: boolean;
  readonly #isGitConfig: boolean;
  readonly #notify: (message: string) => void;
  readonly #identity: string | undefined;
  readonly #stats: Stats | undefined;
  #accepted: State;
  #changedAt: number | undefined;
  /** Every setting that the accepted versions had. */
  readonly #settings = new Set<string>();
  /** Until when a change counts as the save that dropped the mount. */
  #savingUntil: number | undefined;

  constructor(path: string, isGitConfig: boolean, isMounted: boolean, notify: (message: string) => void) {
    this.path = path;
    this.hadMount = isMounted;
    this.#isGitConfig = isGitConfig;
    this.#notify = notify;
    this.#identity = identityOf(path);
    this.#stats = entryAt(path);
    this.#accepted = this.#accept(stateOf(path));
    if (!isMounted) this.#savingUntil = 0;
  }

  isMounted(): boolean {
    return this.#savingUntil === undefined && identityOf(this.path) === this.#identity;
  }

  /** Says what is wrong with the file as it is now, if anything. */
  check(): string | undefined {
    const changedAt = entryAt(this.path)?.ctimeMs;
    if (changedAt === this.#changedAt && this.isMounted()) return undefined;
    this.#changedAt = changedAt;
    // In this order: what was read counts as the user's own only if the mount is still there afterwards.
    const [state, isMounted] = [stateOf(this.path), this.isMounted()];
    if (!isMounted && this.#savingUntil === undefined) this.#noteLoss();
    if (state === "absent" || isSame(state, this.#accepted)) return undefined;
    const problem = isMounted ? undefined : this.#isGitConfig ? this.#judgeSettings(state) : this.#judgeChange(state);
    if (problem === undefined) this.#accepted = this.#accept(state);
    return problem && `${printable(this.path)} ${problem}.`;
  }

  /** Undoes a change that `check` objects to, keeps it beside the file, and says so. */
  restore(): string | undefined {
    const problem = this.check();
    if (problem === undefined) return undefined;
    const { path } = this;
    const [folder, aside] = [dirname(path), `${path}.refused-${randomBytes(3).toString("hex")}`];
    try {
      if (realPath(folder) !== folder) throw new Error("a link now leads to its folder");
      const { mode } = statSync(folder);
      if (~mode & 0o700) chmodSync(folder, mode | 0o700);
      const content = this.#withoutRisks(stateOf(path)) ?? this.#accepted;
      renameSync(path, aside);
      if (typeof content !== "string") this.#write(content);
      return `Warning: ${problem} That is undone. If the change was yours, it is in ${printable(aside)}.`;
    } catch (error) {
      return `Warning: ${problem} It cannot be undone: ${printable(causeOf(error))}. Check it before you use git here.`;
    }
  }

  #judgeChange(state: State): string | undefined {
    if (state !== "other" && Date.now() <= (this.#savingUntil ?? 0)) return undefined;
    return this.#accepted === "absent" ? "appeared during the run" : "was changed while no mount guarded it";
  }

  #judgeSettings(state: State): string | undefined {
    const risky = this.#riskySettings(state)?.map(({ key }) => key);
    if (risky?.length !== 0) return `got ${risky ? listed(risky) : "content"}, which could make git run a command`;
    // Such a setting could send the user's next push elsewhere.
    for (const { key } of this.#newSettings(state).filter((entry) => entry.key.endsWith("url"))) {
      this.#notify(`${printable(key)} was set in ${printable(this.path)}. If not by you, remove it.`);
    }
    return undefined;
  }

  #write(content: Buffer): void {
    writeFileSync(this.path, content, { flag: "wx", mode: this.#stats?.mode });
    handOver(this.path, this.#stats);
    this.#accepted = content;
  }

  #noteLoss(): void {
    this.#savingUntil = Date.now() + SAVE_MS;
    if (this.#isGitConfig) return;
    this.#notify(
      `${printable(this.path)} was replaced or removed on this machine, so it is no longer read-only in the sandbox. A further change, even yours, is undone and ends the run.`,
    );
  }

  #accept(state: State): State {
    for (const entry of this.#isGitConfig ? this.#newSettings(state) : []) this.#settings.add(settingText(entry));
    return state;
  }

  #newSettings(state: State): ConfigEntry[] {
    return parseConfig(typeof state === "string" ? "" : state.toString("latin1")).entries.filter(
      (entry) => !this.#settings.has(settingText(entry)),
    );
  }

  /** Undefined for what git might read otherwise than harness does. */
  #riskySettings(state: State): ConfigEntry[] | undefined {
    if (typeof state === "string" || state.length > this.#accepted.length + MAX_GROWTH_BYTES) return undefined;
    if (!parseConfig(state.toString("latin1")).isWhole) return undefined;
    return this.#newSettings(state).filter(
      ({ key, value }) => !RUNS_NOTHING.test(key) && !(NAMES_A_REMOTE.test(key) && PLAIN_REMOTE.test(value)),
    );
  }

  /** The user's own changes to git's configuration stay. */
  #withoutRisks(state: State): Buffer | undefined {
    const risky = this.#isGitConfig && this.#accepted !== "absent" ? this.#riskySettings(state) : undefined;
    if (!risky) return undefined;
    const cut = (text: string, { start, end }: ConfigEntry): string => text.slice(0, start) + text.slice(end);
    const content = Buffer.from(risky.reduceRight(cut, state.toString("latin1")), "latin1");
    return this.#riskySettings(content)?.length === 0 ? content : undefined;
  }
}

function settingText({ key, value }: ConfigEntry): string {
  return `${key}\n${value}`;
}

function stateOf(path: string): State {
  try {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    return stats ? (stats.isFile() && readSmallFile(path)) || "other" : "absent";
  } catch (error) {
    return errnoOf(error) === "ENOTDIR" ? "absent" : "other";
  }
}

function isSame(one: State, other: State): boolean {
  return typeof one === "string" || typeof other === "string" ? one === other : one.equals(other);
}

/** With the birth time, since a file system may give a deleted file's inode number to the next new one. */
export function identityOf(path: string): string | undefined {
  const stats = entryAt(path);
  return stats && `${stats.ino} ${stats.birthtimeMs}`;
}
