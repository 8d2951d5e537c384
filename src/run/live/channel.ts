/**
 * The control socket of a live run: JSON Lines over a Unix socket. Its folder is the user's alone and is never
 * mounted into a sandbox, and that is all the authentication there is.
 */
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { CONTROL_SOCKET } from "../../audit/store.js";
import type { ErrorCode } from "../../errors.js";
import type { Answer, Question } from "./questions.js";

export type Request =
  | { type: "allow" | "revoke"; entries: string[] }
  | { type: "cancel" }
  /** Offers to answer the run's questions for as long as the connection lasts. */
  | { type: "attend" }
  | { type: "answer"; id: number; answer: Answer };

export type Reply =
  | { type: "done" }
  | { type: "failed"; code: ErrorCode; message: string; fix?: string }
  | { type: "question"; id: number; question: Question }
  | { type: "withdrawn" };

/** macOS has room for 104 bytes and Linux for 108. A longer path is cut short without an error. */
const MAX_SOCKET_PATH_BYTES = 103;

/** Calls `use` with a path to the folder's socket that is short enough, by way of a passing link if need be. */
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

export function send(socket: Socket, message: Request | Reply): void {
  if (socket.writable) socket.write(`${JSON.stringify(message)}\n`);
}

/** Hands each message to `handle`. Any fault closes the socket, so `close` is the one event to watch. */
export function receive<Message>(socket: Socket, handle: (message: Message) => void): void {
  const hangUp = (): void => void socket.destroy();
  socket.on("error", hangUp);
  createInterface({ input: socket })
    .on("error", hangUp)
    .on("line", (line) => {
      try {
        handle(JSON.parse(line) as Message);
      } catch {
        hangUp();
      }
    });
}
