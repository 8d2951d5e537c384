import { readFileSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseRule } from "../../gateway/policy/index.js";
import type { AuditEntry } from "../../src/audit/records.js";
import type { LogSource } from "../../src/audit/source.js";
import { suggest as suggestFrom } from "../../src/audit/suggest.js";
import { formatSuggestion } from "../../src/audit/suggestion-text.js";
import { splitEntries } from "../../src/egress/entries.js";
import { allow, deny, learn, start, writeLog } from "./logs.js";

const suggestAllowlist = async (sources: LogSource[], options = {}) =>
  formatSuggestion(await suggestFrom(sources, options), sources);
const suggest = (entries: AuditEntry[], options = {}) => suggestAllowlist([writeLog(entries)], options);
const entriesOf = (list: string) => splitEntries(list).map(({ text }) => text);

describe("a suggested allowlist", () => {
  it("names each host that any run reached exactly, and comments out those that were only refused", async () => {
    const list = await suggestAllowlist([
      writeLog([
        start({ rules: [".a.test"] }),
        allow(1, "x.a.test", { rule: ".a.test" }),
        deny(2, "db.test", { port: 5432 }),
      ]),
      writeLog([
        start(),
        learn(1, "db.test", { port: 5432 }),
        learn(2, "2001:db8::1"),
        deny(3, "no.test", { count: 4 }),
      ]),
    ]);
    expect(entriesOf(list)).toEqual(["[2001:db8::1]", "db.test:5432", "x.a.test"]);
    expect(list).toMatch(/^# no\.test +# 4 attempts$/m);
    expect(list).not.toContain("# db.test");
  });

  it("uses a preset where one fits, unless told not to", async () => {
    const entries = [start(), learn(1, "api.openai.com"), learn(2, "api.openai.com", { port: 22 })];
    expect(entriesOf(await suggest(entries))).toEqual(["preset:openai", "api.openai.com:22"]);
    expect(entriesOf(await suggest(entries, { presets: false }))).toEqual(["api.openai.com", "api.openai.com:22"]);
  });

  it("leaves out a name that was only looked up, or whose connection was overturned", async () => {
    const entries = [
      start(),
      learn(1, "a.test", { via: "dns" }),
      learn(2, "b.test"),
      deny(2, "b.test", { reason: "sni-mismatch" }),
    ];
    expect(entriesOf(await suggest(entries))).toEqual([]);
  });

  it("keeps the refusals in force, and does not open a host that request rules limited", async () => {
    const policy = start({ rules: ["!no.test"], requestRules: ["GET a.test/docs/**"] });
    const list = await suggest([policy, allow(1, "a.test")]);
    expect(entriesOf(list)).toEqual(["!no.test"]);
    expect(list).toContain("# a.test:443");
  });

  it("names no preset that would give the main program a host of set-up's", async () => {
    const list = await suggest([
      start({ rules: ["github.com"] }),
      { type: "policy", action: "add", rule: "codeload.github.com", by: "setup" },
      allow(1, "codeload.github.com", { rule: "codeload.github.com" }),
      allow(2, "github.com", { rule: "github.com" }),
    ]);
    expect(entriesOf(list)).toEqual(["github.com"]);
  });

  it("makes an entry of a host of set-up's once another run's list allowed it", async () => {
    const reach = allow(1, "a.test", { rule: "a.test" });
    const list = await suggestAllowlist([
      writeLog([start(), { type: "policy", action: "add", rule: "a.test", by: "setup" }, reach]),
      writeLog([start({ rules: ["a.test"] }), reach]),
    ]);
    expect(entriesOf(list)).toEqual(["a.test"]);
  });

  it("makes an entry only of the very host that was reached, whatever the sandbox called it", async () => {
    const piece = fc.constantFrom(
      ..."* . a test , ! @ # / : none auto preset:npm 10.0.0.0/8 host.docker.internal".split(" "),
      "\n",
      " ",
    );
    const hosts = fc
      .sample(fc.array(piece, { maxLength: 4 }), { seed: 1, numRuns: 2000 })
      .map((parts) => parts.join(""));
    const list = await suggest([
      start(),
      ...hosts.flatMap((host, id) => [learn(id, host), deny(1e6 + id, `${host}x`)]),
    ]);
    const rules = entriesOf(list).map(parseRule);
    expect(rules.length).toBeGreaterThan(10);
    for (const rule of rules) {
      expect(rule).toMatchObject({ effect: "allow", port: 443, kind: expect.stringMatching(/exact|machine|cidr/) });
      expect(rule.host).not.toMatch(/[*/]/);
      expect(hosts).toContain(rule.host);
    }
  });

  it("is not made from a log that was altered", async () => {
    const { file } = writeLog();
    writeFileSync(file, readFileSync(file, "utf8").replace('"host":"a.test"', '"host":"evil.test"'));
    await expect(suggestAllowlist([{ file }])).rejects.toMatchObject({ code: "verification-failed" });
  });
});
