// Rules, routes, and what the user and the agent are told of them.
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { routeGitRequest } from "../../gateway/policy/git-request.js";
import { parseGitRule, repositoriesOf } from "../../gateway/policy/git-rule.js";
import { EntryError, parseTarget } from "../../gateway/policy/index.js";
import { checkEgress } from "../../src/egress/check.js";
import { gatherFacts } from "../../src/plan/facts.js";
import { plan } from "../../src/plan/plan.js";
import { scratchFolder } from "../support/scratch.js";

const SEEDED = { seed: 15, numRuns: Number(process.env.FUZZ_RUNS ?? 1000) };
const RULES = ["github.com/acme/app:agent/*", "github.com/acme/docs", "git.test:8443/Group/sub/app:fix-*"];
const joined = (...parts: string[]) =>
  fc.array(fc.constantFrom(...parts), { maxLength: 9 }).map((each) => each.join(""));

describe("a rule of --git", () => {
  it.each([
    [" https://GitHub.com/Acme/App.git/ ", "github.com/acme/app"],
    ["github.com:443/acme/app.git:Agent/**", "github.com/acme/app:Agent/**"],
    ["git.test:8443/Group/sub/App:main", "git.test:8443/Group/sub/App:main"],
    ["https://forge/a/b", "forge:443/a/b"],
    ["http://git.test/~me/app", "git.test:80/~me/app"],
    ["[2001:db8::1]:3000/a/b:*", "[2001:db8::1]:3000/a/b:*"],
  ])("reads %s as %s", (written, text) => expect(parseGitRule(written).text).toBe(text));

  it.each([
    ...["", "github.com", "acme/app", "github.com/acme", "github.com/acme/app/tree/main", "github.com/acme/*"],
    ...["*.test/a/b", "!git.test/a/b", "git.test/a/../b", "git@github.com:acme/app", "ssh://git.test/a/b"],
    ...["", "refs/tags/v1", "a,b", "{a,b}", "a b", "a**", "a/", "a?", "!main"].map((glob) => `git.test/a/b:${glob}`),
  ])("refuses %j", (written) => expect(() => parseGitRule(written)).toThrow(EntryError));

  it("is refused with a fix, or is read again as itself", () => {
    const tails = joined("/", "a", "B", ".git", ".", ":", "*", "**", "%20", "é", " ", "\n", "@", "443");
    const hosts = fc.constantFrom("github.com/a/", "git.test/", "git.test", "host.docker.internal:1/", "");
    const property = fc.property(hosts, tails, (host, tail) => {
      let rule: ReturnType<typeof parseGitRule>;
      try {
        rule = parseGitRule(host + tail);
      } catch (error) {
        return void expect(error).toBeInstanceOf(EntryError);
      }
      expect(parseGitRule(rule.text)).toEqual(rule);
    });
    fc.assert(property, SEEDED);
  });

  it.each([
    ["agent/*", ["agent/x", "agent/(a)+{b}"], ["agent", "agent/", "agent/a/b", "Agent/x", "agent/..", "x/agent/x"]],
    ["agent/**", ["agent/x", "agent/a/b"], ["agent", "agent/../main", "agent//x", "agents/x"]],
    ["fix-(1)", ["fix-(1)"], ["fix-1"]],
  ])("matches branches with %s", (glob, yes, no) => {
    const [{ mayPush }] = repositoriesOf([`git.test/a/b:${glob}`]);
    expect([...yes, ...no].filter(mayPush)).toEqual(yes);
  });
});

