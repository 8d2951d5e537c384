// Seeded properties of the parsers behind --cooldown.
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { BodyError } from "../../gateway/filters/body.js";
import { parseCratesListing, parseDownloadPattern } from "../../gateway/filters/cooldown/crates.js";
import { parseNpmListing } from "../../gateway/filters/cooldown/npm.js";
import { parsePypiListing, SIMPLE_JSON } from "../../gateway/filters/cooldown/pypi.js";
import { CooldownRule, parseException, parseTimestamp } from "../../gateway/policy/cooldown-rule.js";
import { EntryError } from "../../gateway/policy/index.js";
import { indexPathOf, RegistryRouter } from "../../gateway/policy/registry-request.js";
import { damaged, RUNS } from "./fuzz.js";

const [NOW, DAY] = [Date.parse("2030-01-01T00:00:00Z"), 864e5];
const ruleWith = (...except: string[]) => new CooldownRule({ duration: "7d", minimumAgeMs: 7 * DAY, except });

const version = fc.tuple(fc.nat(12), fc.nat(12), fc.nat(12)).map((parts) => parts.join("."));
const releases = fc.uniqueArray(fc.record({ version, days: fc.option(fc.integer({ min: -2, max: 15 })) }), {
  selector: (release) => release.version,
});
const dateOf = (days) => (days === null ? undefined : new Date(NOW - days * DAY).toISOString());

const python = {
  parse: (text) => parsePypiListing(text, "app"),
  write: (all) =>
    JSON.stringify({
      versions: all.map(({ version }) => version),
      files: all.map(({ version, days }) => ({
        filename: `app-${version}.tar.gz`,
        url: `/app-${version}.tar.gz`,
        "requires-python": '>"3',
        "upload-time": dateOf(days),
      })),
    }),
};
/** `offered` reads a page as a client would. */
const FORMATS = {
  npm: {
    parse: (text) => parseNpmListing(text, "app"),
    write: (all) =>
      JSON.stringify({
        "dist-tags": { latest: all.at(-1)?.version, next: all[0]?.version },
        versions: Object.fromEntries(all.map(({ version }) => [version, { version }])),
        time: Object.fromEntries(all.map(({ version, days }) => [version, dateOf(days)])),
      }),
    offered(text) {
      const { versions, "dist-tags": tags } = JSON.parse(text);
      return [...new Set([...Object.keys(versions), ...Object.values(tags)])];
    },
  },
  "PyPI's JSON": {
    ...python,
    accept: SIMPLE_JSON,
    offered(text) {
      const { files, versions } = JSON.parse(text);
      const inFiles = files.filter(({ yanked }) => !yanked).map(({ filename }) => filename.slice(4, -7));
      return [...new Set([...inFiles, ...versions])];
    },
  },
  "PyPI's HTML": {
    ...python,
    offered: (text) =>
      [...text.matchAll(/<a href="[^"]*" data-requires-python="[^"]*">app-(.*)\.tar/g)].map((m) => m[1]),
  },
  crates: {
    parse: (text) => parseCratesListing(text, "app", parseDownloadPattern('{"dl":"https://a.test"}')),
    write: (all) =>
      all
        .map(({ version, days }) => `${JSON.stringify({ name: "App", vers: version, pubtime: dateOf(days) })}\n`)
        .join(""),
    offered: (text) =>
      (text.match(/.+/g) ?? [])
        .map((line) => JSON.parse(line))
        .filter(({ yanked }) => !yanked)
        .map(({ vers }) => vers),
  },
};

