// Which registries --cooldown covers, and what check says of them.
import { expect, it } from "vitest";
import { checkEgress } from "../../src/egress/check.js";
import { readCooldown } from "../../src/egress/cooldown.js";
import { findPreset } from "../../src/egress/presets.js";
import { parseCooldown } from "../../src/spec/quantities.js";
import { scratchFolder } from "../support/scratch.js";

const cooldown = parseCooldown("7d");
const contextOf = (files = {}, env = {}, variables = {}) => {
  const home = scratchFolder(files);
  return { cwd: `${home}/project`, env: { HOME: home, ...env }, variables };
};

it("covers the indexes in the user's own configuration, without their logins, and none of a project's", () => {
  const files = {
    ".npmrc": "@acme:registry=https://a.test/npm\n",
    ".yarnrc.yml": 'npmRegistryServer: "http://localhost:4873"\n',
    ".config/pip/pip.conf":
      "[global]\r\n# index-url = https://no.test\r\nextra-index-url =\r\n  https://me:pw@b.test/simple\r\n  https://c.test\r\nproxy = https://no.test\r\n",
    ".config/uv/uv.toml": '[[index]]\nurl = "https://d.test/simple/"\npublish-url = "https://no.test"\n',
    ".cargo/config.toml":
      '[source.m]\nregistry = "sparse+https://e.test/i/"\n[registries.g]\nindex = "https://no.test"\n',
    "project/.npmrc": "registry=https://no.test\n",
  };
  const context = contextOf(files, { UV_INDEX: "own=https://f.test/s" }, { PIP_INDEX_URL: "https://g.test:8443/s" });
  const { config, files: read } = readCooldown({ cooldown }, context);
  const indexes = config.registries.map(({ ecosystem, index }) => `${ecosystem} ${index}`);
  expect(indexes.filter((line) => /\.(test|internal)/.test(line)).sort()).toEqual([
    "crates https://e.test/i/",
    "npm http://host.docker.internal:4873/",
    "npm https://a.test/npm/",
    "pypi https://b.test/simple/",
    "pypi https://c.test/",
    "pypi https://d.test/simple/",
    "pypi https://f.test/s/",
    "pypi https://g.test:8443/s/",
  ]);
  expect(read.filter((file) => file.startsWith(context.env.HOME))).toHaveLength(5);
  expect(config.grants).toBeUndefined();
});

it("leaves a host of --git to that filter, which refuses its packages", async () => {
  const context = contextOf({ ".npmrc": "@acme:registry=https://code.test/api/npm/\n" });
  const targets = ["GET code.test/acme/app.git/info/refs?service=git-upload-pack", "GET code.test/api/npm/@acme%2fa"];
  const request = { egress: [], allowRequest: [], cooldown, git: ["code.test/acme/app"], targets };
  expect((await checkEgress(request, context)).targets.map(({ decision }) => decision)).toEqual(["allow", "deny"]);
});

it("covers every host of the three presets but the one for Rust's toolchains", () => {
  const { hosts } = readCooldown({ cooldown }, contextOf()).config;
  const entries = ["npm", "pypi", "crates"].flatMap((name) => findPreset(name).rules);
  expect(entries.filter((entry) => !hosts.includes(entry))).toEqual([expect.stringContaining("rust-lang")]);
});

it("refuses an age without a unit, and an exception that is no package or has no cooldown", () => {
  for (const text of ["7", "0d", "7 days", "1d7", "-1d"]) expect(() => parseCooldown(text), text).toThrow("its unit");
  for (const text of ["*", "a,b", "go:a", "a@^1"]) {
    expect(() => readCooldown({ cooldown, cooldownExcept: [text] }, contextOf()), text).toThrow("is not valid");
  }
  expect(() => readCooldown({ cooldownExcept: ["a"] }, contextOf())).toThrow("needs --cooldown");
});

it("is explained by check", async () => {
  const context = contextOf({ ".npmrc": "registry=https://a.test/\n" });
  const targets = ["a.test", "https://a.test/x/-/x-1.0.0.tgz", "https://a.test/own", "PUT https://a.test/x"];
  const request = { allowRequest: [], cooldown, cooldownExcept: ["own"], targets };
  const result = await checkEgress({ ...request, egress: ["preset:npm", "preset:go"] }, context);
  expect(result.targets.map(({ decision, why }) => `${decision}: ${why}`)).toEqual([
    "allow: read-only, and only for releases at least 7d old",
    "allow: only if x 1.0.0 is at least 7d old",
    "allow: --cooldown-except names own",
    "deny: --cooldown makes this registry read-only",
  ]);
  expect(result.cooldown.registries.map(({ ecosystem }) => ecosystem)).toEqual(["npm", "npm"]);
  expect(result.findings[0].message).toBe("--cooldown does not apply to preset:go.");
  expect((await checkEgress({ ...request, egress: [] }, context)).findings[0].message).toContain("no registry");
});
