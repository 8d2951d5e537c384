import { type Readable, Writable } from "node:stream";
import type { AgentEvent } from "../agents/events.js";
import type { AuditRecord } from "../audit/records.js";
import type { Approver } from "../builtin/loop.js";
import { explained } from "../errors.js";
import type { Environment } from "../host/environment.js";
import type { HostFacts } from "../plan/facts.js";
import type { Plan } from "../runtimes/plan.js";
import type { ProgramIo } from "../runtimes/runtime.js";
import { checkShapes, type Shapes } from "../spec/shapes.js";
import type { Answerer } from "./questions.js";
import type { RunResult } from "./result-file.js";

/** A run that has begun. */
export interface Run {
  readonly id: string;
  /** Whether a background process owns it. For a workflow file that is known once `started` has settled. */
  readonly detached: boolean;
  /** Resolves to true once the program runs, and to false if the run ends first. It rejects as `result` does. */
  started(): Promise<boolean>;
  /** Settles once the sandbox is gone. It rejects only if harness itself refused or failed. */
  readonly result: Promise<RunResult>;
  /** Sends the program a signal, as `docker kill` does. */
  signal(name: NodeJS.Signals): void;
  /** Ends the program: SIGTERM, and SIGKILL three seconds later. */
  cancel(): void;
  allow(...entries: string[]): Promise<void>;
  revoke(...entries: string[]): Promise<void>;
  /** What the gateway has allowed and refused so far, for people. Empty for a run without one. */
  summary(): string;
}

/** How a run is tied to the program that starts it. The library reads no input and prints nothing unless told to. */
export interface RunOptions {
  /** Where relative paths start. The default is the current folder. */
  cwd?: string;
  /** Stands for the variables of the user's machine, not the sandbox's. The default is `process.env`. */
  env?: Environment;
  stdin?: Readable;
  stdout?: Writable;
  stderr?: Writable;
  /** Gives the program a terminal. `stdin` and `stdout` must then be one. */
  terminal?: boolean;
  /** Cancels the run. */
  signal?: AbortSignal;
  /** With `false`, the result does not wait for the engine to remove the stopped gateway and the network. */
  waitForRemoval?: boolean;
  /** Answers the questions of `ask` mode. Without it they go to `harness audit follow`. */
  ask?: Answerer;
  /** Decides on the built-in agent's calls above `agent.askAbove`. Without it, a chat asks on its terminal. */
  approve?: Approver;
  onNotice?(message: string): void;
  /**
   * Called when a program with a terminal has stopped, as after Ctrl-Z. The terminal is restored and the sandbox frozen
   * until it resolves. Without it, the program goes on at once.
   */
  onSuspend?(): Promise<void>;
  /** Gets each audit record once it is in the log. */
  onRecord?(record: AuditRecord): void;
  /** Gets the agent's events, in a run with `agent.json` or a budget. */
  onEvent?(event: AgentEvent): void;
}

/** What the background process of a detached run adds. */
export interface Background {
  /** The main program's streams. Set-up and image builds write to the options' `stderr`. */
  io: ProgramIo;
  /** Present if the program has a terminal. Returns the function that ends the viewing. */
  attach?(viewer: ProgramIo): () => void;
  onStart(exited: Promise<number>): void;
}

export interface HostOptions extends RunOptions {
  /** The process is harness's own, and not a program that uses the library. */
  ownsProcess?: boolean;
  background?: Background;
  /** Makes the agent speak the Agent Client Protocol on `stdin` and `stdout`. It is told the plan before anything starts. */
  acp?(plan: Plan, facts: HostFacts): void;
}

export type SettledOptions = HostOptions & Required<Pick<RunOptions, "cwd" | "env" | "stdout" | "stderr" | "onNotice">>;

export const OPTION_SHAPES: Shapes<RunOptions> = {
  cwd: "string",
  env: "object",
  terminal: "boolean",
  signal: "object",
  waitForRemoval: "boolean",
  stdin: "object",
  stdout: "object",
  stderr: "object",
  approve: "function",
  ask: "function",
  onNotice: "function",
  onSuspend: "function",
  onRecord: "function",
  onEvent: "function",
};

/** An `egress` that was put here, and not into the spec, would leave the network open. */
export function checkOptions(options: RunOptions): void {
  checkShapes("The second argument", options, OPTION_SHAPES);
}

export function withDefaults(options: HostOptions): SettledOptions {
  const discard = (): Writable => new Writable({ write: (_chunk, _encoding, done) => done() });
  return {
    ...options,
    cwd: options.cwd ?? currentFolder(),
    env: options.env ?? process.env,
    stdout: options.stdout ?? discard(),
    stderr: options.stderr ?? discard(),
    onNotice: options.onNotice ?? (() => {}),
  };
}

function currentFolder(): string {
  try {
    return process.cwd();
  } catch (error) {
    throw explained(error);
  }
}
