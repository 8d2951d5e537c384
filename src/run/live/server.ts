import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { CONTROL_SOCKET } from "../../audit/store.js";
import { HarnessError, messageOf } from "../../errors.js";
import { type Reply, type Request, receive, send, withSocketPath } from "./channel.js";
import type { Answer, Answerer, Questions } from "./questions.js";

/** What another process may do to a run. */
export interface LiveRun {
  allow(entries: string[]): Promise<void>;
  revoke(entries: string[]): Promise<void>;
  cancel(): void;
}

/** Listens in the run's folder for `harness allow`, `revoke` and `audit follow`. */
export async function serveLiveRun(
  folder: string,
  run: LiveRun,
  questions?: Questions,
): Promise<{ close(): Promise<void> }> {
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
  return {
    async close() {
      for (const client of clients) client.destroySoon();
      await new Promise((resolve) => server.close(resolve));
      rmSync(join(folder, CONTROL_SOCKET), { force: true });
    },
  };
}

function serveClient(client: Socket, run: LiveRun, questions: Questions | undefined): void {
  let asked = 0;
  let settle = (_: Answer): void => {};
  const askClient: Answerer = (question, signal) =>
    new Promise((resolve) => {
      settle = resolve;
      send(client, { type: "question", id: ++asked, question });
      signal.addEventListener("abort", () => send(client, { type: "withdrawn" }));
    });

  const carryOut = async (request: Request): Promise<void> => {
    if (request.type === "allow" || request.type === "revoke") await run[request.type](request.entries);
    else if (request.type === "cancel") run.cancel();
    else if (request.type === "attend") client.on("close", questions?.attach(askClient) ?? (() => {}));
    else throw new HarnessError("unsupported", "The run was started by a version of harness that cannot do that.");
  };

  receive<Request>(client, (request) => {
    if (request.type !== "answer") {
      carryOut(request).then(
        () => send(client, { type: "done" }),
        (error: unknown) => send(client, failure(error)),
      );
    } else if (request.id === asked) settle(request.answer);
  });
}

function failure(error: unknown): Reply {
  const { code, fix } = error instanceof HarnessError ? error : { code: "gateway-failed" as const, fix: undefined };
  return { type: "failed", code, message: messageOf(error), fix };
}
