// harness reads and writes git's configuration itself. Git is the judge of both.

import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { gatherFacts } from "../../src/plan/facts.js";
import { HeldFile } from "../../src/workspace/direct/held-file.js";
import { findExposures } from "../../src/workspace/exposures.js";
import { parseConfig } from "../../src/workspace/git-config.js";
import { credentialHelpers, readUserGit, seedGit } from "../../src/workspace/git-settings.js";
import { findHidden } from "../../src/workspace/hide.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";
import { Project } from "./project.js";

const { PATH } = process.env;

describe("the reader of git's configuration", () => {
  it("finds the keys that git finds, in whatever git accepts", () => {
    const piece = fc.constantFrom(
      ...[
        "[core]",
        "[A.b]",
        '[s "x\\"]y"]',
        "key",
        "Fs-1",
        " = ",
        "=",
        "v",
        '"',
        "\\",
        "\\\\",
        "\\n",
        "#",
        ";",
        "[",
        "]",
      ],
      ...["\n", "\n", "\nname = ", "\nname = ", "\\\n", "\r\n", "\r", "\t", " ", '"a # b"'],
    );
    const file = join(scratchFolder(), "config");
    const property = fc.property(fc.array(piece, { maxLength: 8 }), (pieces) => {
      const text = `[top]\nfirst = ${pieces.join("")}\nlast`;
      const { entries, isWhole } = parseConfig(text);
      fc.pre(isWhole);
      writeFileSync(file, text);
      const listed = execFileSync("git", ["config", "-f", file, "--list", "--name-only"], { encoding: "utf8" });
      expect(entries.map(({ key }) => `${key}\n`).join("")).toBe(listed);
    });
    fc.assert(property, { numRuns: 100 });
  });
});

describe("the user's identity", () => {
  it("follows includes and their conditions, and takes nothing from the repository", async () => {
    const home = scratchFolder({
      ".gitconfig": '\uFEFF[user]\r\n\tname = "Zoë \\"Z\\"" # me\r\n[include]\r\n\tpath = ~/mail\r\n',
      mail: '[user] email = home@example.com\n[includeIf "gitdir:~/work/"]\npath = work.conf\n',
      "work.conf": "[user]\nemail = work@example.com\n",
      key: "private",
    });
    const read = (folder: string) => {
      const workspace = join(home, folder);
      execFileSync("git", ["init", "-q", workspace]);
      execFileSync("git", ["-C", workspace, "config", "core.excludesFile", join(home, "key")]);
      return readUserGit({ workspace, env: { HOME: home, PATH, GIT_CONFIG_NOSYSTEM: "1" } });
    };
    for (const [folder, email] of Object.entries({ "work/app": "work@example.com", play: "home@example.com" })) {
      const { identity, ignores } = await read(folder);
      expect([Object.fromEntries(identity), ignores]).toEqual([{ "user.name": 'Zoë "Z"', "user.email": email }, ""]);
    }
  });
});

describe("the credential helper", () => {
  const secret = { name: "TOKEN", value: "real", placeholder: "stand-in", hosts: [".one.test", "two.test:8443"] };
  const { files } = seedGit({ identity: [], ignores: "" } as never, credentialHelpers([secret]), []);
  const folder = scratchFolder({ config: files[0].content });
  const fill = (url: string, env: object = { TOKEN: "stand-in" }) =>
    spawnSync("git", ["credential", "fill"], {
      input: `url=${url}\n`,
      encoding: "utf8",
      cwd: folder,
      env: { PATH, GIT_CONFIG_SYSTEM: join(folder, "config"), GIT_TERMINAL_PROMPT: "0", ...env },
    }).stdout;

  it("answers for the secret's hosts only, and not during set-up", () => {
    expect(fill("https://a.b.one.test/app")).toContain("username=x-access-token\npassword=stand-in\n");
    expect(fill("https://me@two.test:8443/app")).toContain("username=me\npassword=stand-in\n");
    expect([fill("https://two.test"), fill("http://one.test"), fill("https://one.test", {})]).toEqual(["", "", ""]);
  });
});

describe("git's configuration without its mount", () => {
  const ORIGINAL = "[core]\n\thooksPath = .husky/_\n";
  const afterSaving = (text: string) => {
    const path = join(scratchFolder({ config: ORIGINAL }), "config");
    const held = new HeldFile(path, true, true, () => {});
    writeFileSync(`${path}.lock`, text);
    renameSync(`${path}.lock`, path);
    return { warning: held.restore(), text: readFileSync(path, "utf8") };
  };

  it("keeps what everyday commands set", () => {
    const text = `${ORIGINAL}[remote "up"]\nurl = git@example.com:a/b.git\n[branch "x"]\nremote = up\nmerge = refs/heads/x\n`;
    expect(afterSaving(text)).toEqual({ warning: undefined, text });
  });

  it.each([
    "[core] pager = evil",
    "[alias]\nst = !evil",
    "[include]\npath = evil",
    '[remote "up"]\nurl = ext::evil',
    '[remote "up"]\nurl = ./evil',
    '[branch "x"]\nremote = ./evil',
    "[user]\nname = a # \\\n[core] editor = evil",
    "[user]\nname = a\0\n[core] editor = evil",
    "[user]\r[core]\reditor = evil",
  ])("loses %j", (planted) => {
    const { warning, text } = afterSaving(ORIGINAL + planted);
    expect(warning).toContain("That is undone");
    expect([text.includes("evil"), text.startsWith(ORIGINAL)]).toEqual([false, true]);
  });
});

