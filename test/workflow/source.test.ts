import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { layOutSource } from "../../src/workflow/source/layout.js";
import { prepareSource } from "../../src/workflow/source/prepare.js";
import type { Source } from "../../src/workflow/source/source.js";
import { describeUnless, lacksProgram } from "../support/needs.js";
import { run } from "../support/process.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";
import { load, Repository, serve, workflow } from "./files.js";

async function prepare(written: object, more: object = {}, moreEnv: object = {}) {
  const env = { PATH: process.env.PATH, HOME: scratchFolder(), ...moreEnv };
  const { source, spec } = load(workflow({ source: written, command: "true", ...more }));
  const layout = layOutSource(source as Source, spec, "run", env);
  const notices: string[] = [];
  const prepared = await prepareSource(
    layout,
    { env, onNotice: (text) => notices.push(text) },
    new AbortController().signal,
  );
  const clone = join(layout.checkout.files, layout.source.path);
  return {
    ...prepared,
    notices,
    clone,
    home: env.HOME,
    read: (file: string) => readFileSync(join(clone, file), "utf8"),
  };
}

describeUnless(lacksProgram("git"), "a source", () => {
  let repository: Repository;
  let repo: string;
  const commits: Record<string, string> = {};

  beforeAll(() => {
    repository = new Repository();
    repo = repository.folder;
    commits.first = repository.commit({ version: "first" });
    repository.git("tag", "--annotate", "--message=tag", "v1");
    repository.git("checkout", "-b", "topic/x");
    commits.topic = repository.commit({ version: "topic" });
    repository.git("branch", commits.first);
    repository.git("checkout", "--detach");
    commits.pull = repository.commit({ version: "pull" });
    repository.git("update-ref", "refs/pull/1/head", "HEAD");
    repository.git("checkout", "main");
    commits.main = repository.commit({ version: "main" });
  });

  it("is checked out at its default branch, a branch, a tag, a commit or any other ref", async () => {
    const cases = [
      [undefined, "main", "ref: refs/heads/main"],
      ["topic/x", "topic", "ref: refs/heads/topic/x"],
      ["v1", "first"],
      [commits.first, "first"],
      [commits.topic?.slice(0, 10), "topic"],
      ["refs/pull/1/head", "pull"],
    ];
    for (const [ref, version = "", head = commits[version]] of cases) {
      const { commit, read, notices } = await prepare({ repo, ref });
      expect([commit, read("version"), read(".git/HEAD").trim()]).toEqual([commits[version], version, head]);
      expect(notices).toEqual([`Cloned ${repo} at ${commit}.`]);
    }
  });

  it("fails for a missing ref or repository, and leaves nothing", async () => {
    const HOME = scratchFolder();
    await expect(prepare({ repo, ref: "absent" }, {}, { HOME })).rejects.toThrow('no branch, tag or commit "absent"');
    await expect(prepare({ repo: `${repo}-absent` }, {}, { HOME })).rejects.toThrow(/Cannot clone.*does not exist/s);
    await expect(prepare({ repo: new Repository().folder }, {}, { HOME })).rejects.toThrow("has no default branch");
    await expect(prepare({ repo }, {}, { HOME, PATH: "/absent" })).rejects.toThrow("needs git");
    expect(readdirSync(join(HOME, ".local/share/harness/checkouts"))).toEqual([]);
  });

  it("shares no file with a local repository, and is not led into it by a hook's variables", async () => {
    const { clone } = await prepare({ repo, ref: "v1" }, {}, { GIT_DIR: join(repo, ".git"), GIT_WORK_TREE: repo });
    const files = readdirSync(clone, { recursive: true }).map((name) => statSync(join(clone, String(name))));
    expect(files.filter((file) => file.isFile() && file.nlink > 1)).toEqual([]);
    expect(repository.git("rev-parse", "HEAD")).toBe(commits.main);
  });

  it("runs none of the repository's scripts, whatever the user's hooks path", async () => {
    const hooked = new Repository();
    const HOME = scratchFolder({ ".gitconfig": "[core]\nhooksPath = hooks" });
    mkdirSync(join(hooked.folder, "hooks"));
    writeFileSync(join(hooked.folder, "hooks/post-checkout"), `#!/bin/sh\ntouch ${HOME}/ran`, { mode: 0o755 });
    hooked.commit({});
    await prepare({ repo: hooked.folder }, {}, { HOME });
    expect(existsSync(join(HOME, "ran"))).toBe(false);
  });

  it("sends a URL's login to its server, and keeps it out of files and messages", async () => {
    repository.git("update-server-info");
    const host = await serve(({ url = "", headers }, response) => {
      const file = join(repo, ".git", url.replace(/^\/app|\?.*/g, ""));
      const isKnown = headers.authorization === `Basic ${btoa("me:hunter2/$x y")}`;
      response.writeHead(isKnown ? (existsSync(file) ? 200 : 404) : 401, { "www-authenticate": "Basic" });
      response.end(response.statusCode === 200 ? readFileSync(file) : "");
    });
    const HOME = scratchFolder({ ".gitconfig": "[credential]\nhelper = store" });
    const { commit, notices } = await prepare({ repo: `http://me:hunter2%2F%24x%20y@${host}/app` }, {}, { HOME });
    expect([commit, notices]).toEqual([commits.main, [`Cloned http://${host}/app at ${commit}.`]]);
    expect(await run(["grep", "-r", "hunter2", HOME])).toMatchObject({ code: 1, stdout: "" });
    const refused = await prepare({ repo: `http://me:hunter2@${host}/app` }).catch(String);
    expect(refused).toContain("Authentication failed");
    expect(refused).not.toContain("hunter2");
  });

  it("takes payloads, and follows none of its links to write them", async () => {
    const outside = scratchFolder({ target: "mine" });
    const linked = new Repository();
    linked.commit({ old: "old" }, { folder: outside, file: join(outside, "target"), dangling: join(outside, "new") });
    const payloads = (...paths: string[]) => ({ payloads: paths.map((path) => ({ path, content: "payload" })) });
    const paths = ["file", "dangling", "old", "new/deep/file", "../beside"];
    const { read } = await prepare({ repo: linked.folder }, payloads(...paths));
    expect(paths.map(read)).toEqual(paths.map(() => "payload"));
    await expect(prepare({ repo: linked.folder }, payloads("folder/target"))).rejects.toThrow("is a symbolic link");
    expect([readdirSync(outside), readFileSync(join(outside, "target"), "utf8")]).toEqual([["target"], "mine"]);
  });

  it.each([
    ["an edit of the same size", { version: "MAIN" }],
    ["a file beside the clone", { "../notes": "" }],
    ["a new branch", { ".git/refs/heads/work": "" }],
  ])("is kept after %s", async (_, files) => {
    const { clone, release, notices } = await prepare({ repo });
    writeFiles(clone, files);
    release({ failed: false });
    expect([existsSync(clone), notices.at(-1)]).toEqual([true, expect.stringContaining(`kept in ${clone}`)]);
  });
});
