import { chmodSync, copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { hostAgent } from "../../../src/images/host-agent.js";
import { PINNED_NODE, pinOf, RESOLVE_BEFORE } from "../../../src/images/pins.js";
import { outputOf } from "../../support/process.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";
import { contextWith } from "./context.js";

const { PACKAGE: PI, VERSION } = pinOf("pi").args;

/** Installs as npm lays things out. test/real-agents/host-agent.test.ts uses the real npm and the real agents. */
const NPM = `#!${process.execPath}
const fs = require("node:fs");
const [command, ...args] = process.argv.slice(2);
fs.appendFileSync(process.env.HOME + "/npm.log", process.argv.slice(2).join(" ") + "\\n");
if (command !== "install") process.exit();
const prefix = args[1].replace("--prefix=", "");
const name = args[4].replace(/@[^@]+$/, "");
const isNode = name.startsWith("node-");
fs.mkdirSync(prefix + "/lib/node_modules/" + name, { recursive: true });
if (process.env.NPM_FAILS) process.exit(1);
fs.writeFileSync(prefix + "/lib/node_modules/" + name + "/package.json", JSON.stringify({ name }));
const program = isNode ? '#!/bin/sh\\necho "pinned node"' : '#!/usr/bin/env node\\nconsole.log("pinned pi")';
fs.writeFileSync(prefix + "/lib/node_modules/" + name + "/main", program, { mode: 0o755 });
fs.mkdirSync(prefix + "/bin");
fs.symlinkSync("../lib/node_modules/" + name + "/main", prefix + "/bin/" + (isNode ? "node" : "pi"));
`;

function host() {
  const prefix = join(scratchFolder(), "it's mine");
  const bin = join(prefix, "bin");
  const addProgram = (path: string, content: string) => {
    writeFiles(prefix, { [path]: content });
    chmodSync(join(prefix, path), 0o755);
  };
  addProgram("bin/npm", NPM);
  const context = contextWith({ PATH: bin });
  const log = join(context.env.HOME, "npm.log");
  return {
    prefix,
    context,
    addProgram,
    cache: join(context.env.HOME, ".cache/harness/agents"),
    npmCalls: () => (existsSync(log) ? readFileSync(log, "utf8") : ""),
    addPi(engine: string) {
      const folder = `lib/node_modules/${PI}`;
      writeFiles(prefix, { [`${folder}/package.json`]: JSON.stringify({ name: PI, engines: { node: engine } }) });
      addProgram(`${folder}/dist/cli.js`, '#!/usr/bin/env node\nconsole.log("own pi", process.argv[2])');
      symlinkSync(`../${folder}/dist/cli.js`, join(bin, "pi"));
    },
  };
}

const launch = ({ path }: { path: string[] }, agent: string) =>
  outputOf([join(path[0] as string, agent), "two words"], { env: {} });

describe("an agent without an image", () => {
  it("is the host's own, on the host's Node", async () => {
    const { prefix, context, addPi, npmCalls } = host();
    addPi(">=18");
    const found = await hostAgent("pi", context);
    expect(await launch(found, "pi")).toBe("own pi two words");
    expect(found.readOnlyFolders).toEqual([join(prefix, "lib/node_modules"), process.execPath, ...found.path]);
    expect(npmCalls()).toBe("");
  });

  it("gets the pinned Node when the host's is too old", async () => {
    const { context, addPi, npmCalls } = host();
    addPi(">=100.1.0");
    expect(await launch(await hostAgent("pi", context), "pi")).toBe("pinned node");
    expect(npmCalls()).toContain(`node-linux-${process.arch}@${PINNED_NODE}`);
  });

  it("shows a native program to the sandbox without its neighbours", async () => {
    const { prefix, context } = host();
    mkdirSync(join(prefix, "claude"));
    copyFileSync("/bin/true", join(prefix, "claude/2.1.0"));
    symlinkSync("../claude/2.1.0", join(prefix, "bin/claude"));
    const { readOnlyFolders, path } = await hostAgent("claude", context);
    expect(readOnlyFolders).toEqual([join(prefix, "claude/2.1.0"), ...path]);
  });

  it("is installed once, with the cooldown, when the host has only a shim", async () => {
    const { context, addProgram, npmCalls } = host();
    addProgram("bin/pi", '#!/bin/sh\nexec asdf exec pi "$@"');
    await hostAgent("pi", context);
    expect(await launch(await hostAgent("pi", context), "pi")).toBe("pinned pi");
    expect(npmCalls().match(/--before=.*/g)).toEqual([
      expect.stringContaining(`--before=${RESOLVE_BEFORE} --ignore-scripts ${PI}@${VERSION}`),
    ]);
  });

  it("is the same whole installation for runs that start together", async () => {
    const { context, cache } = host();
    const [first, ...others] = await Promise.all([1, 2, 3].map(() => hostAgent("pi", context)));
    expect(others).toEqual([first, first]);
    expect(readdirSync(cache)).toEqual([expect.stringMatching(/^pi-\d/), expect.stringMatching(/^pi-launcher-/)]);
  });

  it("leaves nothing of a failed installation", async () => {
    const { context, cache } = host();
    const failing = { ...context, env: { ...context.env, NPM_FAILS: "1" } };
    await expect(hostAgent("pi", failing)).rejects.toThrow(`npm could not install ${PI}@${VERSION}`);
    expect(readdirSync(cache)).toEqual([]);
  });

  it("needs nothing for shell, and says what installs hermes", async () => {
    const { context } = host();
    expect(await hostAgent("shell", context)).toEqual({ readOnlyFolders: [], path: [] });
    await expect(hostAgent("hermes", context)).rejects.toThrow("uv or pip");
  });
});
