import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { findPreset } from "../../src/egress/presets.js";
import { policySchema } from "../../src/plan/policy/format.js";
import { readPolicy } from "../../src/plan/policy/read.js";
import { CHECKOUT } from "../support/lab.js";
import { scratchFolder } from "../support/scratch.js";
import { policyText, readSaved } from "./policies.js";

const [, EXAMPLE] = /```yaml\n(.*?)```/s.exec(readFileSync(join(CHECKOUT, "docs/policy.md"), "utf8"));

it("reads the manual's example alike however it was saved", async () => {
  const { sha256: _, ...clean } = await readSaved(EXAMPLE);
  expect(clean).toMatchObject({
    ceiling: { allow: [...findPreset("npm").rules, "api.anthropic.com", ".example.com"], deny: ["!hr.example.com"] },
    ...{ cooldown: "7d", draft: true, forbiddenMounts: ["~/.ssh", "~/.aws"], timeoutMs: 8 * 3_600_000, budgetUsd: 20 },
  });
  const forms = [
    `\uFEFF${EXAMPLE}`,
    EXAMPLE.replaceAll("\n", "  \r\n"),
    EXAMPLE.replaceAll("\n", "\r"),
    Buffer.from(`\uFEFF${EXAMPLE}`, "utf16le"),
    `\n---\n${EXAMPLE.replace("api.anthropic.com", '" API.Anthropic.com "').replace("true", "Yes")}\n\n`,
  ];
  for (const form of forms) expect(await readSaved(form)).toEqual({ ...clean, sha256: expect.any(String) });
});

it("tells no allowlist from an empty one, and takes refusals from either list", async () => {
  const ceilingOf = async (egress) => (await readSaved(policyText({ egress }))).ceiling;
  expect(await ceilingOf({ deny: "a.test, !b.test:22" })).toEqual({ deny: ["!a.test", "!b.test:22"] });
  expect(await ceilingOf({ allow: ["!a.test"] })).toEqual({ allow: [], deny: ["!a.test"] });
});

it.each([
  ["egres: {}", ':4: spec has no key "egres"'],
  ["egress:\n  allow:", ":5: spec.egress.allow has no value"],
  ["egress:\n  allow:\n    - a.test\n    - b.test/path", ':7: spec.egress.allow[1] has the entry "b.test/path"'],
  ["egress:\n  allow: [auto]", ":5: spec.egress.allow[0] has the entry"],
  ["egress:\n  allow: ['@list.txt']", ":5: spec.egress.allow[0] has the entry"],
  ["egress:\n  allow: [preset:nope]", "no such preset"],
  ["egress:\n  deny:\n    - !a.test", ":6: YAML reads a leading ! as a tag"],
  [`egress:\n  allow: \${HOSTS}`, ":5: a policy takes no variables"],
  ["egress:\n  cooldown: 7", ":5: spec.egress.cooldown must be a length of time"],
  ["egress:\n  cooldownExcept: [a]", ":5: spec.egress.cooldownExcept needs spec.egress.cooldown"],
  ["egress:\n  maxUpload: lots", ":5: spec.egress.maxUpload is not valid"],
  ["sandbox:\n  forbiddenMounts: [.ssh]", ":5: spec.sandbox.forbiddenMounts[0] is not valid: the path is not absolute"],
  ["sandbox:\n  forbiddenMounts: [/home/*/.ssh]", "takes no wildcard"],
  ["timeout: 1h\ntimeout: 2h", ":5: this key is given twice"],
  ["timeout: 30d", ":4: spec.timeout is not valid"],
  ["output:\n  otlp: otel.test", ":5: spec.output.otlp is not valid"],
])("names the line of the mistake in %j", async (spec, message) => {
  await expect(readSaved(policyText(spec))).rejects.toThrow(message);
});

it("takes only a missing file for no policy", async () => {
  const folder = scratchFolder({ file: "", "large.yaml": "#".repeat(1_000_001) });
  symlinkSync("nowhere", join(folder, "link"));
  mkdirSync(join(folder, "folder"));
  for (const path of ["absent.yaml", "absent/policy.yaml"])
    expect(await readPolicy(join(folder, path))).toBeUndefined();
  for (const path of ["link", "link/policy.yaml", "folder", "file/policy.yaml", "large.yaml"]) {
    await expect(readPolicy(join(folder, path)), path).rejects.toThrow("Cannot read the policy");
  }
  for (const text of ["", "# soon\n", "spec: {}", policyText({}).replace("Policy", "Harness")]) {
    await expect(readSaved(text)).rejects.toThrow(/policy.yaml:\d: (apiVersion|kind)/);
  }
});

it("ships the current JSON Schema (to renew it, run this test with -u)", async () => {
  const text = `${JSON.stringify(policySchema(), null, 2)}\n`;
  await expect(text).toMatchFileSnapshot(join(CHECKOUT, "schemas/policy.schema.json"));
});
