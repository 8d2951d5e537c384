// What the stress suites share.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { docker } from "../support/engine.js";
import { readJsonLines } from "../support/json-lines.js";
import type { Machine } from "../support/machine.js";
import { dnsReceived, originsReceived } from "../support/received.js";
import type { Files } from "../support/scratch.js";

/** STRESS_SCALE=0.1 makes a quick trial of the suite. */
export const scaled = (full: number): number => Math.ceil(full * Number(process.env.STRESS_SCALE ?? 1));

export const LONG = { timeout: 900_000 };
export const WILDCARD = ["--egress", "*.allowed.test"];
export const PROGRAMS = join(import.meta.dirname, "programs");

export const programs = (): Files =>
  Object.fromEntries(readdirSync(PROGRAMS).map((name) => [name, readFileSync(join(PROGRAMS, name))]));

/** A script of `count` requests. Each has a host of its own, so that each must have a record of its own. */
export const requests = (marker: string, count: number): string =>
  `for n in $(seq ${count}); do curl -sm 10 https://n$n-${marker}.allowed.test; done`;

/** The records of every run of this machine. One that was killed early has no log. */
export const allRecords = (machine: Machine) =>
  machine
    .runIds()
    .map((id) => join(machine.runsFolder, id, "audit.jsonl"))
    .filter((file) => existsSync(file))
    .flatMap(readJsonLines);

/** Every name that the lab's resolver or origin heard has its `allow`. Returns the hosts that the origin heard of. */
export function expectAllLogged(marker: string, records: { decision?: string; via?: string; host?: string }[]) {
  const allowed = records.filter(({ decision }) => decision === "allow");
  const lookedUp = new Set(allowed.map(({ host }) => host));
  const dialled = new Set(allowed.filter(({ via }) => via !== "dns").map(({ host }) => host));
  const reached = [...new Set(originsReceived(marker).map(({ sni }) => sni))];
  expect(dnsReceived(marker).filter((name) => !lookedUp.has(name))).toEqual([]);
  expect(reached.filter((host) => !dialled.has(host))).toEqual([]);
  return reached;
}

/** What the engine holds of any run of this machine. */
export async function leftOnEngine(machine: Machine): Promise<string[]> {
  const lists = await Promise.all([
    docker("ps", "--all", "--format", "container {{.Names}}"),
    docker("network", "ls", "--format", "network {{.Name}}"),
    docker("images", "--format", "image {{.Repository}}:{{.Tag}}"),
  ]);
  const ids = machine.runIds();
  return lists.flatMap((list) => list.split("\n")).filter((line) => ids.some((id) => line.includes(id)));
}

export async function expectNextRunToCleanUp(machine: Machine, after?: string): Promise<void> {
  const next = await machine.sandbox(["--quiet", ...WILDCARD], "curl -sS https://next.allowed.test");
  expect(next, after).toMatchObject({ code: 0, stdout: expect.stringContaining("hello"), stderr: "" });
  const ofEarlierRuns = (await leftOnEngine(machine)).filter((line) => !line.includes(machine.lastRunId()));
  expect(ofEarlierRuns, after).toEqual([]);
  await expect.poll(() => leftOnEngine(machine), { message: after }).toEqual([]);
}
