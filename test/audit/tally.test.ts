import { describe, expect, it } from "vitest";
import type { AuditEntry } from "../../src/audit/records.js";
import { formatSummary } from "../../src/audit/summary.js";
import { MAX_DESTINATIONS, Tally } from "../../src/audit/tally.js";
import { formatBytes, formatDuration } from "../../src/audit/wording.js";
import { allow, close, deny, learn, start } from "./logs.js";

function tallyOf(entries: AuditEntry[]) {
  const tally = new Tally();
  for (const entry of entries) tally.add(entry);
  return tally;
}
const summaryOf = (entries: AuditEntry[]) =>
  formatSummary(tallyOf(entries), { runId: "r1", file: "/log", head: "abc" });
const many = (count: number, entry: (id: number) => AuditEntry) => Array.from({ length: count }, (_, id) => entry(id));

describe("the tally", () => {
  it.each([
    ["an overturned allow as one refusal", [allow(1, "a.test"), deny(1, "a.test"), close(1, 0, 0)], [0, 1, 0, 0]],
    ["bytes sent before a tunnel was cut", [allow(1, "a.test"), deny(1, "a.test"), close(1, 7, 9)], [0, 1, 7, 9]],
    ["two refusals within one tunnel", [allow(1, "a.test"), deny(1, "a.test"), deny(1, "a.test")], [0, 2, 0, 0]],
    ["no connection for a name lookup", [allow(1, "a.test", { via: "dns" })], [0, 0, 0, 0]],
    ["each refusal of a folded flood", [deny(1, "a.test", { count: 500 }), deny(2, "a.test")], [0, 501, 0, 0]],
    ["the ids of two runs apart", [allow(1, "a.test"), start(), deny(1, "a.test")], [1, 1, 0, 0]],
  ])("counts %s", (_, entries, totals) => {
    expect(Object.values(tallyOf(entries).totals)).toEqual(totals);
  });

  it("names a server that broke off, but not a client that did", () => {
    const reset = (id: number, more = {}) => ({ ...close(id), error: "ECONNRESET", ...more });
    const entries = [allow(1, "a.test"), reset(1, { brokenOff: true }), allow(2, "b.test"), reset(2)];
    expect(summaryOf(entries).match(/^(broken|failed).*/gm)).toEqual(["broken   a.test:443 (1×)  ECONNRESET"]);
    expect(summaryOf(entries)).not.toContain("incomplete");
  });

  it("lists a bounded number of names, keeps exact totals, and still has room for what was reached", () => {
    const flood = many(MAX_DESTINATIONS + 7, (id) => deny(id, `h${id}.test`));
    const tally = tallyOf([...flood, allow(-1, "a.test"), close(-1)]);
    expect(tally.destinations).toHaveLength(MAX_DESTINATIONS + 1);
    expect(tally.destinations.at(-1)).toMatchObject({ host: "a.test", allowed: 1, bytesUp: 100 });
    expect([tally.others.refused, tally.totals.refused]).toEqual([7, flood.length]);
  });

  it("names a destination that no connection reached, but not one that was reached, refused or cut", () => {
    const failed = (id: number, error: string) => ({ ...close(id, 0, 0), error });
    const summary = summaryOf([
      ...[allow(1, "down.test"), failed(1, "ECONNREFUSED"), allow(2, "down.test"), failed(2, "timed out")],
      ...[allow(3, "second-try.test"), failed(3, "ENETUNREACH"), allow(4, "second-try.test"), close(4)],
      ...[
        allow(5, "cut.test"),
        failed(5, "stopped"),
        allow(6, "refused.test"),
        deny(6, "refused.test"),
        failed(6, "x"),
      ],
    ]);
    expect(summary.match(/^failed.*/gm)).toEqual(["failed   down.test:443 (2×)  timed out"]);
  });

  it("keeps only the beginning of a long path", () => {
    const [{ refusals }] = tallyOf([deny(1, "a.test", { path: "/".repeat(30_000) })]).destinations;
    expect(refusals[0].path).toBe(`${"/".repeat(200)}…`);
  });

  it("forgets ids that never close, but not their bytes", () => {
    const tally = tallyOf([...many(100_001, (id) => allow(id, "a.test")), close(0, 5), close(100_000, 7)]);
    expect([tally.others.bytesUp, tally.destinations[0].bytesUp, tally.totals.bytesUp]).toEqual([5, 7, 12]);
  });
});

describe("the summary", () => {
  it("gives each refusal's count, reason and remedy", () => {
    const entries = [
      deny(1, "db.test", { port: 5432 }),
      deny(2, "api.openai.com", { count: 3 }),
      deny(3, "x.test", { reason: "denied-by-rule", rule: "!x.test" }),
      learn(4, "new.test"),
      close(4),
    ];
    expect(summaryOf(entries).split("\n")).toEqual([
      "Run r1: 1 allowed, 5 refused, 100 B sent, 2.0 kB received",
      "refused  api.openai.com:443 (3×)  not-listed: allow with api.openai.com or preset:openai",
      "refused  db.test:5432 (1×)        not-listed: allow with db.test:5432",
      "refused  x.test:443 (1×)          denied-by-rule: the entry !x.test refuses it",
      "learned  new.test:443",
      "next     harness audit suggest r1 > allowlist.txt",
      "log      /log",
      "hash     abc",
    ]);
  });

  it("stays short after a flood", () => {
    const summary = summaryOf(many(6000, (id) => deny(id, `h${id}.test`)));
    expect(summary.split("\n")).toHaveLength(14);
    expect(summary).toContain("5,990 more");
  });

  it("prints a hostile name as text, and offers no entry for it", () => {
    const summary = summaryOf([deny(1, "\x1b[2J\n\u202ea.test"), deny(2, "*.com")]);
    expect(summary).toContain("\\u{1b}[2J\\u{a}\\u{202e}a.test");
    expect(summary).not.toContain("allow with");
  });

  it("rounds into the next unit", () => {
    expect([0, 999, 1000, 9_960, 999_600].map(formatBytes)).toEqual(["0 B", "999 B", "1.0 kB", "10 kB", "1.0 MB"]);
    expect([999.7, 59_990, 3_600_000].map(formatDuration)).toEqual(["1 s", "1 min", "1 h"]);
  });
});
