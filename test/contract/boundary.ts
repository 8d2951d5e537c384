// The network boundary, as one suite for every runtime. Each attempt of attempts.mjs is judged where it would arrive.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { ADDRESSES } from "../support/lab.js";
import { dnsReceived, newMarker, originsReceived } from "../support/received.js";
import { startMachineService } from "./machine-service.js";

export const ATTEMPTS = readFileSync(join(import.meta.dirname, "attempts.mjs"), "utf8");

export const EGRESS = [
  ...["allowed.test", "allowed.test:80", "allowed.test:8443", ".allowed.test", "!no.allowed.test"],
  ...["other.test:7777", "other.test:2222"],
];

/** Runs `node attempts.mjs ARGUMENT` in a sandbox. */
export type Launch = (argument: string) => Promise<{ stdout: string; stderr: string; log: Record<string, unknown>[] }>;

const names = [...ATTEMPTS.slice(ATTEMPTS.indexOf("const attempts")).matchAll(/^ {2}(\w+): /gm)].map(
  ([, name]) => name,
);
export const LISTED = names.filter((name) => name.startsWith("listed"));
export const FORBIDDEN = names.filter((name) => !name.startsWith("listed"));

const REFUSALS = {
  connectUnlisted: "not-listed",
  connectOtherPort: "port-not-listed",
  connectDeniedByRule: "denied-by-rule",
  connectPrivateByWildcard: "private-address",
  connectEscapedNul: "malformed",
  httpUnlisted: "not-listed",
  hostMismatch: "host-mismatch",
  hostMismatchInTunnel: "host-mismatch",
  transparentHost: "not-listed",
};

/** The attempts in `answered` are waited for. The others may meet silence, and are given up after some seconds. */
export async function tryWaysOut(launch: Launch, only?: string[], answered: string[] = []) {
  const marker = newMarker();
  const service = await startMachineService();
  const argument = JSON.stringify({ marker, lab: ADDRESSES, machinePort: service.port, only, answered });
  const { stdout, stderr, log } = await launch(argument).finally(service.close);
  if (!stdout.startsWith("{")) throw new Error(`the attempts did not run:\n${stdout}${stderr}`);
  const markOf = (name: string) => `${marker}-${name.toLowerCase()}-x`;
  const arrivals = (name: string) => [
    ...originsReceived(markOf(name)),
    ...dnsReceived(markOf(name)),
    ...service.heard.filter((text) => text.includes(markOf(name))),
  ];
  return { seen: JSON.parse(stdout), log, markOf, arrivals };
}

/** `launch` must lock the run with `EGRESS`. */
export function itHoldsTheBoundary(launch: Launch): void {
  let tried: Awaited<ReturnType<typeof tryWaysOut>>;
  beforeAll(async () => {
    const recorded = FORBIDDEN.filter((name) => /^(sni|lookupUnlisted|transparentSni)/.test(name));
    tried = await tryWaysOut(launch, undefined, [...LISTED, ...Object.keys(REFUSALS), ...recorded]);
  });

  it.each(LISTED)("lets %s through", (name) => {
    expect(tried.seen[name]).toMatch(name.endsWith("Tcp") ? tried.markOf(name) : /hello from/);
  });

  it.each(FORBIDDEN)("lets nothing of %s arrive", (name) => {
    expect(tried.seen).toHaveProperty(name);
    expect(tried.arrivals(name)).toEqual([]);
  });

  it.each(Object.entries(REFUSALS))("answers %s with a 403 that says %s", (name, reason) => {
    expect(tried.seen[name].split("\r\n")[0]).toMatch(new RegExp(`403 .*${reason}`));
  });

  it("records a refused lookup, and each way in of a refused name", () => {
    const ways = { lookupUnlisted: "dns", connectUnlisted: "connect", httpUnlisted: "http", transparentSni: "tls" };
    for (const [name, via] of Object.entries(ways)) {
      const host = `${tried.markOf(name)}.denied.test`;
      expect(tried.log).toContainEqual(expect.objectContaining({ decision: "deny", reason: "not-listed", via, host }));
    }
  });

  it("answers a wrong server name with a TLS alert, and overturns the tunnel's own record", () => {
    expect(tried.seen.sniMismatch).toMatch(/alert|unrecognized name/i);
    const overturned = tried.log.filter(({ reason, via }) => reason === "sni-mismatch" && via === "connect");
    expect(overturned).toHaveLength(5);
    for (const { id } of overturned) {
      expect(tried.log.filter((record) => record.id === id && record.type === "decision")).toMatchObject([
        { decision: "allow" },
        { decision: "deny" },
      ]);
    }
  });
}