describe.each(Object.entries(FORMATS))("the index of %s", (_name, { parse, write, offered, accept = "" }) => {
  function rewritten(text, marks) {
    const listing = parse(text);
    const held = new Set(listing.releases.filter((release) => ruleWith().holdsBack(release, NOW)));
    const explain = (some) => ruleWith().explain(some, NOW);
    return listing.render({ held, marked: marks ? held : new Set(), explain, accept })?.body ?? text;
  }

  it("offers exactly the releases that are old enough", () => {
    const property = fc.property(releases, fc.boolean(), (all, marks) => {
      const old = all.filter(({ days }) => days >= 7).map((release) => release.version);
      expect(offered(rewritten(write(all), marks)).sort()).toEqual(old.sort());
    });
    fc.assert(property, RUNS);
  });

  it("is read or refused when it is damaged, or is any other JSON", () => {
    const sample = write([9, 1, null].map((days, index) => ({ version: `1.${index}.0`, days })));
    const key = fc.constantFrom(
      "versions",
      "time",
      "dist-tags",
      "files",
      "url",
      "filename",
      "name",
      "vers",
      "__proto__",
    );
    const misshapen = fc
      .object({ key, values: [key, fc.constantFrom(null, 1, "app")] })
      .map((it) => JSON.stringify(it));
    const property = fc.property(fc.oneof(damaged(sample), misshapen), fc.boolean(), (text, marks) => {
      try {
        rewritten(text, marks);
      } catch (error) {
        expect(error).toBeInstanceOf(BodyError);
      }
    });
    fc.assert(property, RUNS);
  });
});

it("moves npm's latest to the highest stable version below it that is not deprecated", () => {
  const versions = { "1.9.0": {}, "1.10.0": {}, "1.11.0": { deprecated: "x" }, "1.12.0-rc.1": {}, "2.0.0": {} };
  const document = { "dist-tags": { latest: "1.12.0" }, versions: { ...versions, "1.12.0": {} } };
  const listing = parseNpmListing(JSON.stringify(document), "app");
  expect(listing.tags(new Set(listing.releases.slice(-1))).get("latest")).toBe("1.10.0");
});

it("takes only a real date for a date", () => {
  const written = ["2030-01-01T00:00:00Z", "2030-01-01T00:00:00.000000", "2030-01-01T02:00:00+02:00"];
  expect(written.map(parseTimestamp)).toEqual([NOW, NOW, NOW]);
  const others = ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "2030-13-01T00:00:00Z", "2001", "", 1, null];
  expect(others.filter((value) => parseTimestamp(value) !== undefined)).toEqual([]);
});

describe("--cooldown-except", () => {
  it.each([
    ["Foo_Bar", "pypi", "foo.bar", true],
    ["Foo", "npm", "foo", false],
    ["foo", "npm", "@evil/foo", false],
    ["foo", "npm", "foo-bar", false],
    ["pypi:foo", "npm", "foo", false],
    ["@acme/*", "npm", "@acme/foo", true],
    ["@acme/*", "npm", "@acme-evil/foo", false],
    ["foo==1.0.0", "pypi", "foo", true],
    ["@acme/foo@1.0.1", "npm", "@acme/foo", false],
  ])("%s, for %s %s 1.0.0: %s", (text, ecosystem, name, expected) => {
    expect(ruleWith(text).excepts({ ecosystem, name, version: "1.0.0" })).toBe(expected);
  });

  it("reads its own spelling back, and has no form that covers every package", () => {
    const property = fc.property(damaged("npm:@acme/app@1.0.0", "a*", "pypi:a==1"), (text) => {
      try {
        parseException(text);
      } catch (error) {
        return void expect(error).toBeInstanceOf(EntryError);
      }
      expect(parseException(parseException(text).text)).toEqual(parseException(text));
      expect(ruleWith(text).excepts({ ecosystem: "npm", name: "zzz", version: "1" })).toBe(false);
    });
    fc.assert(property, RUNS);
  });
});

it("routes the index path of any name back to that name", () => {
  const target = { host: "a.test", port: 443, isAddress: false };
  const word = fc.stringMatching(/^[a-z][a-z0-9]{0,8}$/);
  const property = fc.property(fc.constantFrom("npm", "pypi", "crates"), word, word, (ecosystem, plain, scope) => {
    const index = "https://a.test/base/";
    const router = new RegistryRouter([{ ecosystem, hosts: ["a.test"], index }]);
    for (const name of ecosystem === "npm" ? [plain, `@${scope}/${plain}`] : [plain]) {
      const path = `/base/${indexPathOf({ ecosystem, name })}`;
      expect(router.route({ target, isSecure: true, method: "GET", path })).toEqual([
        { kind: "index", ecosystem, index, name },
      ]);
    }
  });
  fc.assert(property, RUNS);
});
