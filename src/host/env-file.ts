import { existsSync } from "node:fs";
import { invalidInput } from "../errors.js";
import type { Environment } from "./environment.js";
import { readTextFile } from "./text-file.js";

const ASSIGNMENT = /^(?:export\s+)?([A-Za-z_][\w.-]*)\s*(?:=(.*))?$/s;
/** A quoted value, with the spaces and comment that a `.env` may have round it. */
const QUOTED = /^\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)')\s*(?:#.*)?$/s;

/** Reads env files in order; a later value wins. A name with no value takes it from `env`, as in Docker. */
export function readEnvFiles(paths: readonly string[], env: Environment): Record<string, string> {
  return Object.fromEntries(paths.flatMap((path) => assignmentsIn(path, env)));
}

function assignmentsIn(path: string, env: Environment): [string, string][] {
  if (/(?:^|\/)[A-Za-z_]\w*=/.test(path) && !existsSync(path)) {
    // Docker's -e takes NAME=value, and the value may be a key.
    throw invalidInput(
      "An env file's name looks like NAME=value, and there is no such file.",
      "-e takes a file. To set one variable, use --env NAME=VALUE.",
    );
  }
  return readTextFile(path, "env file")
    .split("\n")
    .flatMap((line, index): [string, string][] => {
      const text = line.trimStart();
      if (text === "" || text.startsWith("#")) return [];
      const [, name, value] = ASSIGNMENT.exec(text) ?? [];
      if (name === undefined) {
        // The line itself stays out of the message: it may hold a key.
        throw invalidInput(
          `${path}, line ${index + 1}: this is not NAME=value.`,
          "Correct the line or start it with #. A value cannot span lines.",
        );
      }
      if (value === undefined) return typeof env[name] === "string" ? [[name, env[name]]] : [];
      const quoted = QUOTED.exec(value);
      return [[name, quoted ? (quoted[1]?.replace(/\\(["\\])/g, "$1") ?? quoted[2] ?? "") : value.trim()]];
    });
}