describe("--hide", () => {
  const top = scratchFolder(
    Object.fromEntries([".env", "a/.env", "a/k.pem", "a/[id].ts", "keys/one", "a/keys", "real/x"].map((f) => [f, ""])),
  );
  symlinkSync("real", join(top, "linked"));
  const found = async (glob: string, workspace = top) =>
    (await findHidden([glob], workspace, top)).paths.map((path) => relative(top, path)).sort();

  it.each(
    Object.entries({
      ".env": [".env", "a/.env"],
      "./.env": [".env"],
      "/.env": [".env"],
      "*.{pem,key}": ["a/k.pem"],
      "keys/": ["keys"],
      keys: ["a/keys", "keys"],
      "keys/**": ["keys"],
      "a/[id].ts": ["a/[id].ts"],
      linked: ["real"],
      "linked/x": ["real/x"],
    }),
  )("takes %s as a .gitignore would", async (glob, paths) => {
    expect(await found(glob)).toEqual(paths);
  });

  it("takes an absolute path, and searches all of the repository that a draft of a subfolder copies", async () => {
    expect(await found(join(top, "a/k.pem"))).toEqual(["a/k.pem"]);
    expect(await found(".env", join(top, "a"))).toEqual([".env", "a/.env"]);
    expect(await found("./.env", join(top, "a"))).toEqual(["a/.env"]);
  });

  it("reports a glob that matches nothing, and refuses one that cannot match", async () => {
    expect((await findHidden(["*.p12"], top)).notices).toEqual(["--hide *.p12 matches nothing in the workspace."]);
    for (const glob of ["../x", "!x", ".", "~/.ssh"]) {
      await expect(findHidden([glob], top)).rejects.toMatchObject({ code: "invalid-input" });
    }
  });
});

describe("a hidden file", () => {
  const factsOf = ({ folder: cwd, env }: Project, spec: object) =>
    gatherFacts({ command: ["true"], ...spec }, { runId: "run", cwd, env, terminal: false, stdin: false });

  it.each([false, true])("is hidden under its hard links too, with draft: %s", async (draft) => {
    const project = new Project(`mkdir a; echo 1 >key; ln key a/twin; echo A=1 >.env; ln .env env.bak
      touch empty; ln empty a/empty; echo 2 >open; ln open a/open`);
    const spec = { draft, hide: ["/key", "/empty"], envFiles: [".env"], setup: "true" };
    const { guardedPaths, guardNotices } = await factsOf(project, spec);
    const secrets = guardedPaths
      .filter(({ kind }) => kind === "secret")
      .map(({ path }) => relative(project.folder, path));
    expect(secrets.sort()).toEqual([".env", "a/twin", "empty", "env.bak", "key"]);
    expect(guardNotices).toEqual(["Also hidden, as hard links to hidden files: a/twin, env.bak."]);
  });

  it("needs a draft if it is tracked and has a filter of its own, since a commit would empty it", async () => {
    const project = new Project(`git init -q; mkdir -p keys/deep; touch plain crypt keys/deep/unset keys/plain
      printf 'crypt filter=x\nunset -filter\nuntracked filter=x\n' >.gitattributes; git add -A; touch untracked`);
    await factsOf(project, { hide: ["plain", "untracked"] });
    await factsOf(project, { hide: ["crypt"], draft: true });
    await expect(factsOf(project, { hide: ["crypt"] })).rejects.toThrow(
      "Cannot hide crypt: a tracked file with a git filter",
    );
    await expect(factsOf(project, { hide: ["keys"] })).rejects.toThrow("Cannot hide keys/deep/unset: ");
    const query = { workspace: project.folder, env: project.env, given: [], search: "nowhere", isDraft: false };
    expect(await findExposures({ ...query, hidden: [join(project.folder, "crypt")] })).toContainEqual(
      expect.stringMatching(/a commit would empty it.*: crypt\. Use --draft/),
    );
  });
});

it("asks git about hidden files without running what the repository names, or a git that lies in it", async () => {
  const workspace = scratchFolder({
    key: "1",
    ".env": "",
    ".gitignore": ".env",
    ".gitattributes": "* diff=x filter=x",
  });
  const [ran, evil] = [join(workspace, "ran"), join(workspace, "bin/git")];
  const git = (...args: string[]) =>
    execFileSync("git", ["-c", "user.name=A", "-c", "user.email=a@b", ...args], { cwd: workspace });
  git("init", "-q");
  git("add", "-A");
  git("commit", "-qm", "first");
  mkdirSync(join(workspace, "bin"));
  writeFileSync(evil, `#!/bin/sh\ntouch ${ran}\n`, { mode: 0o755 });
  const keys = ["core.fsmonitor", "core.pager", "diff.external", "diff.x.textconv", "filter.x.clean", "gpg.program"];
  for (const key of keys) git("config", key, evil);
  git("config", "log.showSignature", "true");
  writeFiles(workspace, { key: "2", staged: "3" });
  git("-c", "core.fsmonitor=false", "-c", "filter.x.clean=", "add", "staged");

  const env = { HOME: workspace, PATH: `${workspace}/bin:${PATH}` };
  const query = {
    workspace,
    env,
    hidden: [join(workspace, "key"), join(workspace, "staged")],
    given: [],
    isDraft: true,
  };
  expect(await findExposures({ ...query, search: "everywhere" })).toEqual([
    "Hidden, but readable in git's history: key.",
    "Hidden, but staged, and so readable through git: staged.",
    "Ignored by git, but readable in the sandbox: .env. Use --hide for keys.",
  ]);
  expect(existsSync(ran)).toBe(false);
});
