import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Environment, foldersOf } from "../host/environment.js";
import type { Signer } from "./signer.js";

interface Entry {
  tag: string;
  verifiedAt: string;
  /** An entry without it counts for nothing: nobody can tell who signed that image. */
  signer?: string;
}

/** The digests that passed verification for one signer. A missing or corrupt file counts as empty. */
export class VerifiedDigests {
  readonly #file: string;
  readonly #signer: string;

  constructor(env: Environment, signer: Signer) {
    this.#file = join(foldersOf(env).cache, "cosign-verified.json");
    this.#signer = signer.fingerprint;
  }

  has(reference: string): boolean {
    return this.#read()[reference]?.signer === this.#signer;
  }

  /** Of two runs that add at once, one may lose its entry, and will verify again. Neither sees half a file. */
  add(reference: string, tag: string): void {
    const entry: Entry = { tag, verifiedAt: new Date().toISOString(), signer: this.#signer };
    const content = { version: 1, verified: { ...this.#read(), [reference]: entry } };
    const draft = `${this.#file}.${randomUUID()}`;
    mkdirSync(dirname(this.#file), { recursive: true });
    writeFileSync(draft, `${JSON.stringify(content, null, 2)}\n`, { mode: 0o600 });
    renameSync(draft, this.#file);
  }

  #read(): Record<string, Entry | undefined> {
    try {
      const { version, verified } = JSON.parse(readFileSync(this.#file, "utf8"));
      return version === 1 && verified?.constructor === Object ? verified : {};
    } catch {
      return {};
    }
  }
}
