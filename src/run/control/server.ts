import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { CONTROL_SOCKET } from "../../audit/store.js";
import { HarnessError, messageOf } from "../../errors.js";
import { once as onlyOnce } from "../../host/async.js";
import type { ProgramIo } from "../../runtimes/runtime.js";
import type { Answerer, Questions } from "../questions.js";
import { Stopper } from "../stopper.js";
import { type ClientCalls, channelOn, type ExecRequest, type RunCalls, withSocketPath } from "./protocol.js";
import { RemoteIo } from "./remote-io.js";

/** How long a client has to read what was last sent to it. */
const LINGER_MS = 1000;

/** What the control socket offers of a run. */
export interface ControlledRun extends Pick<RunCalls, "allow" | "revoke" | "cancel" | "signal"> {
  exec(request: ExecRequest, io: ProgramIo, stopper: Stopper, notify: (message: string) => void): Promise<number>;
  /** Returns the function that ends it. */
  attach(io: ProgramIo): () => void;
}

/** Listens on the control socket in a run's folder. Resolves to the function that closes it. */
export async function serveControl(
  folder: string,
  run: ControlledRun,
  questions?: Questions,
): Promise<() => Promise<void>> {
  const clients = new Set<Socket>();
  const execs = new Set<Promise<unknown>>();
  const server = createServer((client) => {
    clients.add(client);
    client.on("close", () => clients.delete(client));
    serveClient(client, run, questions, execs);
  });
  await withSocketPath(folder, (path) => once(server.listen(path), "listening")).catch((error: unknown) => {
    throw new HarnessError("unavailable", `Cannot open the run's control socket in ${folder}: ${messageOf(error)}.`, {
      fix: "Point XDG_STATE_HOME at a folder on a local disk.",
      cause: error,
    });
  });
  chmodSync(join(folder, CONTROL_SOCKET), 0o600);
  return async () => {
    // A further program that ended with the run still owes its client the exit code.
    const answered = Promise.allSettled(execs).then(() => setImmediate());
    if (execs.size > 0) await Promise.race([answered, sleep(LINGER_MS, undefined, { ref: false })]);
    for (const client of clients) client.destroySoon();
    const timer = setTimeout(() => clients.forEach((client) => void client.destroy()), LINGER_MS);
    await new Promise((resolve) => server.close(resolve));
    clearTimeout(timer);
    rmSync(join(folder, CONTROL_SOCKET), { force: true });
  };
}

function serveClient(
  socket: Socket,
  run: ControlledRun,
  questions: Questions | undefined,
  execs: Set<Promise<unknown>>,
): void {
  const io = onlyOnce(() => new RemoteIo(client));
  const stopper = new Stopper();
  const notify = (message: string): void => void client.call("notice", message).catch(() => {});
  const askClient: Answerer = (question, signal) => {
    signal.addEventListener("abort", () => client.call("withdraw", null).catch(() => {}));
    return client.call("ask", question);
  };
  const { allow, revoke, cancel, signal } = run;
  const calls: RunCalls = {
    allow,
    revoke,
    cancel,
    signal,
    attend: () => void (questions && socket.on("close", questions.attach(askClient))),
    exec({ size, ...request }) {
      io().resize(size);
      socket.on("close", () => stopper.hangUp());
      const exited = run.exec(request, io(), stopper, notify).finally(() => io().flush());
      execs.add(exited);
      return exited.finally(() => execs.delete(exited));
    },
    attach({ size }) {
      io().resize(size);
      socket.on("close", run.attach(io()));
    },
    input: (base64) => io().input(base64),
    resize: (size) => io().resize(size),
    signalJoined: (name) => stopper.forward(name),
  };
  const client = channelOn<RunCalls, ClientCalls>(socket, calls, () => new Error("the client has gone"));
}
