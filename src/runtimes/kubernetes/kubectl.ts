/** The user's own kubectl, so that their logins, proxies and credential plugins apply. */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { HarnessError } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import { findProgram } from "../../host/paths.js";
import type { ClusterTarget } from "../plan.js";
import { complaintOf, endGroup, runTool, type ToolResult } from "../tool.js";

const CALL_TIMEOUT_MS = 120_000;

export interface CallResult extends ToolResult {
  /** Set if kubectl was ended for taking this long. */
  timedOutMs?: number;
}

export interface Call {
  child: ChildProcessWithoutNullStreams;
  /** Its `stdout` is empty: that is the caller's to read. */
  ended: Promise<ToolResult>;
}

export class Kubectl {
  readonly target: ClusterTarget;
  readonly #program: string;
  readonly #env: Environment;

  constructor(env: Environment, target: ClusterTarget = {}) {
    const program = findProgram("kubectl", env);
    if (!program) {
      throw new HarnessError("unavailable", "The kubernetes runtime needs kubectl, and it is not on PATH.", {
        fix: "Install it: https://kubernetes.io/docs/tasks/tools/",
      });
    }
    this.#program = program;
    this.#env = env;
    this.target = target;
  }

  /** Fixes the context and namespace, so that a `kubectl config use-context` elsewhere cannot move a run. */
  async pinned(): Promise<Kubectl> {
    const { succeeded, stdout } = await this.attempt(["config", "view", "--minify", "--output=json"]);
    // Inside a cluster there is no configuration, and the next call explains any other fault.
    const [current] = (succeeded && JSON.parse(stdout).contexts) || [];
    if (!current) return this;
    const namespace = this.target.namespace ?? current.context.namespace ?? "default";
    return new Kubectl(this.#env, { context: current.name, namespace });
  }

  /** Keeps the terminal, for a credential plugin that has to ask. */
  attemptInForeground(args: string[], signal: AbortSignal): Promise<ToolResult> {
    return runTool(this.#program, this.#arguments(args), { env: this.#env, signal });
  }

  async attempt(args: string[], input = "", timeoutMs = CALL_TIMEOUT_MS): Promise<CallResult> {
    const timeout = AbortSignal.timeout(timeoutMs);
    const { child, ended } = this.start(args, timeout);
    child.stdin.end(input);
    const [stdout, result] = await Promise.all([text(child.stdout), ended]);
    return { ...result, stdout, timedOutMs: timeout.aborted ? timeoutMs : undefined };
  }

  /** `action` completes "Cannot ...". */
  async run(action: string, args: string[], input?: string): Promise<string> {
    const result = await this.attempt(args, input);
    if (!result.succeeded) throw kubectlFailure(action, result);
    return result.stdout;
  }

  /** Feeds it a stream, to the end of both. */
  async feed(args: string[], input: Readable, signal: AbortSignal): Promise<ToolResult> {
    const { child, ended } = this.start(args, signal);
    child.stdout.resume();
    // A reader that has seen the end of an archive need not take its padding.
    await pipeline(input, child.stdin).catch(() => {});
    return ended;
  }

  /** Hands over each line of its output until it ends. */
  async lines(args: string[], signal: AbortSignal, take: (line: string) => unknown): Promise<ToolResult> {
    const { child, ended } = this.start(args, signal);
    child.stdin.end();
    try {
      for await (const line of createInterface({ input: child.stdout })) await take(line);
    } catch (error) {
      child.stdout.destroy();
      endGroup(child);
      throw error;
    }
    return ended;
  }

  /** In a session of its own: Ctrl-C is for the sandboxed program, and must not cut the way to it. */
  start(args: string[], signal: AbortSignal): Call {
    const child = spawn(this.#program, this.#arguments(args), { env: this.#env, detached: true });
    const end = (): void => endGroup(child);
    signal.addEventListener("abort", end);
    child.on("close", () => signal.removeEventListener("abort", end));
    if (signal.aborted) end();
    let complaint = "";
    child.stdin.on("error", () => {});
    child.stderr.on("data", (chunk) => {
      complaint = (complaint + chunk).slice(-8000);
    });
    const ended = new Promise<ToolResult>((resolve) => {
      child.on("error", (error) => {
        complaint += `\n${error.message}`;
      });
      child.on("close", (code) => resolve({ succeeded: code === 0, stdout: "", stderr: complaint }));
    });
    return { child, ended };
  }

  /** Gives it this process's terminal until it ends. */
  async takeTerminal(args: string[], signal: AbortSignal): Promise<void> {
    const child = spawn(this.#program, this.#arguments(args), { env: this.#env, stdio: "inherit", signal });
    await once(child, "close").catch(() => {});
  }

  #arguments(args: string[]): string[] {
    const { context, namespace } = this.target;
    return [...(context ? [`--context=${context}`] : []), ...(namespace ? [`--namespace=${namespace}`] : []), ...args];
  }
}

export function kubectlFailure(action: string, result: CallResult): HarnessError {
  if (result.timedOutMs) {
    const said = result.stderr.trim() && ` Its last words: ${complaintOf(result)}`;
    const message = `Cannot ${action}: kubectl timed out after ${result.timedOutMs / 1000} s.${said}`;
    return new HarnessError("unavailable", message, { fix: "Check your connection to the cluster, and its health." });
  }
  return new HarnessError("unavailable", `Cannot ${action}. kubectl says: ${complaintOf(result)}`, {
    fix: "Check spec.target, and that your account may do this there.",
  });
}

export function listOf(items: object[]): string {
  return JSON.stringify({ apiVersion: "v1", kind: "List", items });
}
