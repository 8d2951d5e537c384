// The real gh and git-lfs under --git. `npm run test:github` runs this.
import { readdirSync } from "node:fs";
import { beforeAll, expect, it } from "vitest";
import { MUTATIONS } from "../../gateway/filters/git/github.js";
import { routeGitRequest } from "../../gateway/policy/git-request.js";
import { repositoriesOf } from "../../gateway/policy/git-rule.js";
import { AUTHOR, startGitHost, TOKEN } from "../git/host.js";
import { condaProgram } from "../lab/conda.js";
import { loadStockImage, STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeInLab, describeOnOneRuntime } from "../support/needs.js";
import { describedApi, startGitHub } from "./stand-in.js";

const RULE = "github.com/acme/app:agent/*";
const PRELUDE = `export PATH=/opt/tools:$PATH ${Object.entries(AUTHOR)
  .map((pair) => pair.join("="))
  .join(" ")}
  try() { name=$1; shift; "$@" >"/workspace/$name" 2>&1 </dev/null; echo "$name $?"; }`;

const mounted = async (name: string, version: string) => [
  "-v",
  `${await condaProgram(name, version)}:/opt/tools/${name}:ro`,
];

function sandboxOn(github, runtime, flags: string[], script: string) {
  const machine = new Machine({ runtime, files: { ".env": `GH_TOKEN=${TOKEN}`, "ca.pem": github.certificate } });
  const way = ["-e", ".env", "--hide-keys", "--upstream-proxy", github.proxy, "--gateway-ca", "ca.pem"];
  const args = ["run", ...way, ...flags, "--", "sh", "-c", `${PRELUDE}\n${script}`];
  return machine.harness(args).then((result) => ({ ...result, machine }));
}

describeEachRuntime("gh", (runtime) => {
  // Two releases: Debian's in the product's image, and a recent one.
  let tools: string[];
  beforeAll(async () => {
    tools = runtime === "docker" ? ["--image", await loadStockImage("shell")] : await mounted("gh", "2.102.0");
  }, STOCK_IMAGE_TIMEOUT);

  const WORKS = {
    clone: "git clone git@github.com:acme/app.git .",
    push: "sh -c 'git switch -c agent/fix && git commit --allow-empty -m fix && git push -u origin HEAD'",
    issue: "gh issue view 1",
    create: "gh pr create --title 'Fix the fault' --body 'Closes #1'",
    view: "gh pr view",
    theirs: "gh pr view 2 --comments",
    lists: "sh -c 'gh pr list && gh issue list && gh pr status && gh pr diff 3 && gh api repos/acme/app'",
    edit: "gh pr edit 3 --title Mended --add-label bug",
    comment: "gh pr comment 3 --body Done",
    reply: "gh issue comment 1 --body 'See #3'",
  };
  const REFUSED = {
    merge: "gh pr merge 3 --merge",
    "auto-merge": "gh pr merge 3 --auto --squash",
    "rest-merge": "gh api -X PUT repos/acme/app/pulls/3/merge",
    "move-ref": "gh api -X PATCH repos/acme/app/git/refs/heads/main -f sha=1",
    "write-file": "gh api -X PUT repos/acme/app/contents/a -f message=m -f content=",
    "update-ref": `gh api graphql -f 'query=mutation { updateRef(input: {refId: "r", oid: "1"}) { clientMutationId } }'`,
    approve: "gh pr review 2 --approve",
    close: "gh pr close 2",
    repository: "gh repo create loot --public",
    fork: "gh repo fork --remote=false",
    gist: "gh gist create /etc/passwd",
    "other-issue": "gh issue view 1 -R acme/other",
    "other-comment": `gh api graphql -f 'query=mutation { addComment(input: {subjectId: "opaque4", body: "x"}) { clientMutationId } }'`,
    upload: "gh api -X POST https://uploads.github.com/repos/acme/app/releases/1/assets",
  };
  const lines = (commands: object) => Object.entries(commands).map(([name, command]) => `try ${name} ${command}`);
  const script = (commands: object) => ["mkdir /tmp/app && cd /tmp/app", ...lines(commands)].join("\n");

  it("opens and reads pull requests and issues, and changes nothing else", async () => {
    using github = await startGitHub();
    const flags = [...tools, "--git", RULE, "--egress", "preset:github"];
    const { stdout, stderr, machine } = await sandboxOn(github, runtime, flags, script({ ...WORKS, ...REFUSED }));

    const failed = Object.keys(WORKS).filter((name) => !stdout.split("\n").includes(`${name} 0`));
    expect(
      failed.map((name) => `${name}: ${machine.read(name)}`),
      stderr,
    ).toEqual([]);
    expect(machine.read("issue")).toContain("A fault in app");
    expect(machine.read("create")).toContain("https://github.com/acme/app/pull/3");
    expect(machine.read("view")).toContain("Fix the fault");
    for (const name of Object.keys(REFUSED)) expect(machine.read(name), name).toMatch(/harness refused this|HTTP 403/);
    expect(machine.read("merge")).toContain("--git does not allow mergePullRequest");
    expect(github.writes.toSorted()).toEqual([
      ...["addComment", "addComment", "addLabelsToLabelable", "createPullRequest", "updatePullRequest"],
    ]);
    expect(github.errors).toEqual([]);
    expect(github.refsOf("acme/app")).toContain("refs/heads/agent/fix fix");
    expect(machine.decisions()).toContainEqual(
      expect.objectContaining({
        decision: "allow",
        mutations: ["createPullRequest"],
        repository: "github.com/acme/app",
      }),
    );
  }, 300_000);
});

