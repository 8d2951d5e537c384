/**
 * Reads a project's file and all that it names, once. A run then uses what was read here, or checks what it reads
 * against the hashes taken here. So a sandbox that is still running gains nothing by swapping a file after the check.
 */
import { existsSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseServerUrl } from "../../agents/model.js";
import { BASE_URL_VARIABLES } from "../../egress/budget.js";
import { splitEntries } from "../../egress/entries.js";
import { invalidInput } from "../../errors.js";
import { COPIED, readEnvFileAsWritten } from "../../host/env-file.js";
import type { Environment } from "../../host/environment.js";
import { entriesIn, locatorFor, realPath } from "../../host/paths.js";
import { asText, decodeText, hashOf, readBounded } from "../../host/text-file.js";
import { YamlDocument } from "../../spec/file/document.js";
import type { ParseCache } from "../../spec/file/parse-cache.js";
import type { VariableMask } from "../../spec/file/variables.js";
import { OPTIONS } from "../../spec/options.js";
import { rowsOf } from "../../spec/row.js";
import type { LoadedSpec, TrustedHashes } from "../../spec/spec.js";
import { allowlist } from "../../spec/values.js";
import { type ReadFile, readFile } from "../read.js";
import { describeChange } from "./difference.js";
import type { Covered, TrustRecord } from "./store.js";

/** These files of a dev container are stored and shown as text. Others may hold secrets, so only their hashes are. */
const BUILD_STEPS = /(\.(jsonc?|ya?ml|sh)|(Docker|Container)file[^/]*)$/i;

export interface ReadingOptions {
  env: Environment;
  mask: VariableMask;
  withJob: boolean;
  cache?: ParseCache;
  /** The files that define the dev container. With `trusted`, they come from that record. */
  imageFiles?: string[];
  /** Stops at the first thing that differs from this, before anything that it names is read. */
  trusted?: TrustRecord;
}

export function readCovered(file: string, options: ReadingOptions): ReadFile & { covered: Covered } {
  return new Reading(file, options).read();
}

class Reading {
  readonly #file: string;
  readonly #options: ReadingOptions;
  readonly #covered: Covered = { contents: {}, links: {} };
  readonly #realPaths: Record<string, string> = {};
  readonly #lists = new Map<string, string>();
  readonly #hashes: TrustedHashes = { named: {} };

  constructor(file: string, options: ReadingOptions) {
    this.#file = file;
    this.#options = options;
  }

