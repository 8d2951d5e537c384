import type { Duplex } from "node:stream";
import type { GatewayControl } from "../../../gateway/protocol/roles.js";
import { HarnessError } from "../../errors.js";
import type { Plan, Program } from "../plan.js";
import type { ProgramIo, RunningProgram, Sandbox } from "../runtime.js";
import { terminalSize } from "../terminal.js";
import type { Scope } from "./cgroup.js";
import { innerCommand } from "./inner.js";
import { type StartedProgram, startProgram } from "./program.js";
import type { StartRequest } from "./protocol.js";
import type { StarterProcess } from "./starter-process.js";

interface SandboxParts {
  plan: Plan;
  starter: StarterProcess;
  scope: Scope | undefined;
  gateway: GatewayControl;
  isRestricted: boolean;
  /** The same for every program. */
  shared: Pick<StartRequest, "bwrap" | "filter" | "owner">;
  /** Completes a program's own variables. */
  environment(own: Program["env"]): Program["env"];
}

export class BubblewrapSandbox implements Sandbox {
  readonly image = undefined;
  readonly gateway: GatewayControl;
  readonly failed: Promise<HarnessError>;
  readonly #parts: SandboxParts;
  readonly #running = new Set<StartedProgram>();
  #main: StartedProgram | undefined;
  #closing: Promise<void> | undefined;

  constructor(parts: SandboxParts) {
    this.#parts = parts;
    this.gateway = parts.gateway;
    this.failed = new Promise((resolve) => {
      parts.starter.ended.then((cause) => this.#closing ?? resolve(cause));
      parts.gateway.failed.then((cause) => {
        resolve(new HarnessError("gateway-failed", `The gateway failed: ${cause.message}`, { cause }));
      });
    });
  }

  async start(stage: "setup" | "main", io: ProgramIo): Promise<RunningProgram> {
    const program = this.#parts.plan[stage];
    if (!program) throw new Error(`the plan has no ${stage} program`);
    const started = await this.#run(program, io, { leavesProcesses: false });
    if (stage === "main") this.#main = started;
    return started;
  }

  exec(program: Program, io: ProgramIo): Promise<RunningProgram> {
    const joins = this.#main && this.#running.has(this.#main) ? this.#main.command : undefined;
    return this.#run(program, io, { leavesProcesses: true, joins });
  }

  dial(port: number): Promise<Duplex> {
    return this.gateway.dialSandbox(port);
  }

  async ranOutOfMemory(): Promise<boolean> {
    return this.#parts.scope?.ranOutOfMemory() ?? false;
  }

  async freeze(): Promise<() => Promise<void>> {
    const { starter } = this.#parts;
    // If the starter has ended, no process is left to freeze or thaw, and `failed` tells why.
    const call = (name: "freeze" | "thaw") => starter.call(name, undefined).catch(() => {});
    await call("freeze");
    return () => call("thaw");
  }

  close(): Promise<void> {
    this.#closing ??= this.#parts.starter.kill().then(() => {
      for (const program of this.#running) program.stopWaitingForOutput();
      return this.gateway.stop();
    });
    return this.#closing;
  }

  async #run(
    program: Program,
    io: ProgramIo,
    lifetime: Pick<StartRequest, "leavesProcesses" | "joins">,
  ): Promise<StartedProgram> {
    const { plan, starter, scope, environment, shared, isRestricted } = this.#parts;
    const inner = innerCommand(
      { ...program, env: environment(program.env) },
      plan.user,
      { joins: lifetime.joins !== undefined, isRestricted },
      terminalSize(io.stdout),
    );
    const request = { ...shared, ...inner, ...lifetime, terminal: program.terminal };
    const started = await startProgram(starter, scope, request, { ...io, stdin: program.stdin ? io.stdin : undefined });
    this.#running.add(started);
    void started.exited.then(() => this.#running.delete(started));
    if (this.#closing) started.stopWaitingForOutput();
    return started;
  }
}
