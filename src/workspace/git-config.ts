/** Reads and writes git's configuration files without git, which would cost a process for each file. */
import { closeSync, constants, fstatSync, openSync, readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { expandHome } from "../host/paths.js";

/** A key may repeat. */
export type GitSetting = [key: string, value: string];

export interface ConfigEntry {
  /** As `git config --list` spells it: in lower case, except for the subsection. */
  key: string;
  value: string;
  /** Where the name and the value stand in the text. */
  start: number;
  end: number;
}

export interface Config {
  /** Every file that git may read, whether or not it exists. */
  files: string[];
  /** Those of conditional includes too, whatever the condition. */
  entries: ConfigEntry[];
}

/** Git's own limit. */
const MAX_INCLUDE_DEPTH = 10;
const MAX_BYTES = 4_000_000;

const BLANK = String.raw`[ \t\n]+|\r\n|[#;][^\n]*|^\uFEFF`;
const SECTION = String.raw`\[(?<section>[A-Za-z\d.-]+)(?:[ \t]+"(?<subsection>(?:[^"\\\n]|\\[^\n])*)")?\]`;
const ESCAPE = String.raw`\\(?:\r?\n|[ntb"\\])`;
const VALUE = String.raw`(?:[^"\\\n#;]|${ESCAPE}|"(?:[^"\\\n]|${ESCAPE})*")*`;
const SETTING = String.raw`(?<name>[A-Za-z][A-Za-z\d-]*)[ \t]*(?:=(?<value>${VALUE})(?=[\n#;]|$)|(?=\r?\n|$))`;
const TOKEN = `${BLANK}|${SECTION}|${SETTING}`;
const ESCAPED: Record<string, string> = { n: "\n", t: "\t", b: "\b", '"': '"', "\\": "\\" };

/** It stops at the first thing that is not git's syntax, and `isWhole` is then false. */
export function parseConfig(text: string): { entries: ConfigEntry[]; isWhole: boolean } {
  const entries: ConfigEntry[] = [];
  let [prefix, end] = ["", 0];
  for (const { 0: token, index: start, groups = {} } of text.matchAll(new RegExp(TOKEN, "gy"))) {
    const { section, subsection, name, value = "true" } = groups;
    end = start + token.length;
    const middle = subsection === undefined ? "" : `${subsection.replace(/\\(.)/gs, "$1")}.`;
    if (section) prefix = `${section.toLowerCase()}.${middle}`;
    if (name) entries.push({ key: prefix + name.toLowerCase(), value: unquote(value), start, end });
  }
  return { entries, isWhole: end === text.length && !text.includes("\0") };
}

function unquote(value: string): string {
  return value
    .replace(/^(?:[ \t\r]|\\\r?\n)+|(?<![ \t\r])[ \t\r]+$/g, "")
    .replace(/\\(\r?\n|.)|"/g, (_, escaped = "") => ESCAPED[escaped] ?? "");
}

export function readConfig(files: string[], home: string): Config {
  const config: Config = { files: [], entries: [] };
  const read = (file: string, depth: number): void => {
    if (depth > MAX_INCLUDE_DEPTH || config.files.includes(file)) return;
    config.files.push(file);
    for (const entry of parseConfig(readSmallFile(file)?.toString() ?? "").entries) {
      config.entries.push(entry);
      if (!/^include(if\..*)?\.path$/s.test(entry.key) || entry.value === "") continue;
      read(resolve(dirname(file), expandHome(entry.value, home)), depth + 1);
    }
  };
  for (const file of files) read(file, 0);
  return config;
}

export function valuesOf({ entries }: Config, key: string): string[] {
  return entries.filter((entry) => entry.key === key).map(({ value }) => value);
}

export function formatSettings(settings: GitSetting[]): string {
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  const lines = settings.map(([key, value]) => {
    const [section, ...rest] = key.split(".");
    const name = rest.pop();
    return `[${section}${rest.length > 0 ? ` ${quoted(rest.join("."))}` : ""}]\n\t${name} = ${quoted(value)}\n`;
  });
  return lines.join("");
}

/** Undefined for all but a readable, ordinary file of up to 4 MB. A FIFO that a sandbox has left does not block. */
export function readSmallFile(path: string): Buffer | undefined {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = fstatSync(descriptor);
    return stats.isFile() && stats.size <= MAX_BYTES ? readFileSync(descriptor) : undefined;
  } catch {
    return undefined;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
