import { describe, expect, it } from "vitest";
import { decide, decideRequest, EntryError, hasRequestRules, parseRequestRule } from "../../../gateway/policy/index.js";
import { policyOf, targetOf } from "./policy-of.js";

describe("a request rule", () => {
  it.each([
    [" head, get  API.test./Repos/** ", "GET,HEAD api.test/Repos/**"],
    ["GET https://api.test/", "GET api.test/"],
    ["POST,* http://api.test/%7euser/é", "* api.test:80/~user/%C3%A9"],
    ["GET *.api.test:8443/a/*.json", "GET .api.test:8443/a/*.json"],
    ["GET [2001:db8::1]/a", "GET [2001:db8::1]/a"],
  ])("%j is %s", (written, text) => {
    expect(parseRequestRule(written).text).toBe(text);
  });

  it.each([
    ...["", "api.test/**", "GET api.test", "GET https://api.test", "GTE api.test/", "GET a.test/ b.test/", ", a.test/"],
    ...["GET !api.test/", "GET */a", "GET host.docker.internal/a", "GET api.test/a?b=1", "GET api.test/a/../b"],
    ...["GET api.test/a**", "GET api.test/*a*b*", "GET api.test/**/a/**/b/**", "GET api.test/{a,b}"],
    "GET 10.0.0.0/8/**",
  ])("%j is refused", (written) => {
    expect(() => parseRequestRule(written)).toThrow(EntryError);
  });
});

describe("a request", () => {
  const requestRules = [
    "GET,HEAD api.test/repos/acme/**",
    "POST api.test/repos/*/issues",
    "* api.test/any/*.json",
    "GET api.test/odd/[ab]",
    "DELETE other.test/**",
  ];
  const policy = policyOf("api.test .test", { requestRules, mode: "learn" });
  const reasonFor = (method: string, path: string) => decideRequest(policy, targetOf("api.test"), method, path).reason;

  it.each([
    ["GET", "/repos/acme/a/b?q=/../x", "listed"],
    ["HEAD", "/repos/acme/", "listed"],
    ["GET", "/repos/acme/.github/.x/..y", "listed"],
    ["GET", "/repos/%61cme/a%20b", "listed"],
    ["GET", "/repos/acme/@team%2fpkg/-/a%2Fb", "listed"],
    ["GET", "/repos/acme%2fa/b", "ambiguous-path"],
    ["DELETE", "/repos/acme/a%2fb", "ambiguous-path"],
    ["POST", "/repos/x%2fy/issues", "ambiguous-path"],
    ["GET", "/any/a%2fb.json", "ambiguous-path"],
    ["POST", "/repos/x/issues", "listed"],
    ["PURGE", "/any/.a.json", "listed"],
    ["GET", "/odd/[ab]", "listed"],
    ["GET", "/odd/a", "request-not-listed"],
    ["GET", "/repos/acme", "request-not-listed"],
    ["GET", "/repos/acme-evil/a", "request-not-listed"],
    ["GET", "/repos/ACME/a", "request-not-listed"],
    ["get", "/repos/acme/a", "request-not-listed"],
    ["DELETE", "/repos/acme/a", "request-not-listed"],
    ["POST", "/repos/x/y/issues", "request-not-listed"],
    ["POST", "/repos/x/issues/", "request-not-listed"],
  ])("%s %s is %s", (method, path, reason) => {
    expect(reasonFor(method, path)).toBe(reason);
  });

  it.each([
    ...[
      "../evil",
      "./a",
      "a/..",
      "...",
      "..%20/evil",
      "%2e%2e/evil",
      ".%2E/evil",
      "..%2fevil",
      "a%2f%2fb",
      "a%2f..%2f..",
      "a%2fb;c",
      "a%5Cb",
      "..\\evil",
      "/a",
    ],
    ...["..;/evil", "a;b", "a%3bb", "%252e%252e/evil", "%25%32%65", "%c0%ae%c0%ae/evil", "%ef%bc%8e%ef%bc%8e/evil"],
    ...["a%ef%bc%8fb", "%u002e", "a%00", "a%0d%0a", "a%", "a%3f", "a#b", "a b", "a\tb", "é"],
  ])("for /repos/acme/%s is ambiguous", (tail) => {
    expect(reasonFor("GET", `/repos/acme/${tail}`)).toBe("ambiguous-path");
  });

  it("is refused when its path is too long, or is not a path", () => {
    const long = [`/repos/acme/${"a".repeat(1025)}`, `/repos/acme${"/a".repeat(5000)}`];
    for (const path of [...long, "", "*", "https://api.test/repos/acme/a"]) {
      expect(reasonFor("GET", path)).toBe("ambiguous-path");
    }
  });

  it("is reported with its rule, and without its query", () => {
    expect(decideRequest(policy, targetOf("api.test"), "GET", "/repos/acme/%61?token=secret")).toEqual({
      allowed: true,
      reason: "listed",
      rule: "GET,HEAD api.test/repos/acme/**",
      path: "/repos/acme/a",
    });
    expect(decideRequest(policy, targetOf("api.test"), "GET", "/../a?token=secret").path).toBe("/../a");
  });

  it("may hold %2f in its first segment under a rule on the whole host", () => {
    expect(decideRequest(policy, targetOf("other.test"), "DELETE", "/@team%2fpkg").reason).toBe("listed");
  });

  it("yields to a ! entry", () => {
    const verdict = decideRequest(
      policyOf("!api.test", { requestRules }),
      targetOf("api.test"),
      "GET",
      "/repos/acme/a",
    );
    expect(verdict.reason).toBe("denied-by-rule");
  });

  it.each(["enforce", "learn", "ask", "open"] as const)("cannot move to another port in %s mode", (mode) => {
    const wide = policyOf(".test:80 api.test:22", { requestRules, mode });
    const reasonOn = (port: number) => decide(wide, targetOf(`api.test:${port}`)).reason;
    expect([443, 22, 80, 8443].map(reasonOn)).toEqual(["listed", "listed", "request-not-listed", "request-not-listed"]);
    expect(["api.test", "api.test:22", "www.test"].map((to) => hasRequestRules(wide, targetOf(to)))).toEqual([
      true,
      false,
      false,
    ]);
  });
});
