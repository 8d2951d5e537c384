/**
 * Where clones live on this machine. A checkout's `files` folder mirrors the sandbox's paths, and its record lies
 * beside that, in no mount.
 */
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { RunInfo } from "../../audit/store.js";
import { causeOf, HarnessError } from "../../errors.js";
import type { Folders } from "../../host/environment.js";
import { isWithin, realPath } from "../../host/paths.js";
import type { Repository } from "../../runtimes/plan.js";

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

  constructor(folders: Folders, id: string) {
    this.id = id;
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

  remove(): void {
    try {
      // A git that was just stopped may still be writing in it.
      rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
    } catch (error) {
      throw new HarnessError("unavailable", `Cannot remove ${this.folder}: ${causeOf(error)}.`, {
        fix: "Make its folders writable with chmod -R u+w, and try again.",
      });
    }
  }
}
