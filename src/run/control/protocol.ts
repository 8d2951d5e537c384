/**
 * The control socket of a live run: a `Channel` over a Unix socket in the run's folder. That folder is the user's
 * alone and is hidden from every sandbox, so the socket needs no other authentication.
 */
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { type Channel, channelOver, type Methods } from "../../../gateway/protocol/channel.js";
import { CONTROL_SOCKET } from "../../audit/store.js";
import type { Answer, Question } from "../questions.js";

/** What another process may ask of a run. */
export interface RunCalls {
  /** Resolves once the entries hold. */
  allow(entries: string[]): Promise<void>;
  /** Resolves once the entries are gone and the tunnels that relied on them are cut. */
  revoke(entries: string[]): Promise<void>;
  /** Asks the run to stop, and does not wait until it has. */
  cancel(_: null): void;
  /** Offers to answer the run's questions for as long as the connection lasts. */
  attend(_: null): void;
}

/** What a run may ask of a client that has offered it. */
export interface ClientCalls {
  ask(question: Question): Promise<Answer>;
  /** The last question no longer needs an answer. */
  withdraw(_: null): void;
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
