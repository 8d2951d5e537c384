import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { addAbortSignal } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { findLiveRun, readRun, runFolder, type StoredRun } from "../../audit/store.js";
import { HarnessError } from "../../errors.js";
import type { Folders } from "../../host/environment.js";
import { type Reply, type Request, receive, send, withSocketPath } from "./channel.js";
import type { Answerer } from "./questions.js";

const REPLY_TIMEOUT_MS = 30_000;
const RETRY_MS = 100;

/** Resolves once the entries hold. `runRef` is an id, a prefix of one, or a name. */
export function allowOnRun(folders: Folders, runRef: string, entries: string[]): Promise<StoredRun> {
  return call(folders, runRef, { type: "allow", entries });
}

/** Resolves once the entries are gone and the tunnels that relied on them are cut. */
export function revokeOnRun(folders: Folders, runRef: string, entries: string[]): Promise<StoredRun> {
  return call(folders, runRef, { type: "revoke", entries });
}

/** Asks the run to stop, and does not wait until it has. */
export function cancelRun(folders: Folders, runRef: string): Promise<StoredRun> {
  return call(folders, runRef, { type: "cancel" });
}

/** Answers the questions of a run that has no answerer of its own, until the run ends or `signal` aborts. */
export async function attendRun(folders: Folders, id: string, answerer: Answerer, signal: AbortSignal): Promise<void> {
  // A run that is still starting has no socket yet.
  for (let run = readRun(folders, id); run?.live && !signal.aborted; run = readRun(folders, id)) {
    const socket = await reach(folders, run).catch(() => sleep(RETRY_MS, undefined));
    if (socket) return attend(addAbortSignal(signal, socket), answerer);
  }
}

function attend(socket: Socket, answerer: Answerer): void {
  let current = new AbortController();
  socket.on("close", () => current.abort());
  receive<Reply>(socket, (reply) => {
    if (reply.type === "withdrawn") current.abort();
    if (reply.type !== "question") return;
    current = new AbortController();
    answerer(reply.question, current.signal).then(
      (answer) => send(socket, { type: "answer", id: reply.id, answer }),
      () => socket.destroy(),
    );
  });
  send(socket, { type: "attend" });
}

async function call(folders: Folders, runRef: string, request: Request): Promise<StoredRun> {
  const run = findLiveRun(folders, runRef);
  const socket = await reach(folders, run);
  return new Promise<StoredRun>((resolve, reject) => {
    socket.on("close", () => reject(notLive(run)));
    socket.setTimeout(REPLY_TIMEOUT_MS, () => {
      const fix = "If it is suspended, resume it: the change then takes effect.";
      reject(new HarnessError("unavailable", `Run ${run.id} does not answer.`, { fix }));
    });
    receive<Reply>(socket, (reply) =>
      reply.type === "failed" ? reject(new HarnessError(reply.code, reply.message, { fix: reply.fix })) : resolve(run),
    );
    send(socket, request);
  }).finally(() => socket.destroy());
}

async function reach(folders: Folders, run: StoredRun): Promise<Socket> {
  return withSocketPath(runFolder(folders, run.id), async (path) => {
    const socket = connect(path);
    await once(socket, "connect");
    return socket;
  }).catch((cause: unknown) => {
    if (!run.live) throw notLive(run);
    throw new HarnessError("unavailable", `Run ${run.id} takes no changes at present.`, {
      fix: "If it is still starting, try again in a moment.",
      cause,
    });
  });
}

function notLive(run: StoredRun): HarnessError {
  return new HarnessError("unavailable", `Run ${run.id} has ended.`, {
    fix: "`harness audit list` shows which runs are live.",
  });
}
