import { formatDuration } from "../audit/wording.js";
import { EXIT_FAILURE, EXIT_KILLED, HarnessError, invalidInput, messageOf } from "../errors.js";
import { deferred } from "../host/async.js";
import { createFolder } from "../host/paths.js";
import { deniedByPolicy } from "../plan/policy/policy.js";
import type { Program } from "../runtimes/plan.js";
import type { ProgramIo, RunContext, RunningProgram, Sandbox } from "../runtimes/runtime.js";
import { terminalSize } from "../runtimes/terminal.js";
import { formatMemory } from "../spec/quantities.js";
import type { ExecRequest } from "./control/protocol.js";
import { furtherProgram } from "./exec.js";
import { type Outcome, RunHost } from "./host.js";
import type { SettledOptions } from "./options.js";
import type { ReadyRun } from "./preflight.js";
import { publishPort } from "./published-ports.js";
import type { Stopper } from "./stopper.js";
import { WorkspaceWatch } from "./workspace-watch.js";

/** How long further programs have to report their own end, once the run is closing. */
const EXEC_GRACE_MS = 1000;

interface SandboxRun extends ReadyRun {
  name?: string;
  /** A session has no main program: its sandbox idles, and takes commands. */
  isSession?: boolean;
}

/** The host of a run that has a sandbox, and so programs. */
export class SandboxHost extends RunHost {
  readonly #run: SandboxRun;
  /** Resolved once the main program runs, or a session is set up. Until then no further program may start. */
  readonly started = deferred();
  readonly #execs = new Set<Promise<unknown>>();
  readonly #closing = deferred();
  #sandbox: Sandbox | undefined;
  #workspace: WorkspaceWatch | undefined;
  #hasStarted = false;
  #isClosing = false;
  #execCount = 0;

  constructor(run: SandboxRun, options: SettledOptions, stopper?: Stopper) {
    const { name, facts, plan, agent, isSession } = run;
    const { background } = options;
    const { network, runtime } = plan;
    const info = {
      id: plan.runId,
      name,
      runtime,
      workspace: facts.workspace.mount.source,
      logFile: facts.logFile,
      program: isSession ? undefined : (agent?.agent ?? plan.main.argv[0]),
      detached: background && (true as const),
      terminal: background?.attach && (true as const),
    };
    const gateway = network.kind === "gateway" ? network.gateway : undefined;
    const listFile = facts.egress.list.listFiles[0];
    const programs = isSession ? {} : { agent: agent?.agent, program: plan.main.argv[0] };
    const logged = { ...facts.log, ...programs, info, policy: facts.policy, network: network.kind, gateway };
    super({ ...logged, listFile, listContext: facts }, options, stopper);
    this.#run = run;
    void this.started.promise.then(() => {
      this.#hasStarted = true;
    });
  }