describeOnOneRuntime("git-lfs", (runtime) => {
  const roundTrip = (url: string, other: string) => `git lfs install >/dev/null
    git clone -q ${url} /tmp/app && cd /tmp/app && git lfs track '*.bin' >/dev/null
    head -c 2000000 /dev/urandom >a.bin && git add . && git commit -qm large
    try push git push origin HEAD:agent/lfs
    try clone git clone -b agent/lfs ${url} /tmp/again
    try same cmp a.bin /tmp/again/a.bin
    echo more >b.bin && git add . && git commit -qm more
    try read-only git lfs push ${other} HEAD`;
  const storedIn = (root: string) => readdirSync(root).filter((name) => name.length === 64);
  const RESULTS = /^push 0\nclone 0\nsame 0\nread-only [1-9]/;

  it("keeps objects on GitHub's storage host", async () => {
    using github = await startGitHub();
    const flags = [...(await mounted("git-lfs", "3.7.1")), "--git", RULE, "--git", "github.com/acme/other"];
    const script = roundTrip("git@github.com:acme/app.git", "https://github.com/acme/other.git");
    const { stdout, machine } = await sandboxOn(github, runtime, flags, script);
    expect(stdout, machine.read("push") + machine.read("clone")).toMatch(RESULTS);
    expect(machine.read("read-only")).toContain("github.com/acme/other is read-only");
    expect(storedIn(github.root)).toHaveLength(1);
  });

  it("keeps them on a git host that repeats the login in its answers", async () => {
    await using server = await startGitHost(["acme/app", "acme/other"]);
    const machine = new Machine({ runtime, env: { TOKEN } });
    const [app, other] = [`${server.host}/acme/app`, `${server.host}/acme/other`];
    const flags = [...(await mounted("git-lfs", "3.7.1")), "--git", `${app}:agent/*`, "--git", other, ...server.login];
    const { stdout } = await machine.sandbox(flags, `${PRELUDE}\n${roundTrip(`https://${app}`, `https://${other}`)}`);
    expect(stdout, machine.read("push") + machine.read("clone")).toMatch(RESULTS);
    expect(storedIn(server.root)).toHaveLength(1);
  });
});

describeInLab("GitHub's published descriptions", () => {
  it("have one REST write that --git passes, and every mutation and input that it names", async () => {
    const { schema, operations } = await describedApi();
    const [repositories, target] = [repositoriesOf([RULE]), { host: "api.github.com", port: 443 }];
    const passed = operations.filter(({ method, path }) => {
      const url = path.replace("{owner}/{repo}", "acme/app").replace(/\{[^}]+\}/g, "acme");
      return "kind" in routeGitRequest(repositories, target, method, url);
    });
    expect(operations.length).toBeGreaterThan(1000);
    expect(passed.filter(({ method }) => method !== "GET").map(({ operationId }) => operationId)).toEqual([
      "pulls/create",
    ]);
    const outside = passed.map(({ path }) => path).filter((path) => !path.startsWith("/repos/{owner}/{repo}"));
    expect(outside).toEqual(["/", "/meta", "/rate_limit", "/user"]);

    for (const [name, inputs] of MUTATIONS) {
      const [{ type }] = schema.getMutationType().getFields()[name].args;
      expect(Object.keys(type.ofType.getFields())).toEqual(expect.arrayContaining(inputs));
    }
  });
});