  read(): ReadFile & { covered: Covered } {
    const { env, mask, withJob, cache } = this.#options;
    const document = new YamlDocument(this.#file, "workflow file", this.#text(this.#file, "workflow file"), cache);
    const locate = locatorFor({ cwd: dirname(this.#file), env });
    const read = readFile(document, { env, mask, withJob, locate: (path) => this.#place(locate(path)) });
    const spec: LoadedSpec = { ...read.spec };
    for (const [key, { shape, trustsContent }] of rowsOf(OPTIONS)) {
      if (spec[key] === undefined) continue;
      if (shape === allowlist) Object.assign(spec, { [key]: this.#expand(spec[key] as string[]) });
      if (trustsContent) this.#text(spec[key] as string, "file");
    }
    for (const [path, content] of read.payloadFiles) {
      this.#cover(path, describeHash(content));
    }
    if (spec.devcontainer) this.#devcontainer(spec.workspace ?? dirname(this.#file));
    const variables = Object.assign({}, ...(spec.envFiles ?? []).map((path) => this.#variables(path)));
    const configFiles = [realPath(this.#file), ...read.payloadFiles.keys(), ...this.#lists.keys()];
    const checked = { ...spec, configFiles, trustedPaths: this.#realPaths, trustedHashes: this.#hashes };
    return { ...read, spec: checked, written: read.spec, variables, covered: this.#covered };
  }

  /** Puts the entries of each `@file` in its place. */
  #expand(entries: string[], seen = new Set<string>()): string[] {
    return entries.flatMap((entry) => {
      if (!/^@./.test(entry)) return entry;
      const path = this.#place(entry.slice(1));
      if (seen.has(path)) return [];
      seen.add(path);
      const text = this.#lists.get(path) ?? this.#text(path, "allowlist");
      this.#lists.set(path, text);
      const locate = locatorFor({ cwd: dirname(path), env: this.#options.env });
      const inner = splitEntries(text, path).map(({ text }) => (/^@./.test(text) ? `@${locate(text.slice(1))}` : text));
      return this.#expand(inner, seen);
    });
  }

  /** The image is built outside the lock, so its definition is covered, and so are the places where another could appear. */
  #devcontainer(workspace: string): void {
    const { trusted, imageFiles = trusted?.imageFiles ?? [] } = this.#options;
    const places = [".devcontainer", ".devcontainer.json"].map((name) => join(workspace, name));
    const hashes: Record<string, string> = {};
    for (const path of new Set([...places, ...imageFiles])) this.#tree(path, hashes);
    this.#hashes.devcontainer = hashes;
    this.#covered.imageFiles = imageFiles;
  }

  /** Covers a file, a folder with all in it, or the absence of both. Of a link inside, only where it leads is covered. */
  #tree(path: string, hashes: Record<string, string>): void {
    if (statSync(this.#place(path), { throwIfNoEntry: false })?.isFile()) {
      const bytes = readBounded(path, "file");
      this.#cover(path, BUILD_STEPS.test(path) ? decodeText(bytes) : describeHash(bytes));
      hashes[this.#realPaths[path] ?? path] = hashOf(bytes);
      return;
    }
    const entries = entriesIn(path);
    const names = entries.map(({ name }) => `${name}\n`);
    this.#cover(path, names.sort().join(""));
    for (const entry of entries) {
      if (entry.isSymbolicLink()) this.#place(join(path, entry.name));
      else this.#tree(join(path, entry.name), hashes);
    }
  }

  /** Values change and are secret, so of most only the names are covered. A new name could copy a key, or widen `auto`. */
  #variables(path: string): Record<string, string> {
    const written = Object.entries(readEnvFileAsWritten(path));
    const outline = written.map(([name, value]) =>
      value === COPIED ? name : (modelServerIn(name, value) ?? `${name}=${value && "..."}`),
    );
    this.#cover(path, `${outline.sort().join("\n")}\n`);
    const entries = written.map(([name, value]) => [name, value === COPIED ? this.#options.env[name] : value]);
    return Object.fromEntries(entries.filter(([, value]) => typeof value === "string"));
  }

  #text(path: string, kind: string): string {
    this.#place(path);
    if (this.#options.trusted && !existsSync(path)) this.#stop(`${path} is gone.`);
    // A pipe in its place would never end.
    if (existsSync(path) && !statSync(path).isFile()) {
      throw invalidInput(`The ${kind} ${path} is not a regular file.`, "Put a file in its place.");
    }
    const bytes = readBounded(path, kind);
    const text = asText(bytes, path, kind);
    this.#cover(path, text);
    this.#hashes.named = { ...this.#hashes.named, [path]: hashOf(bytes) };
    return text;
  }

  #cover(path: string, content: string): void {
    const { trusted } = this.#options;
    if (trusted && trusted.contents[path] !== content)
      this.#stop(describeChange(path, trusted.contents[path], content));
    this.#covered.contents[path] = content;
  }

  #place(path: string): string {
    const real = this.#realPaths[path] ?? realPath(path);
    const { trusted } = this.#options;
    if (trusted && real !== (trusted.links[path] ?? path)) this.#stop(`${path} now leads to ${real}.`);
    if (real !== path) this.#covered.links[path] = real;
    this.#realPaths[path] = real;
    return path;
  }

  #stop(difference: string): never {
    const fix = existsSync(this.#file)
      ? "If you want this change, run `harness trust`."
      : "Bring the file back, or run `harness trust --revoke` to go on without its settings.";
    throw invalidInput(`The project's settings have changed since you trusted them.\n${difference}`, fix);
  }
}

function describeHash(content: string | Uint8Array): string {
  return `content with the hash ${hashOf(content)}\n`;
}

/**
 * `NAME=ORIGIN`, if the variable names a model's server. The built-in agent sends its key and the project's code
 * there, whatever the allowlist says. The rest of the address may be secret.
 */
export function modelServerIn(name: string, value: string): string | undefined {
  const server = BASE_URL_VARIABLES.includes(name) && parseServerUrl(value);
  return server ? `${name}=${server.origin}` : undefined;
}
