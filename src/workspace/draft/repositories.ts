/**
 * Makes each repository in a fresh copy stand alone. A copied worktree or submodule still points at the user's own
 * repository, and a copied configuration may hold a login. No sandbox has seen the copy yet.
 */

import {
  appendFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, posix, relative, resolve } from "node:path";
import type { Environment } from "../../host/environment.js";
import { type Bytes, bytesOf, liesIn, textOf } from "../../host/folder.js";
import { handOver, isWithin, realPath } from "../../host/paths.js";
import { Git } from "../git.js";
import { formatSettings, type GitSetting } from "../git-config.js";
import { gitFoldersOf, pathIn } from "../git-folders.js";
import { Copy } from "./copy.js";

/** What belongs to the main worktree alone, and so is not copied for a linked one. */
const OF_ONE_WORKTREE = [
  "HEAD",
  "index",
  "logs/HEAD",
  "config.worktree",
  "modules",
  "info/sparse-checkout",
  "refs/bisect",
  "rebase-merge",
  "rebase-apply",
  "sequencer",
  "MERGE_HEAD",
  "CHERRY_PICK_HEAD",
  "REVERT_HEAD",
];
/** Never copied: the links to the user's other worktrees, and the locks of a git that is running now. */
const LEFT_BEHIND = ["worktrees", "index.lock", "HEAD.lock", "config.lock", "gc.pid", "commondir", "gitdir", "locked"];
const LOGIN_SETTING = /^credential\.|\.(extraheader|cookiefile|[^.]*(pass|password|token|secret|apikey))$/i;

export interface CopiedProject {
  project: string;
  tree: string;
  /** Where the tree is in the sandbox. */
  target: string;
  env: Environment;
  signal: AbortSignal;
  notify(message: string): void;
}

export class Repositories {
  readonly #copy: CopiedProject;
  /** Each git folder of the user's that is in the copy, and where. */
  readonly #copied = new Map<string, string>();

  constructor(copy: CopiedProject) {
    this.#copy = copy;
  }

  /** Call it for outer repositories first. Resolves to the git folder within the tree, unless it is only a worktree. */
  async detach(path: Bytes): Promise<Bytes | undefined> {
    const { project, tree, notify } = this.#copy;
    const [original, folder] = [join(project, textOf(path)), join(tree, textOf(path))];
    const dotGit = join(folder, ".git");
    const found = gitFoldersOf(original);
    if (!found) return undefined;
    const { own, common } = found;
    const isPlain = lstatSync(dotGit, { throwIfNoEntry: false })?.isDirectory();
    if (!isPlain) rmSync(dotGit, { force: true });
    const known = isPlain ? dotGit : this.#placeOf(common);
    if (known && !isPlain && own !== common) return this.#addWorktree(own, known, folder).then(() => undefined);
    if (!known && !(await this.#pointsBack(own, original))) {
      notify(
        `${join(original, ".git")} leads to ${own}, which does not name it as its own. The draft goes without it.`,
      );
      return undefined;
    }
    const gitFolder = known ?? dotGit;
    if (!known) await this.#copyFolder(common, gitFolder, own === common ? [] : OF_ONE_WORKTREE);
    if (!known && own !== common) await this.#copyFolder(own, gitFolder);
    if (gitFolder !== dotGit) this.#write(dotGit, `gitdir: ${relative(folder, gitFolder)}\n`);
    if (!this.#placeOf(own)) await this.#clean(gitFolder, common);
    this.#copied.set(own, gitFolder).set(common, gitFolder);
    if (gitFolder !== dotGit) {
      appendFileSync(join(gitFolder, "config"), formatSettings([["core.worktree", relative(gitFolder, folder)]]));
    }
    return bytesOf(relative(tree, gitFolder));
  }

  /** Tells the copy's index that these files are absent on purpose. The git that does it runs in the user's repository. */
  async skip(path: Bytes, gitFolder: Bytes, hidden: Bytes[]): Promise<void> {
    const { project, tree, env } = this.#copy;
    const index = join(tree, textOf(gitFolder), "index");
    const inside = hidden.filter((one) => liesIn(path, one)).map((one) => one.slice(path === "" ? 0 : path.length + 1));
    if (inside.length === 0 || !isFile(index)) return;
    const git = Git.ofUser(join(project, textOf(path)), env);
    const options = { env: { GIT_INDEX_FILE: index } };
    const tracked = (await git.list(["ls-files", "-z"], options)).filter((file) =>
      inside.some((one) => liesIn(one, file)),
    );
    if (tracked.length === 0) return;
    const input = tracked.map((file) => `${file}\0`).join("");
    await git.run(["update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin"], { ...options, input });
    this.#own(index);
  }

  #placeOf(gitFolder: string): string | undefined {
    return [...this.#copied]
      .filter(([source]) => isWithin(source, gitFolder))
      .map(([source, copy]) => join(copy, relative(source, gitFolder)))
      .find((copy) => existsSync(copy) && realPath(copy) === copy);
  }

  /** An earlier sandbox could have written a pointer to any repository on this machine, to have it copied in. */
  async #pointsBack(gitFolder: string, workTree: string): Promise<boolean> {
    const pointer = pathIn(join(gitFolder, "gitdir"));
    if (pointer) return realPath(dirname(pointer)) === workTree;
    const named = (await this.#settingsIn(join(gitFolder, "config"))).find(([key]) => key === "core.worktree")?.[1];
    return named !== undefined && realPath(resolve(gitFolder, textOf(named))) === workTree;
  }

  /** A worktree that lies in the workspace stays one, of the copy. */
  async #addWorktree(own: string, gitFolder: string, folder: string): Promise<void> {
    const { tree, target } = this.#copy;
    const copy = join(gitFolder, "worktrees", posix.basename(own));
    await this.#copyFolder(own, copy);
    await this.#clean(copy, own);
    this.#own(dirname(copy));
    this.#write(join(copy, "commondir"), "../..\n");
    this.#write(join(copy, "gitdir"), `${posix.join(target, relative(tree, folder), ".git")}\n`);
    this.#write(join(folder, ".git"), `gitdir: ${relative(folder, copy)}\n`);
  }

  #copyFolder(from: string, to: string, omitted: Bytes[] = []): Promise<void> {
    return new Copy(from, to, [...LEFT_BEHIND, ...omitted], this.#copy.signal).done();
  }

  /** With the repositories of its submodules. */
  async #clean(gitFolder: string, original: string): Promise<void> {
    for (const name of LEFT_BEHIND) rmSync(join(gitFolder, name), { recursive: true, force: true });
    for (const name of ["config", "config.worktree"]) await this.#cleanSettings(join(gitFolder, name));
    // `git pull URL` writes its arguments into the reflog.
    for (const file of [join(gitFolder, "FETCH_HEAD"), ...filesUnder(join(gitFolder, "logs"))]) {
      const text = isFile(file) ? readFileSync(file, "latin1") : "";
      if (withoutLogin(text) !== text) writeFileSync(file, withoutLogin(text), "latin1");
    }
    await this.#takeBorrowed(join(original, "objects"), join(gitFolder, "objects"));
    for (const module of gitFoldersUnder(join(gitFolder, "modules"))) {
      await this.#clean(module, join(original, relative(gitFolder, module)));
    }
  }

