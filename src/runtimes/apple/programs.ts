/** The programs of a sandbox. Each has a `container run` or `container exec` process that carries its streams. */
import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { HarnessError } from "../../errors.js";
import { exitCodeAfter } from "../../host/signals.js";
import { deliver, pipeInput } from "../../host/streams.js";
import { readPid, resumeStopped } from "../guest-scripts.js";
import type { Program } from "../plan.js";
import type { ProgramIo, RunningProgram } from "../runtime.js";
import { complaintOf } from "../tool.js";
import { CALL_TIMEOUT_MS, type ContainerCli } from "./container-cli.js";
import { type Invocation, shellArguments } from "./run-arguments.js";

const BOOT_POLL_MS = 200;

export class Programs {
  readonly #cli: ContainerCli;
  readonly #name: string;
  readonly #clients = new Set<ChildProcess>();
  #main: ChildProcess | undefined;

  constructor(cli: ContainerCli, containerName: string) {
    this.#cli = cli;
    this.#name = containerName;
  }

  /** `container run` owns the terminal, when there is one, and restores it. */
  async run(invocation: Invocation, program: Program, io: ProgramIo): Promise<RunningProgram> {
    const child = await this.#spawn(invocation, program, io);
    this.#main = child;
    // Best effort: the image may have no shell, or the program may end first.
    if (program.terminal) this.#undoCtrlZ().catch(() => {});
    return { exited: carryStreams(child, child, program, io), signal: (name) => this.#signalMain(name) };
  }

  async exec(invocation: Invocation, program: Program, io: ProgramIo): Promise<RunningProgram> {
    await this.#waitForBoot();
    const child = await this.#spawn(invocation, program, io);
    const deadline = setTimeout(() => child.kill("SIGKILL"), CALL_TIMEOUT_MS);
    // Node discards the output of a child that exits while nothing is reading it.
    const [stdout, stderr] = [new PassThrough(), new PassThrough()];
    child.stdout?.pipe(stdout);
    child.stderr?.pipe(stderr);
    const pid = await readPid(stdout).finally(() => clearTimeout(deadline));
    if (pid === undefined) {
      child.kill("SIGKILL");
      const complaint = complaintOf({ succeeded: false, stdout: "", stderr: await text(stderr) });
      throw new HarnessError("sandbox-failed", `Cannot run a program in the sandbox: ${complaint}`, {
        fix: "Check that the image has /bin/sh.",
      });
    }
    return {
      exited: carryStreams(child, { stdout, stderr }, program, io),
      signal: async (name) => {
        // The program leads a process group, so SIGKILL reaches what it started too.
        const script = name === "SIGKILL" ? `kill -s KILL -- -${pid}` : `kill -s ${name.slice("SIG".length)} ${pid}`;
        await this.#signal(child, name, shellArguments(this.#name, script));
      },
    };
  }

  /** Kills the sandbox's programs. It does not wait for their output, which the caller may have stopped reading. */
  async end(): Promise<void> {
    await this.#signalMain("SIGKILL");
    const exits = [...this.#clients].map((child) => once(child, "exit", { signal: AbortSignal.timeout(2000) }));
    await Promise.allSettled(exits);
    for (const child of this.#clients) child.kill("SIGKILL");
  }

  async #spawn({ args, inherited }: Invocation, program: Program, io: ProgramIo): Promise<ChildProcess> {
    const input = program.stdin ? io.stdin : undefined;
    const stdio: StdioOptions = program.terminal
      ? [input ?? "ignore", io.stdout, "pipe"]
      : [input ? "pipe" : "ignore", "pipe", "pipe"];
    const env = { ...this.#cli.env, ...inherited };
    // Detached, so that a Ctrl-C reaches the program once, through `signal`.
    const child = spawn(this.#cli.file, args, { env, stdio, detached: !program.terminal });
    await once(child, "spawn");
    this.#clients.add(child);
    child.on("exit", () => this.#clients.delete(child));
    return child;
  }

  async #signalMain(name: NodeJS.Signals): Promise<void> {
    const args = ["kill", "--signal", name.slice("SIG".length), this.#name];
    if (this.#main) await this.#signal(this.#main, name, args);
  }

  async #signal(client: ChildProcess, name: NodeJS.Signals, args: string[]): Promise<void> {
    if (!this.#clients.has(client)) return;
    const { succeeded } = await this.#cli.attempt(args);
    // While the virtual machine boots there is no container to signal.
    if (!succeeded) client.kill(name);
  }

  async #undoCtrlZ(): Promise<void> {
    await this.#waitForBoot();
    await this.#cli.attempt(shellArguments(this.#name, resumeStopped(), "--detach"));
  }

  /** `container exec` fails until the virtual machine is up, which is some time after `container run` has started. */
  async #waitForBoot(): Promise<void> {
    const deadline = Date.now() + CALL_TIMEOUT_MS;
    while (this.#main && this.#clients.has(this.#main) && Date.now() < deadline) {
      const { stdout } = await this.#cli.attempt(["list", "--quiet"]);
      if (stdout.split("\n").includes(this.#name)) return;
      await sleep(BOOT_POLL_MS);
    }
    throw new HarnessError("sandbox-failed", "The sandbox is not running, so no further program can join it.");
  }
}

/** Resolves to the exit code once all output is delivered. */
async function carryStreams(
  child: ChildProcess,
  output: Pick<ChildProcess, "stdout" | "stderr">,
  program: Program,
  io: ProgramIo,
): Promise<number> {
  // A program need not read its input.
  child.stdin?.on("error", () => {});
  if (program.stdin && io.stdin && child.stdin) pipeInput(io.stdin, child.stdin);
  const deliveries = (["stdout", "stderr"] as const).map((name) => output[name] && deliver(output[name], io[name]));
  const isRunning = child.exitCode === null && child.signalCode === null;
  await Promise.all([isRunning && once(child, "exit"), ...deliveries]);
  return child.exitCode ?? exitCodeAfter(child.signalCode as NodeJS.Signals);
}
