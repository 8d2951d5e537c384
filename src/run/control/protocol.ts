/**
 * The control socket of a live run: a `Channel` over a Unix socket in the run's folder. That folder is the user's
 * alone and is hidden from every sandbox, so the socket needs no other authentication.
 */
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { type Channel, channelOver, type Methods } from "../../../gateway/protocol/channel.js";
import { CONTROL_SOCKET } from "../../audit/store.js";
import type { TerminalSize } from "../../runtimes/runtime.js";
import type { Answer, Question } from "../questions.js";

/** A further program for a live sandbox. */
export interface ExecRequest {
  /** A line of shell, or a program with its arguments. */
  command: string | readonly string[];
  cwd?: string;
  env?: Record<string, string>;
  terminal: boolean;
  stdin: boolean;
}

interface RuleRequest {
  entries: string[];
  by: "cli" | "library";
}

/** What another process may ask of a run. A connection joins at most one program, by `exec` or by `attach`. */
export interface RunCalls {
  /** Resolves once the entries hold. */
  allow(request: RuleRequest): Promise<void>;
  /** Resolves once the entries are gone and the tunnels that relied on them are cut. */
  revoke(request: RuleRequest): Promise<void>;
  /** Asks the run to stop, and does not wait until it has. */
  cancel(_: null): void;
  /** Signals the main program. */
  signal(name: NodeJS.Signals): void;
  /** Offers to answer the run's questions for as long as the connection lasts. */
  attend(_: null): void;
  /** Resolves to the exit code. If the connection ends first, so does the program. */
  exec(request: ExecRequest & { size?: TerminalSize }): Promise<number>;
  /** Shows the screen of a detached run for as long as the connection lasts. */
  attach(request: { size?: TerminalSize }): void;
  /** Input for the joined program. `null` ends it. */
  input(base64: string | null): Promise<void>;
  resize(size: TerminalSize): void;
  signalJoined(name: NodeJS.Signals): void;
}

/** What a run may ask of a client: the first two after `attend`, and the rest once it has joined a program. */
export interface ClientCalls {
  ask(question: Question): Promise<Answer>;
  /** The last question no longer needs an answer. */
  withdraw(_: null): void;
  output(chunk: { stream: "stdout" | "stderr"; base64: string }): Promise<void>;
  notice(message: string): void;
  /** The program has stopped. Resolves when it is to go on. */
  suspend(_: null): Promise<void>;
}

/** macOS has room for 104 bytes and Linux for 108. A longer path is cut short without an error. */
const MAX_SOCKET_PATH_BYTES = 103;

/** Calls `use` with a path to the folder's socket that is short enough, through a temporary link if need be. */
export async function withSocketPath<T>(folder: string, use: (path: string) => Promise<T>): Promise<T> {
  const path = join(folder, CONTROL_SOCKET);
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES) return use(path);
  // Not os.tmpdir(), which may be long too.
  const shortcut = mkdtempSync("/tmp/harness-");
  try {
    symlinkSync(folder, join(shortcut, "run"));
    return await use(join(shortcut, "run", CONTROL_SOCKET));
  } finally {
    rmSync(shortcut, { recursive: true });
  }
}

/** Any fault closes the socket, and the calls under way then fail with what `lost` gives. */
export function channelOn<Local extends Methods<Local>, Remote extends Methods<Remote>>(
  socket: Socket,
  local: Local,
  lost: () => Error,
): Channel<Local, Remote> {
  const channel = channelOver<Local, Remote>(socket, local);
  socket.on("error", () => {}).on("close", () => channel.close(lost()));
  return channel;
}
