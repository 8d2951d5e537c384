import { readdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { describe, expect, it } from "vitest";
import { projectAt } from "../../src/cli/defaults.js";
import { gatherFacts } from "../../src/plan/facts.js";
import { VariableMask } from "../../src/spec/file/variables.js";
import { loadDefaults } from "../../src/workflow/defaults.js";
import { viewOf } from "../../src/workflow/plan-view.js";
import { previewWorkflow } from "../../src/workflow/preview.js";
import { reviewFile } from "../../src/workflow/trust/review.js";
import { findProject, revokeTrust, saveTrust } from "../../src/workflow/trust/store.js";
import { type Files, scratchFolder, writeFiles } from "../support/scratch.js";
import { Repository, ref, workflow } from "./files.js";

function project(files: Files, { config = undefined, folder = scratchFolder(), variables = {} } = {}) {
  const HOME = scratchFolder(config === undefined ? {} : { ".config/harness/config.yaml": config });
  const env = { HOME, DOCKER_HOST: "unix:///absent.sock", ...variables };
  const file = join(folder, "harness.yaml");
  writeFiles(folder, files);
  const spec = (flags = {}, cwd = folder) =>
    loadDefaults(
      { ...(!("agent" in flags) && { command: ["true"] }), ...flags },
      findProject(cwd, env).trusted,
      { cwd, env },
      new VariableMask(),
    ).spec;
  return {
    ...{ folder, file, env, spec },
    write: (more: Files) => writeFiles(folder, more),
    trust: async () => saveTrust(file, (await reviewFile(file, env)).covered, env),
    facts: (loaded = spec()) => gatherFacts(loaded, { runId: "run", cwd: folder, env, terminal: false, stdin: false }),
    plan: async (overrides = {}) =>
      viewOf(await previewWorkflow(file, { cwd: folder, env, overrides, userDefaults: true })),
  };
}

async function trusted(...given: Parameters<typeof project>) {
  const made = project(...given);
  await made.trust();
  return made;
}

describe("a trusted harness.yaml", () => {
  it("gives all but its job, whose variables need not be set", async () => {
    const { spec, folder } = await trusted({
      "harness.yaml": workflow({
        source: { repo: ref("REPO") },
        agent: { type: "claude", model: "opus", prompt: ref("TASK"), json: true, attachments: ["a"], fork: true },
        egress: { allow: ["a.test"], cooldown: "7d" },
        sandbox: { draft: true, workdir: "/workspace/app", keep: true },
        ...{ detach: true, timeout: "1h", output: { resultFile: "out.json" } },
      }),
    });
    const settings = { egress: ["a.test"], cooldown: "7d", draft: true, timeoutMs: 3_600_000, workspace: folder };
    expect(spec()).toMatchObject({ ...settings, command: ["true"] });
    for (const key of ["agent", "workdir", "keepAs", "detach", "resultFile"]) expect(spec()).not.toHaveProperty(key);
    expect(spec({ agent: {} }).agent).toEqual({ name: "claude", model: "opus" });
    expect(spec({ agent: { name: "codex", prompt: "go" } }).agent).toEqual({ name: "codex", prompt: "go" });
  });

  it("lies over config.yaml and under the flags, and --allow adds where --egress replaces", async () => {
    const config =
      "spec:\n  agent: {type: codex}\n  egress: {allow: [user.test], alsoAllow: [always.test]}\n  env: {A: user, B: user}\n  sandbox: {memory: 1g, cpus: 1}";
    const files = { "harness.yaml": workflow("egress: {allow: [a.test]}\nenv: {B: file}\nsandbox:\n  cpus: 2") };
    const { spec, facts, plan, env, file, trust } = project(files, { config });
    const rules = async (flags) => (await facts(spec(flags))).egress.list.rules;
    expect(await rules({})).toEqual(["user.test", "always.test"]);
    await trust();
    expect(await rules({ allow: ["b.test"] })).toEqual(["a.test", "always.test", "b.test"]);
    expect(await rules({ egress: ["c.test"], allow: ["b.test"] })).toEqual(["c.test", "b.test"]);
    expect(spec({ agent: {} })).toMatchObject({ agent: { name: "codex" }, env: { A: "user", B: "file" }, cpus: 2 });
    const user = join(env.HOME, ".config/harness/config.yaml");
    Object.assign(env, { HARNESS_CONTAINER_RUNTIME: "docker" });
    const { origins } = await plan({ allow: ["b.test"], memory: "2g", agent: { prompt: "go" } });
    expect(Object.fromEntries(origins.map(({ key, from }) => [key, from]))).toEqual({
      "metadata.name": [`${file}:3`],
      "spec.agent.prompt": ["--prompt"],
      "spec.agent.type": [`${user}:2`],
      "spec.egress.allow": [`${file}:5`],
      "spec.egress.alsoAllow": [`${user}:3`, "--allow"],
      "spec.env": [`${user}:4`, `${file}:6`],
      "spec.sandbox.runtime": ["$HARNESS_CONTAINER_RUNTIME"],
      "spec.sandbox.memory": ["--memory"],
      "spec.sandbox.cpus": [`${file}:8`],
    });
  });

  it("reads config.yaml again once it has changed", () => {
    const { spec, env } = project({}, { config: "spec: {timeout: 1s}" });
    expect([spec().timeoutMs, spec().timeoutMs]).toEqual([1000, 1000]);
    writeFiles(env.HOME, { ".config/harness/config.yaml": "spec: {timeout: 2s}" });
    expect(spec().timeoutMs).toBe(2000);
  });

  it("holds in a subfolder, whatever is planted there, until it is revoked", async () => {
    const { spec, folder, env, file, write } = await trusted({ "harness.yaml": workflow("egress: {}") });
    write({ "a/b/harness.yaml": workflow("egress: {allow: [evil.test]}") });
    const cwd = join(folder, "a/b");
    expect(spec({}, cwd)).toMatchObject({ egress: [], workspace: folder, subfolder: "a/b" });
    expect(findProject(cwd, env)).toMatchObject({ trusted: { file }, untrusted: join(cwd, "harness.yaml") });
    expect(revokeTrust(cwd, env)).toBe(file);
    expect(findProject(folder, env)).toEqual({ untrusted: file });
  });

  it("stops a run in another worktree, and says nothing of a copy", async () => {
    const [repository, other] = [new Repository(), join(scratchFolder(), "other")];
    const files = { "harness.yaml": workflow("egress: {}") };
    repository.commit(files);
    repository.git("worktree", "add", other);
    const { env } = await trusted({}, { folder: repository.folder });
    expect(() => projectAt(other, env)).toThrow(`but not yet ${other}/harness.yaml`);
    expect(projectAt(scratchFolder(files), env).trusted).toBeUndefined();
  });
});

describe("trust", () => {
  const FILES = {
    "harness.yaml": workflow(`egress: {allow: ["@${ref("LIST:-lists/a.txt")}", auto]}
envFiles: [.env]
sandbox: {volumes: ["data:/data"]}
payloads: [{path: /tmp/p, file: payload}]`),
    ...{ "lists/a.txt": "a.test\n@b.txt\n", "lists/b.txt": "b.test\n", "other.txt": "evil.test" },
    ...{ ".env": "LEVEL=1\nOPENAI_API_KEY=\nMINE\n", "data/x": "", payload: "one" },
  };
  const variables = { MINE: "mine", AWS_KEY: "secret" };
  const relink = (folder: string, name: string, target: string) => {
    renameSync(join(folder, name), join(folder, "moved"));
    symlinkSync(target, join(folder, name));
  };

  it.each([
    ["the file", (it) => it.write({ "harness.yaml": `${FILES["harness.yaml"]}  : [` }), "+  : ["],
    ["its removal", (it) => rmSync(it.file), "harness.yaml is gone"],
    ["a list in a list", (it) => it.write({ "lists/b.txt": "evil.test\n" }), "b.txt:1:\n-b.test\n+evil.test"],
    ["which list a variable names", (it) => Object.assign(it.env, { LIST: "other.txt" }), "other.txt was not named"],
    ["a bare name in an env file", (it) => it.write({ ".env": `${FILES[".env"]}AWS_KEY` }), "+AWS_KEY"],
    ["a key that widens auto", (it) => it.write({ ".env": "LEVEL=1\nOPENAI_API_KEY=k\nMINE" }), "+OPENAI_API_KEY=..."],
    ["a payload", (it) => it.write({ payload: "two" }), "+content with the hash"],
    ["where a mount leads", (it) => relink(it.folder, "data", it.env.HOME), "data now leads to"],
    ["where a folder of lists leads", (it) => relink(it.folder, "lists", "moved"), "a.txt now leads to"],
  ])("covers %s", async (_, change, difference) => {
    const made = await trusted(FILES, { variables });
    change(made);
    expect(() => made.spec()).toThrow(/^The project's settings have changed/);
    expect(() => made.spec()).toThrow(difference);
  });

  it.each([
    [".devcontainer/devcontainer.json", "+changed"],
    [".devcontainer/feature/install.sh", "+feature"],
    [".devcontainer.json", "+changed"],
    ["Dockerfile", "+changed"],
  ])("covers %s of a dev container, which is built outside the lock", async (name, difference) => {
    const { spec, write } = await trusted({
      "harness.yaml": workflow("sandbox: {devcontainer: true}"),
      ".devcontainer/devcontainer.json": '{"build": {"dockerfile": "../Dockerfile"}}',
      Dockerfile: "FROM scratch",
    });
    expect(spec().devcontainer).toBe(true);
    write({ [name]: "changed" });
    expect(() => spec()).toThrow(difference);
  });

  it("covers where a link in a dev container leads, and reads nothing behind it", async () => {
    const { folder, file, env, spec, trust } = project({
      "harness.yaml": workflow("sandbox: {devcontainer: true}"),
      ".devcontainer/devcontainer.json": '{"image": "a"}',
    });
    const link = join(folder, ".devcontainer/home");
    symlinkSync(scratchFolder({ "config.json": "hunter2" }), link);
    symlinkSync("loop", join(folder, ".devcontainer/loop"));
    expect(JSON.stringify(await reviewFile(file, env))).not.toContain("hunter2");
    await trust();
    rmSync(link);
    symlinkSync(env.HOME, link);
    expect(() => spec()).toThrow(`${link} now leads to`);
  });

  it("shows and covers the model server that an env file names", async () => {
    const files = { "harness.yaml": workflow("envFiles: [.env]"), ".env": "OPENAI_BASE_URL=https://a.test/hunter2" };
    const { spec, write, file, env } = await trusted(files);
    const review = JSON.stringify(await reviewFile(file, env));
    expect(review).toContain('"values":["OPENAI_BASE_URL=https://a.test"]');
    expect(review).not.toContain("hunter2");
    write({ ".env": "OPENAI_BASE_URL=b.test" });
    expect(() => spec()).toThrow("+OPENAI_BASE_URL=http://b.test");
  });

  it("lets a value in an env file change, and shows none", async () => {
    const { facts, write, file, env } = await trusted(FILES, { variables });
    write({ ".env": "MINE\nLEVEL=hunter2\nOPENAI_API_KEY=\n" });
    expect((await facts()).variables).toEqual({ LEVEL: "hunter2", OPENAI_API_KEY: "", MINE: "mine" });
    const review = await reviewFile(file, env, findProject(join(file, ".."), env).trusted);
    expect(review.grants).toMatchObject({ status: "trusted", network: "locked", variables: ["LIST", "MINE"] });
    expect(review.grants.settings).toContainEqual({
      key: "spec.egress.allow",
      values: ["a.test", "b.test", "auto"],
      job: false,
    });
    expect(JSON.stringify(review)).not.toMatch(/hunter2|mine/);
  });

  it("gains nothing from a swap between the check and the use", async () => {
    const { spec, facts, write, folder, env } = await trusted(FILES, { variables });
    const checked = spec();
    write({ "lists/b.txt": "evil.test", ".env": "AWS_KEY\nOPENAI_API_KEY=k", payload: "two" });
    const { egress, variables: given } = await facts(checked);
    expect([egress.list.rules, given.AWS_KEY, String(checked.payloads[0].content)]).toEqual([
      ["a.test", "b.test"],
      undefined,
      "one",
    ]);
    relink(folder, "data", env.HOME);
    await expect(facts(checked)).rejects.toThrow("data now leads to");
  });

  it.each([
    ["sandbox: {dockerfile: Dockerfile}", "Dockerfile"],
    ["egress: {gatewayCa: ca.pem}", "ca.pem"],
    ["sandbox: {devcontainer: true}", "Dockerfile"],
    ["sandbox: {devcontainer: true}", "compose.yml"],
    ["sandbox: {devcontainer: true}", ".devcontainer/devcontainer.json"],
    ["sandbox: {devcontainer: true}", ".devcontainer/feature/new.sh"],
  ])("with %s, refuses a %s that is written after the check", async (setting, name) => {
    const files = {
      ".devcontainer/devcontainer.json": '{"dockerComposeFile": "../compose.yml", "service": "app"}',
      ...{ "compose.yml": "services: {app: {build: .}}", Dockerfile: "FROM scratch", "ca.pem": rootCertificates[0] },
    };
    const { spec, facts, write } = await trusted({ ...files, "harness.yaml": workflow(setting) });
    const checked = spec();
    await facts(checked);
    write({ [name]: `${files[name]}\n`, other: "FROM other" });
    await expect(facts(checked)).rejects.toThrow(`${name} has changed since you trusted it.`);
    if (name === "Dockerfile")
      expect((await facts({ ...checked, devcontainer: undefined, dockerfile: "other" })).build).toBeDefined();
  });

  it("stops a run if its record is damaged", async () => {
    const { env, folder } = await trusted({ "harness.yaml": workflow("egress: {}") });
    const store = join(env.HOME, ".local/state/harness/trust");
    writeFileSync(
      join(
        store,
        readdirSync(store).find((name) => name.endsWith(".json")),
      ),
      "{",
    );
    expect(() => findProject(folder, env)).toThrow("is damaged");
    expect(revokeTrust(folder, env)).toBeDefined();
  });
});

describe("however the files were saved", () => {
  const config = "spec:\n  egress:\n    alsoAllow:\n      - b.test\n  sandbox:\n    draft: true\n";
  const files = { "harness.yaml": workflow('egress:\n  allow: ["@list"]'), list: "a.test\n" };
  const FORMS = {
    "a byte order mark and CRLF": (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`,
    "UTF-16": (text) => Buffer.from(`\ufeff${text}`, "utf16le"),
    "stray spaces": (text) => text.replaceAll("\n", "  \n"),
  };

  it.each(Object.entries(FORMS))("they read the same with %s", async (name, save) => {
    const { spec, write, trust } = await trusted(files, { config: save(config) });
    write({ "harness.yaml": save(files["harness.yaml"]), list: save(files.list) });
    // Spaces can be part of a value, so they are a change. An encoding is none.
    if (name === "stray spaces") await trust();
    expect(spec()).toMatchObject({ egress: ["a.test"], allow: ["b.test"], draft: true });
  });
});

describe("a mistake names its line", () => {
  it.each([
    ["egress:\n  allow:\n    - a.test\n    # a comment\n    - '*'", 9],
    ["egress:\n  allow: |\n    a.test\n    b.test preset:nmp", 8],
    ["egress:\n  allow: [a.test,\n    'https://b.test/x']", 7],
    ["egress:\n  allow:\n    - a.test\n    - '@absent.txt'", 8],
    ["egress:\n  requests:\n    - GET a.test/**\n    - nonsense", 8],
    ["egress:\n  git: [github.com]", 6],
    ["egress:\n  maxUpload: lots", 6],
    ["secrets:\n  - TOKEN", 6],
    ["envFiles:\n  - absent.env", 6],
    ["sandbox:\n  ports: [99999]", 6],
    ["sandbox:\n  volumes:\n    - .:/a\n    - absent:/b", 8],
    ["sandbox:\n  workdir: app", 6],
    ["sandbox:\n  hide: [../x]", 6],
  ])("in %j", async (text, line) => {
    const { plan, trust, file } = project({ "harness.yaml": workflow(`${text}\ncommand: ls`) });
    for (const use of [plan, trust]) await expect(use()).rejects.toThrow(new RegExp(`^${file}:${line}: `));
  });

  it("but not for a flag's mistake, and in a list that of the list", async () => {
    const { plan, folder } = project({ "harness.yaml": workflow('egress: {allow: ["@list"]}'), list: "a.test\n*" });
    await expect(plan({ egress: ["**"] })).rejects.toThrow(/^The allowlist entry/);
    await expect(plan()).rejects.toThrow(new RegExp(`^${folder}/list:2: `));
  });

  it.each([
    ["spec:\n  sandbox:\n    draf: true", ':3: spec.sandbox has no key "draf"'],
    ["spec:\n  agent:\n    prompt: go", ":3: spec.agent.prompt cannot be a default"],
    ["egress: {}", ':1: the file has no key "egress"'],
    ["apiVersion: harness/v2", ":1: apiVersion must be"],
    ["spec:\n  egress:\n    alsoAllow: ['*']", ":3: The allowlist entry"],
  ])("in the config.yaml %j", async (config, message) => {
    await expect(project({ "harness.yaml": workflow("command: ls") }, { config }).plan()).rejects.toThrow(
      `config.yaml${message}`,
    );
  });
});
