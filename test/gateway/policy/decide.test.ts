import { describe, expect, it } from "vitest";
import { decide, decideAddress, decideName, explainRefusal } from "../../../gateway/policy/index.js";
import { policyOf, targetOf } from "./policy-of.js";

const MODES = ["enforce", "learn", "ask", "open"] as const;

describe("a list", () => {
  it.each([
    ["", "example.com", "not-listed"],
    ["example.com", "example.com", "listed"],
    ["example.com", "www.example.com", "not-listed"],
    ["example.com", "example.com:80", "port-not-listed"],
    [".example.com", "example.com", "listed"],
    [".example.com", "a.b.example.com", "listed"],
    [".example.com", "badexample.com", "not-listed"],
    [".example.com", "example.com.evil.test", "not-listed"],
    ["api-*.example.com", "api-eu.example.com", "listed"],
    ["api-*.example.com", "api-x.evil.example.com", "not-listed"],
    ["api-*.example.com", "x.api-eu.example.com", "not-listed"],
    ["s3.*.amazonaws.com", "s3.eu-west-1.amazonaws.com", "listed"],
    ["s3.*.amazonaws.com", "s3.amazonaws.com", "not-listed"],
    ["*.s3.*.amazonaws.com", "a.b.s3.eu.amazonaws.com", "listed"],
    [".example.com !up.example.com", "up.example.com", "denied-by-rule"],
    ["up.example.com:22 !.example.com", "up.example.com:22", "denied-by-rule"],
    ["example.com !example.com:22", "example.com", "listed"],
    ["10.1.0.0/16", "10.1.255.255", "listed"],
    ["10.1.0.0/16", "10.2.0.0", "not-listed"],
    ["10.1.0.0/16", "10.1.0.1:22", "port-not-listed"],
    ["10.1.0.0/16", "[2002:a01:1::1]", "not-listed"],
    ["10.1.0.0/16 !10.1.2.0/24", "[::ffff:10.1.2.3]", "denied-by-rule"],
    ["::/0 !198.51.100.9", "[64:ff9b::198.51.100.9]", "denied-by-rule"],
    ["::/0", "198.51.100.9", "not-listed"],
    ["127.0.0.0/8", "127.0.0.2", "listed"],
    ["127.0.0.1", "127.0.0.1:22", "port-not-listed"],
    ["169.254.169.254:80", "169.254.169.254:80", "listed"],
    ["192.168.0.0/16", "192.168.1.6", "listed"],
    ["192.168.1.4/31", "192.168.1.5", "reserved-address"],
    ["192.168.1.5", "192.168.1.5", "listed"],
    ["192.0.2.8/29", "192.0.2.9", "listed"],
    ["64:ff9b::/96", "[64:ff9b::127.0.0.1]", "reserved-address"],
    ["host.docker.internal:1234", "host.docker.internal:1234", "listed"],
    ["host.docker.internal:1234", "host.docker.internal:22", "port-not-listed"],
    ["host.docker.internal", "host.docker.internal:22", "listed"],
    ["host.docker.internal:22 !.internal", "host.docker.internal:22", "denied-by-rule"],
  ])("of [%s] finds %s %s", (rules, target, reason) => {
    expect(decide(policyOf(rules), targetOf(target))).toMatchObject({ allowed: reason === "listed", reason });
  });

  it("credits the most specific entry, among 100,000", () => {
    const many = Array.from({ length: 100_000 }, (_, n) => `${n % 2 ? "." : ""}h${n}.example.com`).join(" ");
    const policy = policyOf(`.example.com ${many}`);
    const ruleFor = (host: string) => decide(policy, targetOf(`${host}.example.com`)).rule;
    expect(["h99998", "a.h99999", "a.h99998"].map(ruleFor)).toEqual([
      "h99998.example.com",
      ".h99999.example.com",
      ".example.com",
    ]);
  });
});

describe("a reserved address", () => {
  const spellings = (v4: string) => {
    const hex = Buffer.from(v4.split(".").map(Number)).toString("hex");
    const prefixes = ["", "::ffff:", "::", "::ffff:0:", "64:ff9b::", "64:ff9b:1::"];
    return [...prefixes.map((prefix) => prefix + v4), `2002:${hex.slice(0, 4)}:${hex.slice(4)}::1`];
  };
  const reserved = [
    ...["127.0.0.1", "0.0.0.0", "169.254.169.254", "224.0.0.1", "255.255.255.255"].flatMap(spellings),
    ...["192.0.2.9", "192.168.1.5", "203.0.113.7", "100.100.100.200", "168.63.129.16"].flatMap(spellings),
    ...["::1", "fe80::1", "ff02::1", "fd00:ec2::254", "2001:db8::7", "2001:0:1::1", "192.168.65.254"],
  ];

  it.each(MODES)("is out of reach of names and broad ranges in %s mode, however it is spelled", (mode) => {
    const policy = policyOf("0.0.0.0/0 ::/0 192.168.0.0/16 fc00::/7 exact.test .wild.test", { mode });
    for (const address of reserved) {
      const literal = targetOf(address.includes(":") ? `[${address}]` : address);
      expect(decide(policy, literal), address).toEqual({ allowed: false, reason: "reserved-address" });
      for (const name of ["exact.test", "a.wild.test"]) {
        expect(decideAddress(policy, targetOf(name), address).reason, address).toBe("reserved-address");
      }
      expect(decideAddress(policy, targetOf("unlisted.test"), address).allowed, address).toBe(false);
    }
  });
});