describe("a request under --git", () => {
  const repositories = repositoriesOf(RULES);
  const route = (method: string, host: string, path: string) =>
    routeGitRequest(repositories, parseTarget(host, 443), method, path);

  it.each([
    ["GET github.com /ACME/App/info/refs?service=git-upload-pack", "read"],
    ["POST git.test:8443 /Group/sub/app.git/git-receive-pack", "push"],
    ["POST git.test:8443 /group/sub/app.git/git-receive-pack", "repository-not-listed"],
    ["POST github.com /acme/app.wiki.git/git-receive-pack", "repository-not-listed"],
    ["POST github.com /acme/docs/git-receive-pack", "ref-not-listed"],
    ["GET github.com /acme/docs/info/refs?service=git-upload-pack&service=git-receive-pack", "operation-not-allowed"],
    ["POST github.com /acme/app/git-upload-pack?service=git-receive-pack", "operation-not-allowed"],
    ["POST github.com /acme/app.git/info/lfs/locks", "operation-not-allowed"],
    ["POST gist.github.com /1.git/git-receive-pack", "operation-not-allowed"],
    ["PUT github-cloud.s3.amazonaws.com /object", "operation-not-allowed"],
    ["GET api.github.com /repos/acme/docs/branches/a%2Fb?x=1", "read"],
    ["GET api.github.com /repos/acme/app/..%2Fother", "ambiguous-path"],
    ["GET api.github.com /repos/acme/app2", "repository-not-listed"],
    ["GET api.github.com /graphql?query=x", "repository-not-listed"],
    ["POST api.github.com /repos/acme/app/pulls?head=main", "operation-not-allowed"],
  ])("%s is %s", (request, expected) => {
    const result = route(...request.split(" "));
    expect(result.reason ?? result.kind).toBe(expected);
  });

  it("never passes for a path that a server could read as another repository's", () => {
    const parts = ["/", "..", "%2e", "%2f", "%252f", "\\", ";", "?", "2", ".git", "/other", "/git-upload-pack"];
    const property = fc.property(joined(...parts), (tail) => {
      for (const [method, host, start] of [
        ["POST", "github.com", "/acme/app"],
        ["GET", "api.github.com", "/repos/acme/app"],
      ]) {
        if (route(method, host, start + tail).reason) continue;
        const decoded = decodeURIComponent(decodeURIComponent(start + tail.replace(/\?.*/, "")));
        expect(new URL(decoded, "https://any").pathname).toMatch(new RegExp(`^${start}(\\.git)?(/|$)`));
      }
    });
    fc.assert(property, SEEDED);
  });
});

describe("explaining --git", () => {
  const context = { cwd: "/", env: {}, variables: {} };
  const check = (egress: string[], git: string[], targets: string[] = []) =>
    checkEgress({ egress, allowRequest: [], git, targets }, context);

  it("checks repositories, branches and requests, whatever else allows their host", async () => {
    const expected = {
      "github.com": "listed",
      "https://github.com/acme/docs.git": "listed",
      "github.com/acme/app:agent/x": "listed",
      "github.com/acme/app:main": "ref-not-listed",
      "github.com/acme/docs:agent/x": "ref-not-listed",
      "github.com/acme/other": "repository-not-listed",
      "api.github.com/repos/acme/app/issues": "listed",
      "PUT https://api.github.com/repos/acme/app/pulls/1/merge": "operation-not-allowed",
      "gist.github.com": "operation-not-allowed",
      "git.test:8443/Group/sub/app:fix-1": "denied-by-rule",
    };
    const { targets, findings } = await check([".github.com,github.com:22,!git.test"], RULES, Object.keys(expected));
    expect(targets.map(({ reason }) => reason)).toEqual(Object.values(expected));
    expect((await check([], RULES, ["gist.github.com"])).targets).toMatchObject([
      { decision: "deny", entry: undefined },
    ]);
    expect(findings.map(({ message }) => message).join("\n")).toMatch(
      /does not limit github\.com:22.*\ngithub\.com\/acme\/app: fetch, and push to agent\/\*\./,
    );
  });

  it("refuses what no gateway would see, and repeats no password", async () => {
    await expect(check(["none"], RULES)).rejects.toThrow("cannot go with --git");
    await expect(check(["host.docker.internal"], ["host.docker.internal:3000/a/b"])).rejects.toThrow("bypasses");
    await expect(check([], ["https://me:hunter2@git.test/a/b"])).rejects.toThrow(
      /^--git takes no user name or password.$/,
    );
  });

  it.each(["pi", "claude", "codex", "opencode", "hermes"])("tells %s its branches", async (name) => {
    const planned = async (git?: string[]) => {
      const spec = { git, agent: { name, prompt: "go" } };
      const caller = {
        runId: "run",
        cwd: scratchFolder(),
        env: { HOME: scratchFolder() },
        terminal: false,
        stdin: false,
      };
      const runtime = { name: "docker", description: "", bridgesToMachine: false, rootless: false };
      return plan(spec, await gatherFacts(spec, caller), runtime).plan;
    };
    const { main, files, network } = await planned(RULES);
    expect(JSON.stringify([main, files])).toContain("github.com/acme/app: fetch, and push to agent/*");
    expect(network.kind).toBe("gateway");
    expect(JSON.stringify(await planned())).not.toMatch(/instructions|system.prompt/i);
  });
});
