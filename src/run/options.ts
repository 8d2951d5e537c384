import { type Readable, Writable } from "node:stream";
import type { AgentEvent } from "../agents/events.js";
import type { AuditRecord } from "../audit/records.js";
import { explained } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { checkShapes, type Shapes } from "../spec/shapes.js";
import type { Answerer } from "./questions.js";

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
  onNotice?(message: string): void;
  /** Gets each audit record once it is in the log. */
  onRecord?(record: AuditRecord): void;
  /** Gets the agent's events, in a run with `agent.json` or a budget. */
  onEvent?(event: AgentEvent): void;
}

export type SettledOptions = RunOptions & Required<Pick<RunOptions, "cwd" | "env" | "stdout" | "stderr" | "onNotice">>;

export const OPTION_SHAPES: Shapes<RunOptions> = {
  ...{ cwd: "string", env: "object", terminal: "boolean", signal: "object", waitForRemoval: "boolean" },
  ...{ stdin: "object", stdout: "object", stderr: "object" },
  ...{ ask: "function", onNotice: "function", onRecord: "function", onEvent: "function" },
};

/** An `egress` that was put here, and not into the spec, would leave the network open. */
export function checkOptions(options: RunOptions): void {
  checkShapes("The second argument", options, OPTION_SHAPES);
}

export function withDefaults(options: RunOptions): SettledOptions {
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