describe("a name's address", () => {
  it.each([
    ["a.corp.test", "10.0.0.9", "listed"],
    ["a.corp.test .corp.test", "fd12::1", "listed"],
    [".corp.test", "10.0.0.9", "private-address"],
    [".corp.test", "100.64.0.9", "private-address"],
    [".corp.test", "fd12::1", "private-address"],
    [".corp.test", "64:ff9b::10.0.0.9", "private-address"],
    [".corp.test a.corp.test:22", "10.0.0.9", "private-address"],
    [".corp.test 10.0.0.0/8", "10.0.0.9", "listed"],
    [".corp.test 10.0.0.0/8:22", "10.0.0.9", "private-address"],
    [".corp.test", "198.18.0.9", "listed"],
    [".corp.test", "198.51.100.9", "listed"],
    [".corp.test", "64:ff9b::198.51.100.9", "listed"],
    ["a.corp.test 127.0.0.1", "127.0.0.1", "listed"],
    ["a.corp.test 127.0.0.1:22", "127.0.0.1", "reserved-address"],
    ["a.corp.test !10.0.0.0/8", "10.0.0.9", "denied-by-rule"],
    ["a.corp.test !198.51.100.9:443", "2002:c633:6409::1", "denied-by-rule"],
    ["a.corp.test !198.51.100.9:22", "198.51.100.9", "listed"],
    ["a.corp.test", "fe80::1%eth0", "malformed"],
    ["198.51.100.9", "198.51.100.9", "not-listed"],
  ])("under [%s], %s is %s", (rules, address, reason) => {
    const verdict = decideAddress(policyOf(rules), targetOf("a.corp.test"), address);
    expect(verdict).toMatchObject({ allowed: reason === "listed", reason });
  });

  it("may be loopback for a listed localhost, and nothing else reserved", () => {
    const reasonAt = (address: string) => decideAddress(policyOf("localhost"), targetOf("localhost"), address).reason;
    expect(["127.0.0.1", "::1", "169.254.169.254"].map(reasonAt)).toEqual(["listed", "listed", "reserved-address"]);
  });
});

describe("a mode", () => {
  it.each([
    ["learn", "learned", "learned"],
    ["open", "open", "open"],
    ["ask", "not-listed", "approved"],
  ] as const)("%s opens public hosts only, and keeps ! entries", (mode, byName, byAddress) => {
    const policy = policyOf("!bad.test !198.51.100.66", { mode });
    const target = targetOf("new.test:8080");
    expect(decide(policy, target)).toEqual({ allowed: mode !== "ask", reason: byName });
    expect(decideAddress(policy, target, "198.51.100.9")).toEqual({ allowed: true, reason: byAddress });
    expect(decideAddress(policy, target, "10.0.0.9").reason).toBe("private-address");
    expect(decideAddress(policy, target, "198.51.100.66").reason).toBe("denied-by-rule");
    expect(decide(policy, targetOf("10.0.0.9")).reason).toBe("private-address");
    expect(decide(policy, targetOf("bad.test")).reason).toBe("denied-by-rule");
  });

  it.each(MODES)("%s never opens the machine by name, and nor does a wildcard", (mode) => {
    const policy = policyOf(".internal .docker.internal h*.docker.internal .localhost", { mode });
    const refusal = { allowed: false, reason: mode === "enforce" ? "not-listed" : "reserved-address" };
    for (const host of ["host.docker.internal", "gateway.docker.internal", "host.containers.internal", "a.localhost"]) {
      expect(decide(policy, targetOf(host)), host).toEqual(refusal);
      expect(decideName(policy, host), host).toEqual(refusal);
    }
  });
});

describe("a look-up", () => {
  it.each([
    ["db.test:5432", "listed"],
    ["db.test:5432 !db.test:22", "listed"],
    ["db.test:5432 !db.test:5432", "denied-by-rule"],
    ["db.test !.test", "denied-by-rule"],
    ["other.test", "not-listed"],
  ])("under [%s] is %s", (rules, reason) => {
    expect(decideName(policyOf(rules), "db.test")).toMatchObject({ allowed: reason === "listed", reason });
  });
});

describe("a refusal", () => {
  it.each([
    [{ host: "a.test", port: 22, reason: "port-not-listed" }, "a.test:22"],
    [{ host: "a.test", reason: "not-listed" }, "a.test"],
    [{ host: "a.test", port: 443, reason: "private-address", address: "10.0.0.9" }, "a.test"],
    [{ host: "host.docker.internal", reason: "not-listed" }, "host.docker.internal:443"],
    [{ host: "localhost", port: 8080, reason: "not-listed" }, undefined],
    [{ host: "169.254.169.254", port: 80, reason: "reserved-address" }, undefined],
    [{ host: "a.test", port: 443, reason: "denied-by-rule", rule: "!a.test" }, undefined],
    [{ host: "a.test,*.evil.test", reason: "not-listed" }, undefined],
  ] as const)("%j suggests %s", (refusal, entry) => {
    expect(explainRefusal(refusal).entry).toBe(entry);
  });
});

it.each(MODES)("refuses an unlisted port of the machine alike with a budget and without, in %s mode", (mode) => {
  const [plain, metered] = [[], ["host.docker.internal:1234"]].map((filtered) =>
    decide(policyOf(".docker.internal", { mode, filtered }), targetOf("host.docker.internal:5432")),
  );
  expect(plain.allowed).toBe(false);
  expect(metered).toEqual(plain);
});