  /** A clone made with --shared or --reference has its history elsewhere. */
  async #takeBorrowed(objects: string, copy: string, seen = new Set<string>()): Promise<void> {
    if (realPath(join(copy, "info")) !== join(copy, "info")) return;
    const lenders = textIn(join(objects, "info/alternates")).split("\n");
    for (const lender of lenders.filter((line) => /^[^#]/.test(line)).map((line) => realPath(resolve(objects, line)))) {
      if (seen.has(lender) || !existsSync(join(lender, "pack"))) continue;
      this.#copy.notify(`The repository borrows history from ${lender}. The draft gets a copy of that too.`);
      const present = filesUnder(copy).map((file) => bytesOf(relative(copy, file)));
      await new Copy(lender, copy, ["info", ...present], this.#copy.signal).done();
      await this.#takeBorrowed(lender, copy, seen.add(lender));
      rmSync(join(copy, "info/alternates"), { force: true });
    }
  }

  async #cleanSettings(file: string): Promise<void> {
    if (!existsSync(file)) return;
    const settings = (await this.#settingsIn(file))
      .filter(([key]) => key !== "core.worktree" && !LOGIN_SETTING.test(key))
      .map(([key, value]): GitSetting => [withoutLogin(key), key === "core.bare" ? "false" : withoutLogin(value)]);
    this.#write(file, Buffer.from(formatSettings(settings), "latin1"));
  }

  async #settingsIn(file: string): Promise<[key: Bytes, value: Bytes][]> {
    const entries = await Git.ofUser("/", this.#copy.env).list(["config", "--file", file, "--list", "-z"]);
    return entries.map((entry) => {
      const [key = "", ...value] = entry.split("\n");
      return [key, value.length > 0 ? value.join("\n") : "true"];
    });
  }

  /** Never through a copied link, which leads to the user's own file. */
  #write(file: string, content: string | Buffer): void {
    rmSync(file, { force: true });
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
    this.#own(file);
  }

  #own(path: string): void {
    handOver(path, lstatSync(this.#copy.tree));
  }
}

/** Over HTTP the user's name is often the token. Over SSH it is needed, and only a password goes. */
function withoutLogin(text: Bytes): Bytes {
  return text.replace(/(https?:\/\/)[^/\s]*@/gi, "$1").replace(/(:\/\/[^/\s:@]*):[^/\s]*@/g, "$1@");
}

function isFile(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false })?.isFile() ?? false;
}

function textIn(file: string): string {
  return isFile(file) ? readFileSync(file, "utf8").trim() : "";
}

function entriesOf(folder: string): string[] {
  const isFolder = lstatSync(folder, { throwIfNoEntry: false })?.isDirectory();
  return isFolder ? readdirSync(folder).map((name) => join(folder, name)) : [];
}

function filesUnder(folder: string): string[] {
  return entriesOf(folder).flatMap((entry) => (isFile(entry) ? [entry] : filesUnder(entry)));
}

/** A submodule's name may hold slashes, so its folder may lie at any depth. */
function gitFoldersUnder(folder: string): string[] {
  return entriesOf(folder)
    .filter((entry) => lstatSync(entry).isDirectory())
    .flatMap((entry) => (isFile(join(entry, "HEAD")) ? [entry] : gitFoldersUnder(entry)));
}
