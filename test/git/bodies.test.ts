// The filter on bodies that no honest client sends. FUZZ_RUNS makes the properties run longer.
import { execFileSync, spawnSync } from "node:child_process";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { buildSchema, graphql } from "graphql";
import { describe, expect, it } from "vitest";
import { Body } from "../../gateway/filters/body.js";
import { pushParser } from "../../gateway/filters/git/push.js";
import { createFilter } from "../../gateway/filters/git.js";
import { HeaderList } from "../../gateway/http/headers.js";
import { parseTarget } from "../../gateway/policy/index.js";
import { readGitRules } from "../../src/egress/git.js";
import { describeUnless, lacksProgram } from "../support/needs.js";
import { createRepositories } from "./host.js";

const RUNS = Number(process.env.FUZZ_RUNS ?? 500);
const SEEDED = { seed: 15, numRuns: RUNS };
const [ZERO, ONE] = ["0".repeat(40), "1".repeat(40)];
const line = (text: string) => `${(Buffer.byteLength(text) + 4).toString(16).padStart(4, "0")}${text}`;

const [APP, DOCS] = [{ nameWithOwner: "Acme/App" }, { nameWithOwner: "acme/docs" }];
const pull = (headRepository: object, headRefName: string) => ({ repository: APP, headRepository, headRefName });
const NODES = {
  app: APP,
  docs: DOCS,
  other: { nameWithOwner: "acme/other" },
  issue: { __typename: "Issue", repository: APP },
  own: pull(APP, "agent/x"),
  theirs: pull(APP, "release"),
  forked: pull({ nameWithOwner: "stranger/app" }, "agent/x"),
};

function newFilter() {
  const fetch = async ({ body }) => {
    const node = NODES[JSON.parse(body).variables.id] ?? null;
    return { status: 200, body: Buffer.from(JSON.stringify({ data: { node } })) };
  };
  const rules = ["github.com/acme/app:agent/*", "github.com/acme/docs", "github.com/me/app:mine"];
  const filter = createFilter(readGitRules(rules, { rules: [], localOnly: false }), { fetch });
  /** The reason of the refusal, or else the bytes that the server would get. */
  return async (method: string, url: string, content: string | Buffer = "", { encoding, answer } = {}) => {
    const [, host, path] = /^([^/]+)(.*)/.exec(url);
    const body = new Body({ count: 0 }, Readable.from([Buffer.from(content)]), encoding);
    const headers = new HeaderList(encoding ? [["content-encoding", encoding]] : []);
    const request = { target: parseTarget(host, 443), method, path, headers, body, note() {} };
    const refusal = await filter.request(request);
    if (refusal) return { reason: refusal.reason };
    const response = {
      status: 200,
      headers: new HeaderList([]),
      body: new Body({ count: 0 }, Readable.from([Buffer.from(answer ?? "{}")])),
    };
    await filter.response(response, request);
    return { sent: await buffer(body.stream()), answered: answer && String(response.body.replacement) };
  };
}
const send = newFilter();

/** Texts with a few pieces inserted, replaced or cut out. */
function mutantsOf(texts: string[], pieces: string[]) {
  const edit = fc.tuple(fc.nat(), fc.nat(6), fc.constantFrom("", ...pieces));
  return fc.tuple(fc.constantFrom(...texts), fc.array(edit, { maxLength: 3 })).map(([text, edits]) =>
    edits.reduce((mutant, [place, length, piece]) => {
      const at = mutant.length - (place % (mutant.length + 1));
      return mutant.slice(0, at) + piece + mutant.slice(at + length);
    }, text),
  );
}

