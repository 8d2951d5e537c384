// Runs the commands of docs/guides as they are written, with the real Claude Code and the scripted model.
import { chmodSync, existsSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { CHECKOUT } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeOnOneRuntime } from "../support/needs.js";
import { outputOf, run } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";
import { openTerminal } from "../support/terminal.js";
import { GIT_CONFIG } from "../workspace/project.js";
import { machineWith } from "./machines.js";
import { COLUMNS, pictureOf } from "./picture.js";

const KEY = { ANTHROPIC_API_KEY: "sk-ant-api03-of-a-reader" };
const FILES = {
  "package.json": JSON.stringify({ name: "app", scripts: { test: "echo tests passed" } }),
  "package-lock.json": JSON.stringify({ name: "app", lockfileVersion: 3, packages: { "": { name: "app" } } }),
};
/** The reader answers yes, and is root already. */
const READER = `harness() { case $1 in init | trust) command harness "$@" --yes ;; *) command harness "$@" ;; esac; }
  sudo() { "$@"; }
  fails() { "$@" && exit 1; [ $? != 125 ]; }`;

/** A command whose comment starts with "fails" must fail, and every other must succeed. */
function commandsOf(page: string): string {
  const blocks = readFileSync(join(CHECKOUT, page), "utf8").match(/(?<=^```sh\n).*?(?=^```)/gms);
  return blocks.join("").replace(/^(.*) # fails.*/gm, "fails $1");
}

describeOnOneRuntime("the manual's reader", (runtime) => {
  let cache: string;

  beforeAll(async () => {
    const installer = await machineWith("claude", runtime, { env: KEY });
    await installer.harness(["-a", "claude", "--env", "ANTHROPIC_API_KEY", "-p", "install", "--", "--version"]);
    cache = installer.env.XDG_CACHE_HOME;
  }, STOCK_IMAGE_TIMEOUT);

  /** A git project in ~/app, with harness on PATH. */
  async function newReader(policy?: string) {
    const bin = scratchFolder({ harness: `#!/bin/sh\nexec node "${join(CHECKOUT, "dist/cli.cjs")}" "$@"\n` });
    chmodSync(join(bin, "harness"), 0o755);
    for (const name of ["node", "npm"]) symlinkSync(join(dirname(process.execPath), name), join(bin, name));
    const env = { ...KEY, PATH: `${bin}:/usr/bin:/bin`, XDG_CACHE_HOME: cache, HARNESS_BASE_IMAGE: undefined };
    const machine = new Machine({ runtime, policy, files: { ...FILES, "../home/.gitconfig": GIT_CONFIG }, env });
    const project = join(machine.home, "app");
    const create = 'git init -q && git add . && git commit -qm "Start" && cp -a . ~/app';
    await outputOf(["sh", "-ec", create], machine.spawnOptions());
    async function follow(script: string) {
      const argv = [...machine.underPolicy, "bash", "-ec", `${READER}\n${script}`];
      const { code, stdout, stderr } = await run(argv, machine.spawnOptions({ cwd: project }));
      expect(code, stdout + stderr).toBe(0);
      return stdout;
    }
    return { machine, project, follow };
  }

  it("gets through the README's loop on a terminal (PICTURE=1 renews the picture)", { timeout: 600_000 }, async () => {
    const { machine, project } = await newReader();
    const shell = String.raw`cd ~/app; PS1='\n\[\e[1;34m\]$\[\e[m\] ' PAGER=cat LANG=C.UTF-8 exec bash --norc`;
    await using terminal = await openTerminal(machine, ["sh", "-c", shell]);
    await terminal.resize(COLUMNS, 100);
    async function type(line: string, awaited = /\n\$$/) {
      const before = await terminal.screen();
      await terminal.press(line, "Enter");
      await expect.poll(terminal.screen).not.toBe(before);
      await expect.poll(terminal.screen, { timeout: 300_000 }).toMatch(awaited);
    }
    await expect.poll(terminal.screen).toBe("$");
    await type("harness init", /Use this set-up/);
    await type("");
    await type('harness -p "write hello.txt"');
    await type("harness diff");
    expect(await terminal.screen()).toContain("+hello");
    expect(existsSync(join(project, "hello.txt"))).toBe(false);
    await type("harness accept");
    expect(readFileSync(join(project, "hello.txt"), "utf8")).toBe("hello\n");
    const screen = (await terminal.screenInColour()).replaceAll(machine.home, "~");
    if (process.env.PICTURE) await pictureOf(screen, join(CHECKOUT, "docs/loop.svg"));
  });

  it("gets through the first day", { timeout: 600_000 }, async () => {
    const { project, follow } = await newReader();
    const output = await follow(commandsOf("docs/guides/first-day.md"));
    expect(output).toMatch(/Wrote hello.txt.*\+hello.*tests passed.*not-listed.*hello from api.example.com/s);
    expect(existsSync(join(project, "hello.txt"))).toBe(true);
  });

  it("runs agents in parallel, and in a worktree", { timeout: 600_000 }, async () => {
    const { project, follow } = await newReader();
    await follow("harness init; git add .; git commit -m Init");
    await follow(commandsOf("docs/guides/parallel-agents.md"));
    expect(await follow("git show fix/login:hello.txt; cat ../app-export/hello.txt")).toBe("hello\nhello\n");
    expect(existsSync(join(project, "hello.txt"))).toBe(false);
  });

  it("runs tests and an agent in CI", { timeout: 600_000 }, async () => {
    const { project, follow } = await newReader();
    const output = await follow(`TMPDIR=~; export TMPDIR\n${commandsOf("docs/guides/ci.md")}`);
    expect(output).toContain("tests passed");
    expect(existsSync(join(project, "hello.txt"))).toBe(false);
    expect(await follow("git apply ~/tmp.*/fix.patch; cat hello.txt")).toBe("hello\n");
  });

  it("rolls out a policy", { timeout: 600_000 }, async () => {
    // The guide writes /etc/harness, so it needs the mount namespace that comes with a policy. This one is removed there.
    const { machine, follow } = await newReader("");
    const output = await follow(`rm /etc/harness/policy.yaml\n${commandsOf("docs/guides/company.md")}`);
    expect(output).toContain("hello from api.example.com");
    expect(machine.decisions()).toMatchObject([{ host: "other.example.net", reason: "denied-by-policy" }]);
  });
});
