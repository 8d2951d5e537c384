import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { addAbortSignal } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { findLiveRun, readRun, runFolder, type StoredRun } from "../../audit/store.js";
import { type ErrorCode, HarnessError } from "../../errors.js";
import type { Folders } from "../../host/environment.js";
import type { Answerer } from "../questions.js";
import { type ClientCalls, channelOn, type RunCalls, withSocketPath } from "./protocol.js";

const REPLY_TIMEOUT_MS = 30_000;
const RETRY_MS = 100;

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
  const channel = channelOn<ClientCalls, RunCalls>(socket.on("close", withdraw), { ask, withdraw }, () =>
    hasEnded(run),
  );
  await channel.call("attend", null).catch(() => {});
}

async function reach(folders: Folders, run: StoredRun): Promise<Socket> {
  return withSocketPath(runFolder(folders, run.id), async (path) => {
    const socket = connect(path);
    await once(socket, "connect");
    return socket;
  }).catch((cause: unknown) => {
    if (!run.live) throw hasEnded(run);
    throw new HarnessError("unavailable", `Run ${run.id} takes no changes at present.`, {
      fix: "If it is still starting, try again in a moment.",
      cause,
    });
  });
}

/** An error that crossed a channel has lost its class. */
export function rethrow({ code = "gateway-failed", message, fix }: Error & { code?: ErrorCode; fix?: string }): never {
  throw new HarnessError(code, message, { fix });
}

function hasEnded(run: StoredRun): HarnessError {
  return new HarnessError("unavailable", `Run ${run.id} has ended.`, {
    fix: "`harness audit list` shows which runs are live.",
  });
}