describe("the commands of a push", () => {
  const push = (content: string | Buffer, options?: object) =>
    send("POST", "github.com/acme/app/git-receive-pack", content, options);
  const command = `${ZERO} ${ONE} refs/heads/agent/x`;

  it("are read alike however the bytes arrive, and not before their end", () => {
    const update = fc.record({
      ref: fc.stringMatching(/^refs\/[a-zé]{1,9}\/[a-z\d_-]{1,30}$/),
      from: fc.constantFrom(ZERO, ONE),
      to: fc.constantFrom(ZERO, ONE),
    });
    const property = fc.property(fc.array(update), fc.array(fc.nat()), (updates, cuts) => {
      const lines = updates.map(({ ref, from, to }, at) => line(`${from} ${to} ${ref}${at === 0 ? "\0 quiet" : "\n"}`));
      const bytes = Buffer.from(`${line(`shallow ${ONE}\n`)}${lines.join("")}0000`);
      const parse = pushParser();
      const ends = cuts.map((cut) => cut % bytes.length).sort((one, other) => one - other);
      expect(ends.map((end) => parse(bytes.subarray(0, end))).filter(Boolean)).toEqual([]);
      expect(parse(Buffer.concat([bytes, Buffer.from("PACK")]))).toMatchObject({ updates, length: bytes.length });
    });
    fc.assert(property, SEEDED);
  });

  it.each([
    ["a certificate", `${line("push-cert\0 quiet")}0000`, "operation-not-allowed"],
    ["a delimiter", `${line(command)}0001${line(`${ZERO} ${ONE} refs/heads/main`)}0000`, "unreadable-body"],
    ["a second line in a packet", `${line(`${command}\n${ZERO} ${ONE} refs/heads/main`)}0000`, "unreadable-body"],
    ["late capabilities", `${line(command)}${line(`${command}2\0push-options`)}0000`, "unreadable-body"],
    ["a way up", `${line(`${command}/../../main`)}0000`, "unreadable-body"],
    [
      "a SHA-256 deletion",
      `${line(`${"1".repeat(64)} ${"0".repeat(64)} refs/heads/agent/x`)}0000`,
      "operation-not-allowed",
    ],
    ["commands after none", `0000${line(command)}0000`, "body-too-large"],
    ["no end", line(command), "unreadable-body"],
    ["too many", `${line(command).repeat(3000)}0000`, "body-too-large"],
  ])("are refused with %s", async (_, content, reason) => expect(await push(content)).toEqual({ reason }));

  it("are read inside gzip, as JGit sends them", async () => {
    const [good, bad] = [command, `${ZERO} ${ONE} refs/heads/main`].map((text) => `${line(text)}0000PACK`);
    expect(await push(gzipSync(good), { encoding: "gzip" })).toEqual({ sent: Buffer.from(good) });
    expect(await push(gzipSync(bad), { encoding: "gzip" })).toEqual({ reason: "ref-not-listed" });
  });

  describeUnless(lacksProgram("git"), "once damaged", () => {
    it("are refused, or make the real receive-pack move only allowed branches", async () => {
      const { root, git, refsOf } = createRepositories(["app"]);
      const first = git("app", "rev-parse", "main");
      const next = git("app", "commit-tree", "-m", "next", "-p", first, "main^{tree}");
      const emptyPack = execFileSync("git", ["-C", `${root}/app.git`, "pack-objects", "-q", "--stdout"], { input: "" });
      const commands = [`${ZERO} ${next} refs/heads/agent/new`, `${first} ${next} refs/heads/main`];
      commands.push(`${first} ${ZERO} refs/heads/agent/old`, `${ZERO} ${next} refs/tags/agent/new`);
      const pieces = [
        "\0",
        "\n",
        " ",
        "/",
        "..",
        "0",
        "0000",
        "0001",
        "main",
        "\r",
        "é",
        ...commands,
        ...commands.map(line),
      ];
      const lines = fc.array(mutantsOf([commands[0], ...commands], pieces).map(line), { minLength: 1, maxLength: 2 });
      const whole = mutantsOf([`${line(commands[0])}0000`], pieces);
      const passed = new Set<string>();
      for (const text of fc.sample(
        fc.oneof(
          lines.map((each) => `${each.join("")}0000`),
          whole,
        ),
        SEEDED,
      )) {
        if ((await push(text)).sent) passed.add(text);
      }
      for (const text of passed) {
        const input = Buffer.concat([Buffer.from(text), emptyPack]);
        spawnSync("git", ["receive-pack", "--stateless-rpc", `${root}/app.git`], { input });
      }
      const refs = refsOf("app");
      expect(refs).toEqual(expect.arrayContaining(["refs/heads/agent/new next", "refs/heads/agent/old first"]));
      expect(refs.filter((ref) => !/^refs\/heads\/agent\/[^/]+$/.test(ref))).toEqual(["refs/heads/main first"]);
    });
  });
});

