/**
 * Where clones live on this machine. A checkout's `files` folder mirrors the sandbox's paths, and its record lies
 * beside that, in no mount.
 */
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { RunInfo } from "../../audit/store.js";
import type { Folders } from "../../host/environment.js";
import { isWithin, realPath } from "../../host/paths.js";
import type { Repository } from "../../runtimes/plan.js";
import { StoredDraft } from "../stored.js";

/** What was cloned. */
export interface CheckoutRecord extends Omit<Repository, "login"> {
  name?: string;
  commit: string;
}

export class Checkout {
  /** The name of its kept sandbox, or else the id of its run. */
  readonly id: string;
  readonly folder: string;
  readonly files: string;
  readonly #folders: Folders;

  constructor(folders: Folders, id: string) {
    this.id = id;
    this.#folders = folders;
    this.folder = join(folders.data, "checkouts", id);
    this.files = join(this.folder, "files");
  }

  static list(folders: Folders): Checkout[] {
    const { folder } = new Checkout(folders, "");
    const entries = existsSync(folder) ? readdirSync(folder, { withFileTypes: true }) : [];
    return entries.filter((entry) => entry.isDirectory()).map(({ name }) => new Checkout(folders, name));
  }

  get createdAt(): string {
    return statSync(this.folder).mtime.toISOString();
  }

  /** Whether it was made for a kept sandbox, and not for one run. */
  get isKept(): boolean {
    return this.read()?.name === this.id;
  }

  isUsedBy({ id, name, workspace = "/" }: RunInfo): boolean {
    return this.id === id || this.id === name || isWithin(realPath(this.files), workspace);
  }

  /** Undefined until the clone is whole. */
  read(): CheckoutRecord | undefined {
    try {
      const { v, ...record } = JSON.parse(readFileSync(join(this.folder, "source.json"), "utf8"));
      return v === 1 ? record : undefined;
    } catch {
      return undefined;
    }
  }

  write(record: CheckoutRecord): void {
    writeFileSync(join(this.folder, "source.json"), `${JSON.stringify({ v: 1, ...record })}\n`);
  }

  /** As for a draft, since a clone that is only half removed would read as the agent's deletions. */
  remove(): void {
    new StoredDraft(this.#folders, this.id, "clone").remove();
  }
}
