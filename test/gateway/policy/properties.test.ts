import { BlockList, isIP } from "node:net";
import { posix } from "node:path";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import {
  decide,
  decideRequest,
  EntryError,
  entryFor,
  formatTarget,
  parseRequestRule,
  parseRule,
  parseTarget,
} from "../../../gateway/policy/index.js";
import { policyOf, targetOf } from "./policy-of.js";

const check = (property: fc.IRawProperty<unknown>) => fc.assert(property, { seed: 20_443, numRuns: 1000 });
const madeOf = (pieces: string[], maxLength: number) => fc.string({ unit: fc.constantFrom(...pieces), maxLength });

const noise = madeOf(
  [..."ab.*!:/[]@%-_ 01é。\0\n", "::", "ffff", "0x", ".com", ":443", "https://", "none", "10.0.0.0", "/8", "*."],
  7,
);
const hosts = fc.oneof(
  fc.domain(),
  fc.ipV4Extended(),
  fc.ipV6().map((address) => `[${address}]`),
);
const texts = fc.oneof(
  noise,
  hosts,
  fc.tuple(noise, hosts).map((parts) => parts.join("")),
  fc.string({ unit: "binary" }),
);

function orRefused<Parsed>(parse: (text: string) => Parsed, text: string): Parsed | undefined {
  try {
    return parse(text);
  } catch (error) {
    if (error instanceof EntryError) return undefined;
    throw error;
  }
}

describe("for any text", () => {
  it("a target has one spelling, which a URL parser reads alike", () => {
    check(
      fc.property(texts, (text) => {
        const target = parseTarget(text, 443);
        if (!target) return;
        expect(parseTarget(formatTarget(target))).toEqual(target);
        expect(target.isAddress).toBe(isIP(target.host) !== 0);
        expect(new URL(`http://${formatTarget(target)}`).hostname.replace(/[[\]]/g, "")).toBe(target.host);
      }),
    );
  });

  it("an entry is refused with a fix, or its canonical text means the same", () => {
    check(
      fc.property(texts, (text) => {
        const rule = orRefused(parseRule, text);
        if (rule) expect(parseRule(rule.text)).toEqual(rule);
      }),
    );
  });

  it("a request rule is refused with a fix, or its canonical text means the same", () => {
    check(
      fc.property(texts, noise, (host, path) => {
        const rule = orRefused(parseRequestRule, `get ${host}/${path}`);
        if (rule) expect(parseRequestRule(rule.text)).toEqual(rule);
      }),
    );
  });

  it("the suggested entry allows the target on its port only, and a ! entry beats it", () => {
    check(
      fc.property(texts, fc.constantFrom(22, 443), (text, port) => {
        const target = parseTarget(text, port);
        if (!target) return;
        const entry = entryFor(target.host, target.port);
        expect(decide(policyOf(entry), target).allowed).toBe(true);
        expect(decide(policyOf(entry), { ...target, port: target.port + 1 }).allowed).toBe(false);
        expect(decide(policyOf(`${entry} !${entry}`), target).reason).toBe("denied-by-rule");
      }),
    );
  });
});

describe("matching agrees with an independent reading", () => {
  it("of ranges", () => {
    const address = fc.nat(255).map((last) => `198.51.100.${last}`);
    check(
      fc.property(fc.nat(255), fc.nat(8), address, (last, free, candidate) => {
        const first = `198.51.100.${(last >> free) << free}`;
        const range = new BlockList();
        range.addSubnet(first, 32 - free);
        expect(decide(policyOf(`${first}/${32 - free}`), targetOf(candidate)).allowed).toBe(range.check(candidate));
      }),
    );
  });

  it("of wildcards", () => {
    const names = (labels: string[]) =>
      fc.array(fc.constantFrom(...labels), { minLength: 1, maxLength: 3 }).map((parts) => `${parts.join(".")}.test`);
    check(
      fc.property(names(["a", "ab", "*", "a*", "*b", "*a*"]), names(["a", "b", "ab", "ba"]), (pattern, host) => {
        const body = pattern.replace(/^\*\./, "");
        const source = body.replaceAll(".", "\\.").replaceAll("*", "[^.]*");
        const expected = new RegExp(`${body === pattern ? "^" : "(^|\\.)"}${source}$`).test(host);
        expect(decide(policyOf(pattern), targetOf(host)).allowed).toBe(expected);
      }),
    );
  });

  it("of paths: one with %2f is allowed only if it is under every reading of each %2f", () => {
    const policy = policyOf("", {
      requestRules: ["GET api.test/a/*/**", "GET api.test/b/*", "GET api.test/**/b/a/**"],
    });
    const allows = (path: string) => decideRequest(policy, targetOf("api.test"), "GET", path).allowed;
    const steps = fc.tuple(
      fc.constantFrom("/", "/", "%2f", "%2F"),
      fc.constantFrom("a", "a", "b", "..", ""),
      fc.boolean(),
    );
    check(
      fc.property(fc.array(steps, { minLength: 1, maxLength: 6 }), (parts) => {
        if (!allows(parts.map(([slash, name]) => slash + name).join(""))) return;
        const reading = parts.map(([slash, name, isDecoded]) => (slash === "/" || isDecoded ? "/" : "-") + name);
        expect(allows(posix.normalize(reading.join("")))).toBe(true);
      }),
    );
  });

  it("of paths: no allowed one leaves its folder, even on a server that decodes twice", () => {
    const policy = policyOf("", { requestRules: ["GET api.test/in/**"] });
    const tails = madeOf(["/", "/", ".", "..", "a", "%2e", "%2f", "%25", "2e", "%5c", "\\", ";", "%20"], 6);
    check(
      fc.property(tails, (tail) => {
        if (!decideRequest(policy, targetOf("api.test"), "GET", `/in/${tail}`).allowed) return;
        const lenient = unescape(unescape(`/in/${tail}`))
          .replace(/\\/g, "/")
          .replace(/;[^/]*| /g, "");
        expect(posix.normalize(lenient)).toMatch(/^\/in\//);
      }),
    );
  });
});
