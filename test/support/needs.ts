// Suites that not every machine can host. They are skipped with the reason, but fail under CI=true.
import { spawnSync } from "node:child_process";
import { describe, it } from "vitest";
import { insideLab, underGvisor } from "./lab.js";

/** Why this machine cannot host a suite, or undefined when it can. */
export type Lack = string | undefined;
export type RuntimeName = "docker" | "bubblewrap";

export const lacksLab = (): Lack => (insideLab ? undefined : (process.env.LAB_ABSENT ?? "the lab: use npm test"));

export const lacksProgram = (name: string): Lack =>
  spawnSync("sh", ["-c", 'command -v "$0"', name]).status === 0 ? undefined : `the program ${name}`;

export const lacksBubblewrap = (): Lack =>
  spawnSync("bwrap", ["--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "true"]).status === 0
    ? undefined
    : "bubblewrap, with user namespaces";

export function describeUnless(lack: Lack, name: string, body: () => void): void {
  if (lack === undefined) return void describe(name, body);
  it(name, ({ skip }) => {
    if (process.env.CI === "true") throw new Error(`CI must run every test, but this one needs ${lack}`);
    skip(`needs ${lack}`);
  });
}

export const describeInLab = (name: string, body: () => void): void => describeUnless(lacksLab(), name, body);

/** For behaviour that does not depend on the runtime. It runs in the lab on bubblewrap, which starts fastest. */
export function describeOnOneRuntime(name: string, body: (runtime: RuntimeName) => void): void {
  describeUnless(lacksLab() ?? lacksBubblewrap(), name, () => body("bubblewrap"));
}

/** For the contract in test/contract: one suite for each runtime, in the lab. Hand `runtime` to `new Machine`. */
export function describeEachRuntime(name: string, body: (runtime: RuntimeName) => void): void {
  describeInLab(`${name} on docker`, () => body("docker"));
  if (underGvisor) return;
  describeUnless(lacksLab() ?? lacksBubblewrap(), `${name} on bubblewrap`, () => body("bubblewrap"));
}
