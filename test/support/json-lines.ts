import { readFileSync } from "node:fs";

/** The complete lines of a file that may still be growing. */
export const readLines = (file: string): string[] => readFileSync(file, "utf8").split("\n").slice(0, -1);

/** The events that a run printed under `--json`. */
export const eventsOf = (stdout: string) =>
  stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

export const readJsonLines = (file: string) => readLines(file).map((line) => JSON.parse(line));
