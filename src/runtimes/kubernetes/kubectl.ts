/** Every call to a cluster goes through the user's own kubectl, so their logins, proxies and credential plugins apply. */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { HarnessError } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import { findProgram } from "../../host/paths.js";
import { readableWord } from "../../host/quoting.js";
import type { ClusterTarget } from "../plan.js";
import { complaintOf, endGroup, runToolWithin, type ToolResult } from "../tool.js";
import { PATIENCE_SECONDS } from "./manifests/scripts.js";
import { CONTAINER } from "./manifests/workload.js";

export const CALL_TIMEOUT_MS = 120_000;
/** Long enough for a login in a browser. */
const LOGIN_TIMEOUT_MS = 300_000;
/** The pod stops waiting for its files after this long too. */
const UPLOAD_TIMEOUT_MS = PATIENCE_SECONDS * 1000;
export const CHECK_CONNECTION = "Check your connection to the cluster, and its health.";

export interface CallResult extends ToolResult {
  /** Set if kubectl was ended for taking this long. */
  timedOutMs?: number;
}

export interface Call {
  child: ChildProcessWithoutNullStreams;
  /** The result's `stdout` is empty, because the caller reads `child.stdout` itself. */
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
    // Inside a pod kubectl has no kubeconfig. Any other failure is reported by the next call.
    const [current] = (succeeded && JSON.parse(stdout).contexts) || [];
    if (!current) return this;
    const namespace = this.target.namespace ?? current.context.namespace ?? "default";
    return new Kubectl(this.#env, { context: current.name, namespace });
  }

  /** Leaves kubectl its controlling terminal, so that a credential plugin can prompt. */
  attemptInForeground(args: string[], signal: AbortSignal): Promise<ToolResult> {
    return runToolWithin(LOGIN_TIMEOUT_MS, this.#program, this.#arguments(args), { env: this.#env, signal });
  }

  async attempt(args: string[], input = "", timeoutMs = CALL_TIMEOUT_MS): Promise<CallResult> {
    const timeout = AbortSignal.timeout(timeoutMs);
    const { child, ended } = this.start(args, timeout);
    child.stdin.end(input);
    const [stdout, result] = await Promise.all([text(child.stdout), ended]);
    return { ...result, stdout, timedOutMs: timeout.aborted ? timeoutMs : undefined };
  }

  /** The output of a call that must succeed. `action` completes the error's "Cannot ...". */
  async run(action: string, args: string[], input?: string): Promise<string> {
    const result = await this.attempt(args, input);
    if (!result.succeeded) throw kubectlFailure(action, result);
    return result.stdout;
  }

  /** Pipes `input` to kubectl, and waits for it to exit. */
  async feed(args: string[], input: Readable, signal: AbortSignal, timeoutMs = UPLOAD_TIMEOUT_MS): Promise<CallResult> {
    const timeout = AbortSignal.timeout(timeoutMs);
    const { child, ended } = this.start(args, AbortSignal.any([signal, timeout]));
    child.stdout.resume();
    // tar may exit at an archive's end marker without reading the padding, which breaks the pipe.
    await pipeline(input, child.stdin).catch(() => {});
    return { ...(await ended), timedOutMs: timeout.aborted ? timeoutMs : undefined };
  }

  /** Calls `take` with each line of kubectl's output, until it exits. */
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

  /** kubectl gets its own session, so that a Ctrl-C meant for the sandboxed program does not kill the connection. */
  start(args: string[], signal: AbortSignal): Call {
    const child = spawn(this.#program, this.#arguments(args), { env: this.#env, detached: true });
    const end = (): void => {
      endGroup(child);
      // A credential plugin's daemon may outlive kubectl with its stderr open, and then `close` would never come.
      setTimeout(() => child.stderr.destroy(), 1000).unref();
    };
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

  /** Runs kubectl on this process's terminal. */
  async takeTerminal(args: string[], signal: AbortSignal): Promise<void> {
    const child = spawn(this.#program, this.#arguments(args), { env: this.#env, stdio: "inherit", signal });
    await once(child, "close").catch(() => {});
  }

  /** A line for the user's shell, which runs kubectl on this context and namespace. `rest` must be quoted already. */
  commandLine(rest: string): string {
    const flags = (["context", "namespace"] as const).flatMap((flag) => {
      const value = this.target[flag];
      return value ? [`--${flag}`, readableWord(value)] : [];
    });
    return ["kubectl", ...flags, rest].join(" ");
  }

  /** The line that opens a shell in the sandbox of a pod, or of `job/NAME` or `deployment/NAME`. */
  shellCommand(object: string): string {
    return this.commandLine(`exec -it ${readableWord(object)} -c ${CONTAINER.sandbox} -- sh`);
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
    return new HarnessError("unavailable", message, { fix: CHECK_CONNECTION });
  }
  return new HarnessError("unavailable", `Cannot ${action}. kubectl says: ${complaintOf(result)}`, {
    fix: "Check spec.target, and that your account may do this there.",
  });
}

export function listOf(items: object[]): string {
  return JSON.stringify({ apiVersion: "v1", kind: "List", items });
}

/** Builds kubectl's arguments for the containers of one pod. */
export class PodLink {
  constructor(
    readonly kubectl: Kubectl,
    readonly pod: string,
  ) {}

  attach(container: string, ...flags: string[]): string[] {
    return ["attach", this.pod, `--container=${container}`, "--stdin", "--quiet", ...flags];
  }

  exec(container: string, command: string[], ...flags: string[]): string[] {
    return ["exec", this.pod, `--container=${container}`, ...flags, "--", ...command];
  }

  logs(container: string, ...flags: string[]): string[] {
    return ["logs", this.pod, `--container=${container}`, ...flags];
  }
}
