/** Runs further programs in a container. Each has an init of its own, which adopts its orphans and passes signals on. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type Dockerode from "dockerode";
import { EXIT_KILLED, HarnessError } from "../../../errors.js";
import type { Program } from "../../plan.js";
import type { ProgramIo, RunningProgram, TerminalSize } from "../../runtime.js";
import { terminalSize } from "../../terminal.js";
import { DETACH_KEYS, tolerating } from "../engine/engine.js";
import type { DockerRun } from "../run.js";
import { execRefusal } from "./isolation.js";
import { Job } from "./job.js";
import { confirmOutputEnd } from "./output.js";
import { pipeStreams } from "./program-streams.js";
import type { Stage } from "./run-program.js";
import {
  afterSteps,
  END_OF_FILE,
  SPARE_SHELL,
  shellCanRun,
  spareShellLine,
  umaskStep,
  WAIT_FOR_END_OF_FILE,
} from "./shell.js";

const MAX_SIGNAL_ATTEMPTS = 20;
const SPARE_ANSWER_MS = 500;
/** Docker 23, the first that can size a terminal before its program starts. */
const CONSOLE_SIZE_API = 42;

export interface ExecRequest {
  program: Program;
  command: string[];
  env: string[];
}

interface StartedExec {
  exec: Dockerode.Exec;
  socket: Socket;
  /** A variable that only this exec has, by which the helper shell finds its init. */
  mark: string;
}

export class Execs {
  /** Starting an exec takes the engine tens of milliseconds, so a shell is started ahead and waits for its command. */
  #spare: Promise<StartedExec | undefined> | undefined;

  constructor(
    readonly run: DockerRun,
    readonly stage: Stage,
  ) {}

  /** Only beside a main program, and not where its two processes would count against a limit. */
  prepareSpare(): void {
    const { main, resources } = this.run.plan;
    if (!main || resources?.maxProcesses !== undefined) return;
    const start = async (): Promise<StartedExec | undefined> => {
      if (!(await this.stage.shell.exists())) return undefined;
      const spare = await this.#create(SPARE_SHELL, [], { WorkingDir: "/", AttachStdin: true });
      spare.socket.unref();
      return spare;
    };
    this.#spare ??= start().catch(() => undefined);
  }

  async start(asked: ExecRequest, io: ProgramIo): Promise<RunningProgram> {
    if (!(await this.run.allowsExec())) throw execRefusal();
    const request = await this.#withUmask(asked);
    const { program } = request;
    const { exec, socket, mark } = (await this.#startInSpare(request)) ?? (await this.#startAfresh(request, io));
    const job = new Job(this.stage.shell, mark);
    const { engine } = this.run;
    const dropOutput = this.run.dropOutput.signal;
    const piped = pipeStreams({ socket, job, dropOutput, resize: (size) => exec.resize(size) }, program, io);
    const exitCode = async (): Promise<number> => {
      await piped;
      const code = await statusOf(exec);
      await confirmOutputEnd(engine, async () => code === undefined);
      // Only now, because starting another exec would delay the engine's report of this exit.
      this.prepareSpare();
      return code ?? exitCodeOf(exec);
    };
    return { exited: exitCode(), signal: (name) => this.#signal(exec, job, name) };
  }

  async #withUmask(request: ExecRequest): Promise<ExecRequest> {
    const { umask } = this.run;
    const { command, env } = request;
    if (!umask || !shellCanRun(command, [...this.stage.env, ...env]) || !(await this.stage.shell.exists()))
      return request;
    return { ...request, command: afterSteps([umaskStep(umask)], command) };
  }

  async #startInSpare({ program, command, env }: ExecRequest): Promise<StartedExec | undefined> {
    const line = !program.terminal && shellCanRun(command, this.stage.env) && spareShellLine(command, env, program.cwd);
    if (!line) return undefined;
    const starting = this.#spare;
    this.#spare = undefined;
    const spare = await starting;
    if (!spare || !(await isWaiting(spare.socket))) return undefined;
    if (program.stdin) spare.socket.write(line);
    else spare.socket.end(line);
    return spare;
  }

