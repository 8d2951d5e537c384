import { readdirSync, readFileSync } from "node:fs";
import { parseRule, TLS_PORT } from "../../gateway/policy/index.js";
import { onPort, RuleIndex } from "../../gateway/policy/policy.js";
import { packagePath } from "../host/package.js";
import { splitEntries } from "./entries.js";

/** An allowlist that ships with the package. */
export interface Preset {
  name: string;
  /** The first line of its file. */
  description: string;
  /** Canonical entries. */
  rules: string[];
  /** Its file, comments and all. */
  text: string;
}

export function presetNames(): string[] {
  return readdirSync(packagePath("allowlists"))
    .filter((file) => file.endsWith(".txt"))
    .map((file) => file.slice(0, -".txt".length))
    .sort();
}

export function listPresets(): Preset[] {
  return presetNames().map(readPreset);
}

export function findPreset(name: string): Preset | undefined {
  const wanted = name.toLowerCase();
  return presetNames().includes(wanted) ? readPreset(wanted) : undefined;
}

/** Gives the name of a preset that allows a canonical host. */
export type PresetFinder = (host: string, port?: number) => string | undefined;

/** Reads the presets once, for any number of hosts. */
export function presetFinder(): PresetFinder {
  const presets = listPresets().map(({ name, rules }) => ({ name, index: new RuleIndex(rules.map(parseRule)) }));
  return (host, port = TLS_PORT) => presets.find(({ index }) => onPort(index.forName(host), port))?.name;
}

function readPreset(name: string): Preset {
  const text = readFileSync(packagePath("allowlists", `${name}.txt`), "utf8");
  const description = /^# (.*)/.exec(text)?.[1] ?? "";
  return { name, description, rules: splitEntries(text).map((entry) => parseRule(entry.text).text), text };
}
