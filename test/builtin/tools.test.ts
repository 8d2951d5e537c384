// The file tools' scripts, in a shell of this machine, on a scratch folder.
import { spawn } from "node:child_process";
import { readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { OpenShell } from "../../src/builtin/shell.js";
import { sandboxTools } from "../../src/builtin/tools.js";
import { scratchFolder } from "../support/scratch.js";

function toolsOn(files: Record<string, string>, env = {}) {
  const workdir = realpathSync(scratchFolder(files));
  const open = new OpenShell({ exec: () => Promise.reject(new Error("the shell is busy")) });
  const shell = spawn("sh", { env: { PATH: process.env.PATH, ...env }, stdio: ["pipe", "pipe", "ignore"] });
  open.stdin.pipe(shell.stdin);
  shell.stdout.pipe(open.stdout);
  onTestFinished(() => void shell.kill("SIGKILL"));
  const tools = sandboxTools(open, "write", { workdir });
  return { workdir, use: (name: string, input) => tools.find((tool) => tool.name === name).run(input) };
}

it("keeps a program's warnings out of a file that it edits, and still gives the cause of a failure", async () => {
  const { workdir, use } = toolsOn({ "a.txt": "one\n" }, { LD_PRELOAD: "absent.so" });
  await use("edit", { path: "a.txt", old: "one", new: "two" });
  expect(readFileSync(join(workdir, "a.txt"), "utf8")).toBe("two\n");
  await expect(use("list", { path: "absent" })).rejects.toThrow("No such file");
});

it("says so when a search has more matches than it shows", async () => {
  const { use } = toolsOn({ all: "x\n".repeat(1000), more: "y\n".repeat(1001) });
  expect(await use("search", { pattern: "x" })).toMatch(/^all:1:x\n.*all:1000:x\n$/s);
  expect(await use("search", { pattern: "y" })).toMatch(/more:1000:y\n\[There are more than 1000 matches/);
});