  async #startAfresh({ program, command, env }: ExecRequest, io: ProgramIo): Promise<StartedExec> {
    const settings = { WorkingDir: program.cwd, AttachStdin: program.stdin, Tty: program.terminal };
    if (!program.terminal) return this.#create(command, env, settings);
    const size = terminalSize(io.stdout);
    const sized = { ...settings, ConsoleSize: size && consoleSize(size) };
    // Only a shell can continue a stopped exec. With no init the exec leads its session, so the kernel ignores Ctrl-Z.
    if (!(await this.stage.shell.exists())) return this.#create(command, env, sized, []);
    const mustWait = size && this.run.engine.traits.api < CONSOLE_SIZE_API;
    if (!mustWait || !shellCanRun(command, [...this.stage.env, ...env])) return this.#create(command, env, sized);
    const started = await this.#create(afterSteps([WAIT_FOR_END_OF_FILE], command), env, {
      ...settings,
      AttachStdin: true,
    });
    // It fails only if the exec could not start, and the output says why.
    await started.exec.resize({ h: size.rows, w: size.columns }).catch(() => {});
    started.socket.write(END_OF_FILE);
    return started;
  }

  async #create(
    command: string[],
    env: string[],
    settings: Dockerode.ExecCreateOptions,
    init = this.run.engine.traits.podman ? ["/run/podman-init", "--"] : ["/sbin/docker-init", "-s", "--"],
  ): Promise<StartedExec> {
    const { container, shell } = this.stage;
    const mark = `HARNESS_EXEC_ID=${randomUUID()}`;
    const exec = await container.exec({
      ...settings,
      Cmd: [...init, ...command],
      Env: [...env, mark],
      User: shell.user,
      AttachStdout: true,
      AttachStderr: true,
      DetachKeys: DETACH_KEYS,
    });
    return { exec, mark, socket: (await exec.start({ hijack: true, Tty: settings.Tty })) as Socket };
  }

  async #signal(exec: Dockerode.Exec, job: Job, name: NodeJS.Signals): Promise<void> {
    const { container, shell } = this.stage;
    const attempts = (await shell.exists()) ? MAX_SIGNAL_ATTEMPTS : 0;
    for (let attempt = 0; (await statusOf(exec)) === undefined; attempt++) {
      if (attempt < attempts) {
        // The first attempts may come before the init has started.
        if (await job.signal(name).catch(() => false)) return;
        await sleep(attempt * 10);
      } else if (this.run.plan.main) {
        throw new HarnessError(
          "unsupported",
          "The command cannot be signalled without a working /bin/sh in the sandbox.",
          {
            fix: "Stop the run, which ends the command too.",
          },
        );
      } else {
        // Something in the session has hidden the init or broken the shell. A kill must still hold.
        if (name === "SIGKILL") await tolerating([404, 409], container.kill());
        return;
      }
    }
  }
}

function consoleSize({ rows, columns }: TerminalSize): [number, number] {
  return [rows, columns];
}

/** The sandbox may have killed or stopped the spare shell. One that is waiting answers an empty line with one byte. */
async function isWaiting(socket: Socket): Promise<boolean> {
  const answerBytes = 8 + 1;
  try {
    if (socket.ref().destroyed) return false;
    socket.write("\n");
    const signal = AbortSignal.timeout(SPARE_ANSWER_MS);
    await once(socket, "readable", { signal });
    if (socket.read()?.length === answerBytes) return true;
  } catch {
    // It did not answer in time.
  }
  socket.destroy();
  return false;
}

/** The exit code, or undefined until there is one. */
async function statusOf(exec: Dockerode.Exec): Promise<number | undefined> {
  const state = await tolerating([404, 409], exec.inspect());
  if (!state) return EXIT_KILLED;
  return state.Running ? undefined : (state.ExitCode ?? undefined);
}

async function exitCodeOf(exec: Dockerode.Exec): Promise<number> {
  for (let pause = 1; ; pause = Math.min(pause * 2, 500)) {
    const code = await statusOf(exec);
    if (code !== undefined) return code;
    await sleep(pause);
  }
}
