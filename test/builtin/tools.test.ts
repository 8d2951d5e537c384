// The file tools' scripts, in a shell of this machine, on a scratch folder.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { Shells } from "../../src/builtin/shells.js";
import { toolsFor } from "../../src/builtin/tools.js";
import { scratchFolder } from "../support/scratch.js";

function toolsOn(files: Record<string, string>, env = {}) {
  const workdir = realpathSync(scratchFolder(files));
  const enter = async ({ stdin, stdout, signal }) => {
    const shell = spawn("sh", { env: { PATH: process.env.PATH, ...env }, stdio: ["pipe", "pipe", "ignore"], signal });
    stdin.pipe(shell.stdin);
    shell.stdout.pipe(stdout);
    return { exitCode: (await once(shell, "close"))[0] };
  };
  const [shells, over] = [new Shells(enter), new AbortController()];
  enter({ stdin: shells.main.stdin, stdout: shells.main.stdout, signal: over.signal }).catch(() => {});
  onTestFinished(() => over.abort());
  const tools = toolsFor({ ...shells, workdir, paths: [] }, "write");
  return { workdir, use: (name: string, input) => tools.find((tool) => tool.name === name).run(input) };
}

it("writes any text as it is, and refuses a NUL in a path", async () => {
  const { workdir, use } = toolsOn({});
  const content = "\\c \\0101 \\\\ %s '\0" + "1 é\n";
  await use("write", { path: "new/a", content });
  await use("write", { path: "new/empty", content: "" });
  expect(["a", "empty"].map((name) => readFileSync(join(workdir, "new", name), "utf8"))).toEqual([content, ""]);
  await expect(use("read", { path: "new/\0a" })).rejects.toThrow("NUL");
});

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
  await expect(use("search", { pattern: "(" })).rejects.toThrow(/^grep: /);
});
