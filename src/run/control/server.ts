import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { CONTROL_SOCKET } from "../../audit/store.js";
import { HarnessError, messageOf } from "../../errors.js";
import type { Answerer, Questions } from "../questions.js";
import { type ClientCalls, channelOn, type RunCalls, withSocketPath } from "./protocol.js";

export type ControlledRun = Omit<RunCalls, "attend">;

/** Listens on the control socket in a run's folder. Resolves to the function that closes it. */
export async function serveControl(
  folder: string,
  run: ControlledRun,
  questions?: Questions,
): Promise<() => Promise<void>> {
  const clients = new Set<Socket>();
  const server = createServer((client) => {
    clients.add(client);
    client.on("close", () => clients.delete(client));
    serveClient(client, run, questions);
  });
  await withSocketPath(folder, (path) => once(server.listen(path), "listening")).catch((error: unknown) => {
    throw new HarnessError("unavailable", `Cannot open the run's control socket in ${folder}: ${messageOf(error)}.`, {
      fix: "Point XDG_STATE_HOME at a folder on a local disk.",
      cause: error,
    });
  });
  return async () => {
    for (const client of clients) client.destroySoon();
    await new Promise((resolve) => server.close(resolve));
    rmSync(join(folder, CONTROL_SOCKET), { force: true });
  };
}

function serveClient(socket: Socket, run: ControlledRun, questions: Questions | undefined): void {
  const askClient: Answerer = (question, signal) => {
    signal.addEventListener("abort", () => client.call("withdraw", null).catch(() => {}));
    return client.call("ask", question);
  };
  const attend = (): void => void (questions && socket.on("close", questions.attach(askClient)));
  const client = channelOn<RunCalls, ClientCalls>(socket, { ...run, attend }, () => new Error("the client has gone"));
}