describe("an LFS batch", () => {
  const oid = "a".repeat(64);
  const batch = (repository: string) => `github.com/acme/${repository}.git/info/lfs/objects/batch`;
  const asking = (operation: string, id = oid) => JSON.stringify({ operation, objects: [{ oid: id, size: 1 }] });

  it("uploads only where a push is allowed, and is sent as it was read", async () => {
    expect(await send("POST", batch("docs"), asking("upload"))).toEqual({ reason: "ref-not-listed" });
    expect(await send("POST", batch("app"), asking("upload", "../x"))).toEqual({ reason: "unreadable-body" });
    const twice = asking("download").replace("{", '{"operation":"upload","Operation":"upload",');
    expect(String((await send("POST", batch("docs"), twice)).sent)).not.toContain("upload");
  });

  it("is answered without the login that the server repeats", async () => {
    const logins = {
      "github.com": "Bearer repeated",
      "store.test": "Basic repeated",
      "lfs.github.com": "RemoteAuth own",
    };
    const objects = Object.entries(logins).map(([host, Authorization]) => {
      const actions = { download: { href: `https://${host}/object`, header: { Authorization } } };
      return { actions, _links: actions };
    });
    const { answered } = await send("POST", batch("app"), asking("download"), { answer: JSON.stringify({ objects }) });
    expect(answered.match(/\w+ (repeated|own)/g)).toEqual(["RemoteAuth own"]);
  });

  it("opens the addresses in its answer, for its own operation only", async () => {
    const [own, url] = [newFilter(), "github-cloud.s3.amazonaws.com/object?signature=1"];
    const action = { href: `https://${url}` };
    const answer = JSON.stringify({ objects: [{ oid, actions: { download: action, upload: action } }] });
    const passes = async (method: string, more = "") => "sent" in (await own(method, url + more));
    expect(await passes("GET")).toBe(false);
    await own("POST", batch("docs"), asking("download"), { answer });
    expect([await passes("GET"), await passes("GET", "2"), await passes("PUT")]).toEqual([true, false, false]);
  });
});

