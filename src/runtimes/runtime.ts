import type { Duplex, Readable, Writable } from "node:stream";
import type { GatewayControl, Supervisor } from "../../gateway/protocol/roles.js";
import type { HarnessError } from "../errors.js";
import type { Environment } from "../host/environment.js";
import type { Plan, Program, RuntimeName, SandboxFile, Software, SubnetPool } from "./plan.js";

/** Carries plans out. Each runtime's folder exports a `connect(env)` that returns one, or throws `unavailable`. */
export interface Runtime {
  readonly facts: RuntimeFacts;
  /** Builds the sandbox and its gateway, and starts no program. If it fails or is aborted, nothing is left. */
  open(plan: Plan, context: RunContext): Promise<Sandbox>;
  /** Hands a plan with `restart: always` over, and resolves once its program runs. Absent where none can be. */
  readonly deploy?: (plan: Plan, context: Omit<RunContext, "supervisor">) => Promise<Deployed>;
  /** Removes what runs that have died left behind, and resolves to each thing removed. `notify` hears of what stays. */
  prune(notify: RunContext["notify"]): Promise<Leftover[]>;
  /** The stopped sandboxes of plans with `keepAs`. Absent where none can be kept. */
  readonly kept?: KeptSandboxes;
  /** Absent on a runtime that has no images and networks to ask about. */
  readonly survey?: EngineSurvey;
}

export interface Deployed {
  image: string;
  /** The line that does what each of these commands of harness would. */
  commands: Record<"logs" | "exec" | "attach" | "wait" | "stop", string>;
}

export interface Leftover {
  /** `processes` are those of the kept sandbox `name`, which is stopped and stays. */
  kind: "container" | "network" | "lock" | "image" | "processes" | "job";
  name: string;
}

/** What planning must know of a runtime. */
export interface RuntimeFacts {
  name: RuntimeName;
  /** For people, as in "Docker 28.5.2". */
  description: string;
  /** Whether a sandbox's network can lead straight to the user's machine. Not so on Desktop or rootless engines. */
  bridgesToMachine: boolean;
  /** Whether uid 0 in the sandbox is the invoking user. */
  rootless: boolean;
  /** Present for an engine of a kind that harness is not tested on: a name for this one, as it is now. */
  untested?: string;
}

export interface RunContext {
  env: Environment;
  supervisor: Supervisor;
  /** Tells the user one line. */
  notify(message: string): void;
  /** Takes the output of long steps, such as building an image. */
  progress: Writable;
  signal: AbortSignal;
  /** With `false`, `close` may leave slow removals to another process. It still ends every program and the gateway. */
  waitForRemoval?: boolean;
  /** The process is harness's own, and not a program that uses the library. */
  ownsProcess?: boolean;
  /** The size of the main program's terminal at the start. */
  terminalSize?: TerminalSize;
  /** The main program's terminal will be plain streams with a size, not a terminal device, as in a detached run. */
  virtualTerminal?: boolean;
  /** Whether `exec` is likely to be called while `main` runs, so that it pays to prepare for that. */
  expectsExec?: boolean;
}

export interface Sandbox {
  /** The image in use, for the log. */
  readonly image: string | undefined;
  readonly gateway: GatewayControl | undefined;
  /** Starts one of the plan's programs. */
  start(stage: "setup" | "main", io: ProgramIo): Promise<RunningProgram>;
  /** Starts a further program, which sees the files, servers and processes of `main`. Several may run at once. */
  exec(program: Program, io: ProgramIo): Promise<RunningProgram>;
  /** Connects to a port in the sandbox, on a sealed network. */
  dial(port: number): Promise<Duplex>;
  /** Whether the kernel has killed a process of the sandbox at `resources.memoryBytes`. Ask before `close`. */
  ranOutOfMemory?(): Promise<boolean>;
  /** Freezes every process of the sandbox, and resolves to the function that lets them go on. */
  freeze?(): Promise<() => Promise<void>>;
  /** Resolves with the cause if the gateway or the engine is lost. It never rejects. */
  readonly failed: Promise<HarnessError>;
  /** Ends every program, stops the gateway and removes everything. Safe to call twice. */
  close(): Promise<void>;
}

export interface TerminalSize {
  rows: number;
  columns: number;
}

/** With `Program.terminal`, `stdin` and `stdout` are the user's terminal. A runtime never ends `stdout` or `stderr`. */
export interface ProgramIo {
  stdin?: Readable;
  stdout: Writable;
  stderr: Writable;
  /**
   * Called when a program with a terminal has stopped, as after Ctrl-Z, and the runtime has restored the terminal.
   * Once it resolves, the runtime takes the terminal again and continues the program. Without it, that happens at once.
   */
  onSuspend?(): Promise<void>;
}

export interface RunningProgram {
  /** The exit code, 128+N after a signal. It resolves once all output is written and the terminal is restored. */
  readonly exited: Promise<number>;
  /** SIGKILL ends the program with all that it started. A signal after the end does nothing. */
  signal(name: NodeJS.Signals): Promise<void>;
}

export interface KeptSandboxes {
  list(): Promise<KeptSandbox[]>;
  /** Resolves to whether there was one. */
  remove(name: string): Promise<boolean>;
}

export interface KeptSandbox {
  name: string;
  image: string;
  createdAt: string;
  running: boolean;
}

/** What `harness doctor` asks of an engine. */
export interface EngineSurvey {
  /** Neither pulls nor builds. */
  findImage(software: Software, context: Omit<RunContext, "supervisor">): Promise<{ name: string; present: boolean }>;
  /** Builds it if need be. */
  gatewayImage(context: Omit<RunContext, "supervisor">): Promise<string>;
  /** The CIDR of a subnet that a run could take now. Throws if the pool has none. */
  freeSubnet(pool: SubnetPool): Promise<string>;
}

/** A plan as objects that run in a cluster by themselves. */
export interface Manifests {
  objects: object[];
  /** The Secrets that the user must create. */
  secrets: { name: string; keys: string[] }[];
  /** The files whose content the objects show. */
  files: SandboxFile[];
}
