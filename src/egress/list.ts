/** From what a user wrote after `--egress` to canonical rules. */
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import type { Ecosystem } from "../../gateway/policy/cooldown-rule.js";
import { EntryError, parseRequestRule, parseRule, type Rule } from "../../gateway/policy/index.js";
import { invalidInput } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { locatorFor, realPath } from "../host/paths.js";
import { printable } from "../host/quoting.js";
import { readTextFile } from "../host/text-file.js";
import {
  asInputError,
  type Entry,
  isWildcardAllow,
  plainWordsWarning,
  refuseFileName,
  refuseForeignSyntax,
  splitEntries,
} from "./entries.js";
import { refuseUnenforceable } from "./machine.js";
import { npmRegistries } from "./npm-config.js";
import { findPreset, presetNames } from "./presets.js";
import { hostsOf, providersWithCredentials, type Service } from "./providers.js";

export const EMPTY_AUTO = "auto allows nothing: the sandbox's variables hold no model provider's key.";

export interface EgressList {
  /** Canonical and without repeats, with files, presets and `auto` expanded, and without `none`. */
  rules: string[];
  /** Whether the list holds `none`. */
  localOnly: boolean;
  /** The absolute path of every file that was read, but for the shipped presets. */
  files: string[];
  /** Those of them that were named with `@`. */
  listFiles: string[];
  warnings: string[];
}

export interface RegistryIndex {
  ecosystem: Ecosystem;
  url: string;
}

export interface ListContext {
  cwd: string;
  env: Environment;
  /** The variables of the env files, for `auto`. */
  variables: Environment;
  /** For `auto`: the preset that the agent's subscription login needs. */
  loginPreset?: string;
  /** Mirrors that a cooldown covers whatever the user's own configuration says. */
  registries?: RegistryIndex[];
  /** The entries of the company's policy. They may name a public suffix, whose list is slow to load. */
  policyEntries?: string[];
  /** The agent's own provider, if the run is to use it. */
  service?: Service;
}

export async function readEgress(values: string[], context: ListContext): Promise<EgressList> {
  const reader = new ListReader(context);
  for (const value of values) await reader.readValue(value);
  return reader.finish();
}

/** The canonical form of each `--allow-request` value. */
export async function readRequestRules(values: string[]): Promise<string[]> {
  const rules = new Set<string>();
  for (const text of values) {
    try {
      const request = parseRequestRule(text);
      if (isWildcardAllow(request.rule)) (await import("./public-suffix.js")).refusePublicSuffix(request.rule);
      rules.add(request.text);
    } catch (error) {
      throw asInputError(error, { text, line: 1 }, "request rule");
    }
  }
  return [...rules];
}

class ListReader {
  readonly #context: ListContext;
  readonly #rules = new Map<string, Rule>();
  /** Keyed by real path, so that a file is read once however it is reached. */
  readonly #listFiles = new Map<string, string>();
  readonly #otherFiles = new Set<string>();
  readonly #warnings = new Set<string>();
  #localOnly = false;
  #suffixes: typeof import("./public-suffix.js") | undefined;

  constructor(context: ListContext) {
    this.#context = context;
  }

  async readValue(value: string): Promise<void> {
    const whole: Entry = { text: value.trim(), line: 1 };
    // A path may hold spaces and commas when it is the whole value.
    const entries = /^@./.test(whole.text) && existsSync(this.#pathOf(whole)) ? [whole] : splitEntries(value);
    if (entries.length === 0) {
      throw invalidInput(
        "--egress was given an empty list.",
        "Name the hosts to allow, or use --egress none for your machine only.",
      );
    }
    await this.#readEntries(entries);
  }

  finish(): EgressList {
    refuseUnenforceable([...this.#rules.values()], this.#localOnly);
    const listFiles = [...this.#listFiles.values()];
    return {
      rules: [...this.#rules.keys()],
      localOnly: this.#localOnly,
      files: [...listFiles, ...this.#otherFiles],
      listFiles,
      warnings: [...this.#warnings],
    };
  }

  async #readEntries(entries: Entry[]): Promise<void> {
    for (const entry of entries) {
      const word = entry.text.toLowerCase();
      try {
        if (word === "none") this.#localOnly = true;
        else if (word === "auto") this.#addProviders();
        else if (word.startsWith("preset:")) this.#addPreset(word.slice("preset:".length));
        else if (word.startsWith("@")) await this.#readFile(entry);
        else await this.#addWritten(entry);
      } catch (error) {
        throw asInputError(error, entry);
      }
    }
  }

  async #readFile(entry: Entry): Promise<void> {
    if (entry.text === "@") throw new EntryError("it names no file", "Write the path directly after the @.");
    const path = this.#pathOf(entry);
    if (this.#listFiles.has(realPath(path))) return;
    this.#listFiles.set(realPath(path), path);
    const entries = splitEntries(readTextFile(path, "allowlist"), path);
    if (entries.length === 0) this.#warnings.add(`${printable(path)} has no entries, so it allows nothing.`);
    const plainWords = plainWordsWarning(entries);
    if (plainWords) this.#warnings.add(plainWords);
    await this.#readEntries(entries);
  }

  #pathOf({ text, file }: Entry): string {
    const { cwd, env } = this.#context;
    return locatorFor({ cwd: file === undefined ? cwd : dirname(file), env })(text.slice(1));
  }

  #add(text: string): Rule {
    const rule = parseRule(text);
    this.#rules.set(rule.text, rule);
    return rule;
  }

  async #addWritten(entry: Entry): Promise<void> {
    refuseFileName(entry.text);
    refuseForeignSyntax(entry);
    const rule = this.#add(entry.text);
    if (!isWildcardAllow(rule) || this.#context.policyEntries?.includes(rule.text)) return;
    this.#suffixes ??= await import("./public-suffix.js");
    this.#suffixes.refusePublicSuffix(rule);
  }

  #addProviders(): void {
    const { variables, loginPreset, service } = this.#context;
    const hosts = providersWithCredentials(variables).flatMap((provider) => provider.apiHosts);
    if (service) hosts.push(...hostsOf(service));
    for (const host of hosts) this.#add(host);
    if (loginPreset) this.#addPreset(loginPreset);
    else if (hosts.length === 0) this.#warnings.add(EMPTY_AUTO);
  }

  #addPreset(name: string): void {
    const preset = findPreset(name);
    if (!preset) throw new EntryError("there is no such preset", `Choose from: ${presetNames().join(", ")}.`);
    for (const rule of preset.rules) this.#add(rule);
    if (name !== "npm") return;
    const { rules, file, warnings } = npmRegistries(this.#context.env);
    for (const rule of rules) this.#add(rule);
    for (const warning of warnings) this.#warnings.add(warning);
    if (file) this.#otherFiles.add(file);
  }
}
