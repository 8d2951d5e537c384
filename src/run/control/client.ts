import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { addAbortSignal } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { type ClusterCommands, findLiveRun, readRun, runFolder, type StoredRun } from "../../audit/store.js";
import { type ErrorCode, HarnessError } from "../../errors.js";
import type { Folders } from "../../host/environment.js";
import { isSuspended } from "../../host/owner.js";
import type { Answerer } from "../questions.js";
import { type ClientCalls, channelOn, type RunCalls, withSocketPath } from "./protocol.js";

const REPLY_TIMEOUT_MS = 30_000;
const STOP_TIMEOUT_MS = 60_000;
const RETRY_MS = 50;

/** Makes one call on a live run. `reference` is its id, a prefix of that, or its name. */
export async function callRun<Name extends keyof RunCalls>(
  folders: Folders,
  reference: string,
  name: Name,
  argument: Parameters<RunCalls[Name]>[0],
): Promise<StoredRun> {
  const run = findLiveRun(folders, reference);
  const socket = await reach(folders, run);
  const channel = channelOn<object, RunCalls>(socket, {}, () => hasEnded(run));
  socket.setTimeout(REPLY_TIMEOUT_MS, () => {
    const fix = "If it is suspended, resume it: the change then takes effect.";
    channel.close(new HarnessError("unavailable", `Run ${run.id} does not answer.`, { fix }));
  });
  await channel
    .call(name, argument)
    .catch(rethrow)
    .finally(() => socket.destroy());
  return run;
}

/** Asks a run to end, and resolves once it has. */
export async function stopRun(folders: Folders, id: string): Promise<void> {
  const deadline = Date.now() + STOP_TIMEOUT_MS;
  let isAsked = false;
  for (; isLive(folders, id); await sleep(RETRY_MS)) {
    // A run that is still starting has no socket yet.
    if (!isAsked) isAsked = await callRun(folders, id, "cancel", null).then(Boolean, () => false);
    if (Date.now() < deadline) continue;
    throw new HarnessError("unavailable", `Run ${id} has not ended after a minute.`, {
      fix: "If it is suspended, resume it. If it is building an image, interrupt it where it was started.",
    });
  }
}

export function isLive(folders: Folders, id: string): boolean {
  return readRun(folders, id)?.live === true;
}

/** Answers the questions of a run that has no answerer of its own, until the run ends or `signal` aborts. */
export async function attendRun(folders: Folders, id: string, answerer: Answerer, signal: AbortSignal): Promise<void> {
  // A run that is still starting has no socket yet.
  for (let run = readRun(folders, id); run?.live && !signal.aborted; run = readRun(folders, id)) {
    const socket = await reach(folders, run).catch(() => sleep(RETRY_MS, undefined));
    if (socket) return attend(addAbortSignal(signal, socket), run, answerer);
  }
}

async function attend(socket: Socket, run: StoredRun, answerer: Answerer): Promise<void> {
  let current = new AbortController();
  const withdraw = (): void => current.abort();
  const ask: ClientCalls["ask"] = (question) => {
    current = new AbortController();
    const answer = answerer(question, current.signal);
    // The question then goes to the next client.
    return answer.catch((error: unknown) => Promise.reject(error).finally(() => socket.destroy()));
  };
  const channel = channelOn<Pick<ClientCalls, "ask" | "withdraw">, RunCalls>(
    socket.on("close", withdraw),
    { ask, withdraw },
    () => hasEnded(run),
  );
  await channel.call("attend", null).catch(() => {});
}

export async function reach(folders: Folders, run: StoredRun): Promise<Socket> {
  return withSocketPath(runFolder(folders, run.id), async (path) => {
    const socket = connect(path);
    await once(socket, "connect");
    return socket;
  }).catch((cause: unknown) => {
    if (!run.live) throw hasEnded(run);
    throw new HarnessError("unavailable", `Run ${run.id} cannot be reached at present.`, {
      fix: "If it is still starting, try again in a moment.",
      cause,
    });
  });
}

/** A Deployment's run ends once the cluster has taken over, and from then on only kubectl reaches the program. */
export function refuseIfDeployed({ id, clusterCommands }: StoredRun, verb: keyof ClusterCommands): void {
  if (!clusterCommands) return;
  throw new HarnessError("unsupported", `Run ${id} left its program to the cluster.`, {
    fix: `Use: ${clusterCommands[verb]}`,
  });
}

/** The system accepts connections for a suspended process, so a client would wait for it without a word. */
export function refuseIfSuspended({ id, live, owner }: StoredRun): void {
  if (!live || !isSuspended(owner)) return;
  throw new HarnessError("unavailable", `Run ${id} is suspended.`, {
    fix: `Resume it with \`fg\` in the shell that started it. Its process is ${owner.pid}.`,
  });
}

/** Throws an error that came over a channel as the `HarnessError` that it was. */
export function rethrow({
  code = "gateway-failed",
  message,
  fix,
}: {
  code?: ErrorCode;
  message: string;
  fix?: string;
}): never {
  throw new HarnessError(code, message, { fix });
}

export function hasEnded(run: StoredRun): HarnessError {
  return new HarnessError("unavailable", `Run ${run.id} has ended.`, {
    fix: "`harness ps` shows which runs are live.",
  });
}