describe("a request to GitHub's GraphQL API", () => {
  const ask = (query: string, variables?: unknown) =>
    send("POST", "api.github.com/graphql", JSON.stringify({ query, variables }));
  const change = (name: string, input: string) => `mutation { ${name}(input: {${input}}) { clientMutationId } }`;
  const create = (input: string) => change("createPullRequest", input);

  it.each([
    ['{ repository(owner: "ACME", name: "docs") { id } viewer { login } }', undefined],
    ['{ node(id: "theirs") { id } search(query: "repo:acme/app is:open") { issueCount } }', undefined],
    [create('repositoryId: "app", headRefName: "agent/x"'), undefined],
    [create('repositoryId: "app", headRefName: "me:mine"'), undefined],
    [change("updatePullRequest", 'pullRequestId: "own", title: "x"'), undefined],
    [change("addComment", 'subjectId: "issue"'), undefined],
    ['{ app: repository(owner: "acme", name: "other") { id } }', "repository-not-listed"],
    ['query($n: String = "other") { repository(owner: "acme", name: $n) { id } }', "repository-not-listed"],
    ["{ viewer { gists { totalCount } } }", "repository-not-listed"],
    ['{ search(query: "repo:acme/app org:acme") { issueCount } }', "repository-not-listed"],
    ['{ node(id: "other") { id } }', "repository-not-listed"],
    [create('repositoryId: "other", headRefName: "agent/x"'), "repository-not-listed"],
    [create('repositoryId: "docs", headRefName: "agent/x"'), "ref-not-listed"],
    [create('repositoryId: "app", headRefName: "main"'), "ref-not-listed"],
    [create('repositoryId: "app", headRefName: "stranger:agent/x"'), "ref-not-listed"],
    [create('repositoryId: "app", headRefName: "agent/x", headRepositoryId: "other"'), "operation-not-allowed"],
    [change("updatePullRequest", 'pullRequestId: "own", baseRefName: "x"'), "operation-not-allowed"],
    [change("closePullRequest", 'pullRequestId: "theirs"'), "operation-not-allowed"],
    [change("addComment", 'subjectId: "forked"'), "operation-not-allowed"],
    [change("addComment: mergePullRequest", 'pullRequestId: "own"'), "operation-not-allowed"],
    [change("addComment", 'subjectId: "other", subjectId: "own"'), "unreadable-body"],
    ["mutation { ...F } fragment F on Mutation { deleteRef { id } }", "unreadable-body"],
    ["query A { __typename } mutation B { deleteRef { id } }", "unreadable-body"],
    [`{ rateLimit ${"{ a ".repeat(50)}${"}".repeat(51)}`, "unreadable-body"],
  ])("%s: %s", async (query, reason) => expect((await ask(query)).reason).toBe(reason));

  it("once damaged is refused, or makes a real executor do only what is allowed", async () => {
    const schema = buildSchema(`type Query { repository(owner: String, name: String): R } type R { id: ID }
      input I { subjectId: ID, body: String } type Mutation { addComment(input: I): R, deleteRef(input: I): R }`);
    const done = new Set<string>();
    const rootValue = {
      repository: ({ owner, name }) => void done.add(`read ${owner}/${name}`.toLowerCase()),
      addComment: ({ input }) => void done.add(`comment ${input.subjectId}`),
      deleteRef: () => void done.add("delete"),
    };
    const texts = [
      'query($n: String = "app") { repository(owner: "acme", name: $n) { id } }',
      'mutation($v: ID) { addComment(input: {subjectId: "own", body: """a " b"""}) { id } }',
      'mutation { addComment(input: {subjectId: "own", body: "x"}) { id } #deleteRef { id }\n}',
    ];
    const pieces = [
      '"',
      '"""',
      "\\",
      "#",
      "\n",
      "\r",
      "{",
      "}",
      ":",
      "$v",
      "other",
      " deleteRef{id} ",
      "...",
      "\u2028",
    ];
    for (const query of fc.sample(mutantsOf(texts, pieces), SEEDED)) {
      const { sent } = await ask(query, { v: "other" });
      const request = sent && JSON.parse(String(sent));
      if (request) await graphql({ schema, rootValue, source: request.query, variableValues: request.variables });
    }
    expect([...done].sort()).toEqual(["comment own", "read acme/app"]);
  });

  it("is refused in words, whatever JSON it is", async () => {
    const urls = [
      "api.github.com/graphql",
      "api.github.com/repos/acme/app/pulls",
      "github.com/acme/app/info/lfs/objects/batch",
    ];
    const keys = fc.constantFrom("query", "variables", "head", "operation", "objects", "__proto__");
    const bodies = fc.oneof(fc.json(), fc.dictionary(keys, fc.jsonValue()).map(JSON.stringify));
    const property = fc.asyncProperty(fc.constantFrom(...urls), bodies, async (url, body) => {
      expect((await send("POST", url, body)).reason).toBeDefined();
    });
    await fc.assert(property, SEEDED);
  });
});
