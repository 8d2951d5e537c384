import fc from "fast-check";
import { expect, it } from "vitest";
import { decide, decideAddress, decideName, decideRequest, mayAsk, parseRule } from "../../gateway/policy/index.js";
import { entriesBeyond } from "../../src/plan/policy/ceiling.js";
import { policyOf, targetOf } from "../gateway/policy/policy-of.js";

const NAMES = ["a.test", "x.a.test", "y.x.a.test", "api-1.b.test", "b.test", "host.docker.internal", "localhost"];
const ADDRESSES = ["198.51.100.10", "198.51.100.11", "10.1.2.3", "127.0.0.1", "169.254.169.254"];
const PATTERNS = [...NAMES, ...ADDRESSES, ".a.test", ".x.a.test", "api-*.b.test", "10.0.0.0/8", "198.51.100.0/24"];
const oneOf = (values) => fc.constantFrom(...values);
const entry = fc.tuple(oneOf(PATTERNS), oneOf(["", "", "", ":22"])).map((parts) => parseRule(parts.join("")).text);
const denial = fc.tuple(oneOf(PATTERNS), oneOf(["", ":22"])).map((parts) => `!${parts.join("")}`);
const [allows, denials] = [fc.array(entry, { maxLength: 10, size: "max" }), fc.array(denial, { maxLength: 2 })];

const situation = fc.record({
  ceiling: fc.record({ allow: fc.option(allows, { nil: undefined }), deny: denials }),
  rules: fc.tuple(allows, denials).map((lists) => lists.flat()),
  mode: oneOf(["enforce", "enforce", "learn", "ask", "open"]),
  requestRules: fc.subarray(["GET a.test/**", "POST b.test/x"]),
  granted: fc.subarray(["x.a.test"]),
});

/** As the gate decides, with a person who says yes to everything. */
function reaches(policy, target, address) {
  const verdict = decide(policy, target);
  return (verdict.allowed || mayAsk(policy, verdict)) && decideAddress(policy, target, address).allowed;
}

const attempt = fc
  .tuple(oneOf([...NAMES, ...ADDRESSES]), oneOf(["", "", ":22"]), oneOf(ADDRESSES))
  .map(([host, port, resolved]) => {
    const target = targetOf(host + port);
    return { target, address: target.isAddress ? host : resolved };
  });

it("a run reaches exactly what both the policy and its own list let through, in every mode", () => {
  const outcomes = new Set();
  const attempts = fc.array(attempt, { minLength: 12, maxLength: 12 });
  const property = fc.property(situation, attempts, ({ ceiling, rules, ...rest }, tried) => {
    const [own, both] = [policyOf(rules.join(" "), rest), policyOf(rules.join(" "), { ...rest, ceiling })];
    const company = policyOf([...(ceiling.allow ?? []), ...ceiling.deny].join(" "));
    const permits = ({ allowed, reason }) => (ceiling.allow ? allowed : reason !== "denied-by-rule");
    return tried.every(({ target, address }) => {
      const [byOwn, byCompany] = [reaches(own, target, address), permits(decideAddress(company, target, address))];
      outcomes.add(`${byOwn} ${byCompany}`);
      const verdict = decide(both, target);
      return [
        reaches(both, target, address) === (byOwn && byCompany),
        // Nobody is asked about a host that the policy refuses, and no request rule opens it.
        permits(decide(company, target)) || !(mayAsk(both, verdict) || decideRequest(both, target, "GET", "/").allowed),
        // A host that can be reached also resolves, and its entry is not reported as beyond the policy.
        !verdict.allowed || target.isAddress || decideName(both, target.host).allowed,
        verdict.reason !== "listed" || entriesBeyond(ceiling, [verdict.rule]).length === 0,
      ].every(Boolean);
    });
  });
  fc.assert(property, { seed: 20_443, numRuns: Number(process.env.FUZZ_RUNS ?? 200) });
  expect(outcomes.size).toBe(4);
});

it("names the policy's entry, answers no lookup, and opens no private address by a run's exact name", () => {
  const ceiling = { allow: [".a.test"], deny: ["!x.a.test"] };
  const policy = policyOf("x.a.test y.a.test b.test", { ceiling, mode: "ask" });
  expect(decide(policy, targetOf("x.a.test"))).toEqual({
    allowed: false,
    reason: "denied-by-policy",
    rule: "!x.a.test",
  });
  expect(decideName(policy, "b.test")).toEqual({ allowed: false, reason: "denied-by-policy" });
  expect(decideAddress(policy, targetOf("y.a.test"), "10.0.0.1").reason).toBe("denied-by-policy");
  const entries = ["y.a.test", ".y.a.test", "!b.test", "b.test", ".b.test", "a.test:22", "x.a.test", "10.0.0.1"];
  expect(entriesBeyond(ceiling, entries)).toEqual(entries.slice(3));
});