  /** Builds the sandbox and publishes its ports. It starts no program. */
  async openSandbox(): Promise<void> {
    const { runtime, isSession } = this.#run;
    const plan = isSession ? { ...this.#run.plan, main: undefined } : this.#run.plan;
    if (this.#run.newFolder) createFolder(this.#run.newFolder);
    const listener = { notify: this.options.onNotice, fail: (cause: unknown) => this.fail(cause) };
    this.#workspace = new WorkspaceWatch(this.#run, listener);
    if (runtime.facts.untested) await (await import("./seal/prove.js")).requireSeal(runtime, plan, this.context);
    const sandbox = await this.open((supervisor) => runtime.open(plan, { ...this.context, supervisor }));
    this.#sandbox = sandbox;
    if (isSession) this.#limitSession();
    await this.#workspace.tellExposures();
    const { network } = plan;
    for (const port of network.kind === "gateway" || network.kind === "machine-only" ? network.ports : []) {
      this.onClose(await publishPort(port, (inner) => sandbox.dial(inner)));
    }
  }

  /** What a runtime is told of the caller. */
  get context(): Omit<RunContext, "supervisor"> {
    const { env, onNotice: notify, stderr: progress, waitForRemoval, ownsProcess, background } = this.options;
    const screen = {
      terminalSize: terminalSize((background?.io ?? this.options).stdout),
      virtualTerminal: background?.attach !== undefined,
    };
    return {
      env,
      notify,
      progress,
      waitForRemoval,
      ownsProcess,
      ...screen,
      expectsExec: background !== undefined,
      signal: this.stopper.abortSignal,
    };
  }

  /**
   * Runs a program to its end: set-up, the main one, or a further one with a `stopper` of its own.
   * Rejects as soon as `lost` gives a cause.
   */
  spawn(
    program: "setup" | "main" | Program,
    io: ProgramIo,
    stopper = this.stopper,
    lost = this.failed,
  ): Promise<number> {
    const sandbox = this.#sandbox as Sandbox;
    const start = async (): Promise<RunningProgram> => {
      if (typeof program !== "string") {
        this.requireCurrentPolicy();
        return sandbox.exec(program, io);
      }
      const running = await sandbox.start(program, io);
      if (program === "main") this.#mainStarted(running);
      return running;
    };
    return stopper.attend(start, lost);
  }

  /** Runs the main program by way of `start`, for an agent that works from outside the sandbox. */
  spawnMainWith(start: (sandbox: Sandbox) => Promise<RunningProgram>): Promise<number> {
    return this.stopper.attend(async () => {
      const running = await start(this.#sandbox as Sandbox);
      this.#mainStarted(running);
      return running;
    }, this.failed);
  }

  /** What to tell the user of a program that has failed, if the sandbox reached its memory limit. */
  async explainExit(exitCode: number): Promise<string | undefined> {
    const limit = this.#run.plan.resources?.memoryBytes;
    if (exitCode === 0 || limit === undefined) return undefined;
    if (!(await this.#sandbox?.ranOutOfMemory?.().catch(() => false))) return undefined;
    const victim = exitCode === EXIT_KILLED ? "The program" : "A process of the sandbox";
    return `${victim} was killed at the memory limit of ${formatMemory(limit)}. Raise it with --memory.`;
  }

  /** While `work` stops this process, nothing could enforce a limit, so the sandbox is frozen too. */
  async whileFrozen(work: () => Promise<void>): Promise<void> {
    const thaw = await this.#sandbox?.freeze?.().catch((error: unknown) => {
      this.options.onNotice(`The sandbox goes on while harness is stopped: ${messageOf(error)}`);
      return undefined;
    });
    await work().finally(() => {
      // The user may have saved a hidden file meanwhile. The sandbox then stays frozen until it is removed.
      if (this.#workspace?.holds() !== false) return thaw?.();
    });
  }

  /** Runs the plan's set-up, if it has one. Its output goes to stderr, because stdout belongs to the main program. */
  async setUp(): Promise<void> {
    const { stopper, rules, options } = this;
    if (!this.#run.plan.setup) return;
    await rules.beginSetup(this.#run.facts.setupList.rules);
    const exitCode = await this.spawn("setup", { stdout: options.stderr, stderr: options.stderr });
    await rules.endSetup();
    if (stopper.signalled) stopper.end({ status: "cancelled", exitCode: exitCode || EXIT_FAILURE });
    if (exitCode === 0 && !stopper.stop) return;
    throw new HarnessError("setup-failed", `The set-up command failed with exit code ${exitCode}.`, {
      fix: "If it was refused a host, add that host to --setup-egress.",
    });
  }

  override async close(outcome: Outcome): Promise<void> {
    this.stopper.settle();
    this.#isClosing = true;
    this.#workspace?.stopListening();
    // The log must hold the end of each further program before its own.
    const timer = setTimeout(this.#closing.resolve, EXEC_GRACE_MS);
    await Promise.allSettled(this.#execs);
    clearTimeout(timer);
    return super.close(outcome).finally(() => this.#workspace?.finish());
  }

  protected override exec(
    request: ExecRequest,
    io: ProgramIo,
    stopper: Stopper,
    notify: (message: string) => void,
  ): Promise<number> {
    if (this.#isClosing || !this.#hasStarted) {
      const [state, fix] = this.#isClosing ? ["ending"] : ["still starting", "Try again once its set-up is done."];
      throw new HarnessError("unavailable", `Run ${this.#run.plan.runId} is ${state}.`, { fix });
    }
    this.#refuseSecrets(request.env);
    const running = this.#recordedExec(furtherProgram(request, this.#run.plan.main), io, stopper, notify);
    this.#execs.add(running);
    return running.finally(() => this.#execs.delete(running));
  }

  /** A session has no time limit of its own, but a policy's holds for it too. */
  #limitSession(): void {
    const limit = this.#run.facts.policy?.timeoutMs;
    if (limit === undefined) return;
    const end = (): void =>
      this.fail(deniedByPolicy(`ends a session after ${formatDuration(limit)}`, "Open it again."));
    const timer = setTimeout(end, limit);
    this.onClose(() => clearTimeout(timer));
  }

  /** `--env TOKEN` beside `--secret` gives a run a placeholder. Here it would hand the sandbox the real value. */
  #refuseSecrets(env: Record<string, string> = {}): void {
    const { network } = this.#run.plan;
    const secret = network.kind === "gateway" && network.gateway.secrets.find(({ name }) => Object.hasOwn(env, name));
    if (!secret) return;
    throw invalidInput(
      `${secret.name} is a secret of this run, so its value must stay outside the sandbox.`,
      "Leave it out: the command has the run's placeholder already.",
    );
  }

  async #recordedExec(
    program: Program,
    io: ProgramIo,
    stopper: Stopper,
    notify: (message: string) => void,
  ): Promise<number> {
    const exec = ++this.#execCount;
    await this.log.append([
      { type: "exec", exec, command: program.argv, cwd: program.cwd, terminal: program.terminal },
    ]);
    let exitCode = EXIT_FAILURE;
    try {
      exitCode = await Promise.race([this.spawn(program, io, stopper), this.#closing.promise.then(() => EXIT_KILLED)]);
    } finally {
      await this.log.append([{ type: "exec-end", exec, exitCode }]);
    }
    const cause = exitCode === EXIT_KILLED && !stopper.signalled && (await this.explainExit(exitCode));
    if (cause) notify(cause);
    return exitCode;
  }

  #mainStarted({ exited }: RunningProgram): void {
    this.started.resolve();
    this.options.background?.onStart(exited);
  }
}
