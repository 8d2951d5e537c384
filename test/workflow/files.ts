// Workflow files and git repositories for tests.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import { HarnessError } from "../../src/errors.js";
import { type LoadOptions, WorkflowLoader } from "../../src/workflow/load.js";
import { type Files, scratchFolder, writeFiles } from "../support/scratch.js";

export const APPLY = ["apply", "-f", "harness.yaml"];
export const PLAN = ["plan", "-f", "harness.yaml"];

/** A file whose spec starts on line 5. Text is indented for you. */
export function workflow(spec: object | string, name = "demo"): string {
  const body = (typeof spec === "string" ? spec : stringify(spec)).replace(/^(?=.)/gm, "  ");
  return `apiVersion: harness/v1\nkind: Harness\nmetadata: {name: ${name}}\nspec:\n${body}\n`;
}

/** A reference to a variable, as a workflow file writes it. */
export const ref = (inside: string): string => `\${${inside}}`;

/** Loads from another folder than the file's. */
export function load(text: string | Uint8Array, options: Partial<LoadOptions> = {}, files: Files = {}) {
  const folder = scratchFolder({ "harness.yaml": text, ...files });
  return { folder, ...new WorkflowLoader(join(folder, "harness.yaml"), { cwd: "/", env: {}, ...options }).load() };
}

/** The message and fix with which a file is refused, without its folder. */
export function refusal(text: string, options: Partial<LoadOptions> = {}): string {
  try {
    load(text, options);
  } catch (error) {
    if (error instanceof HarnessError) return `${error.message.replace(/^\S*\//, "")} ${error.fix ?? ""}`.trim();
    throw error;
  }
  throw new Error("the file was accepted");
}

export class Repository {
  readonly folder = join(scratchFolder({ "app/README": "" }), "app");

  constructor() {
    this.git("init", "--initial-branch=main");
  }

  git(...args: string[]): string {
    const identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
    const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
    return execFileSync("git", [...identity, ...args], { cwd: this.folder, env, stdio: "pipe" })
      .toString()
      .trim();
  }

  commit(files: Files, links: Record<string, string> = {}): string {
    writeFiles(this.folder, files);
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(this.folder, name));
    this.git("add", "--all");
    this.git("commit", "--message=change");
    return this.git("rev-parse", "HEAD");
  }
}

/** Resolves to the host and port of a server that lasts as long as the test. */
export async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}
