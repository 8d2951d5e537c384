import { readdirSync, readFileSync } from "node:fs";

function commandLine(pid: number): string {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, "utf8");
  } catch {
    return "";
  }
}

/** The processes, on the whole machine, whose command lines hold `marker`. */
export function processesWith(marker: string): number[] {
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => pid > 0 && commandLine(pid).includes(marker));
}

export const commandLinesWith = (marker: string): string[] => processesWith(marker).map(commandLine);

const status = (pid: number, field: string): string =>
  readFileSync(`/proc/${pid}/status`, "utf8").match(new RegExp(`^${field}:\\s+(\\w+)`, "m"))[1];

/** `S` is sleeping, and `T` stopped. */
export const statesOf = (marker: string): string[] => processesWith(marker).map((pid) => status(pid, "State"));
export const groupOf = (pid: number): number => Number(status(pid, "NSpgid"));

/** A shell command that never ends and can be found by `marker`. */
export const idle = (marker: string): string => `sh -c 'sleep 600; :' ${marker}`;
