/** The gateway's side of the control protocol. */
import { type ClientHttp2Session, type ClientHttp2Stream, connect } from "node:http2";
import { Duplex } from "node:stream";
import { startGateway } from "./index.js";
import { type Channel, channelOver } from "./protocol/channel.js";
import { splice } from "./protocol/reset.js";
import type { GatewayControl, Supervisor } from "./protocol/roles.js";
import {
  CALLS_PATH,
  ERROR_HEADER,
  type GatewayCalls,
  MACHINE_PATH,
  SANDBOX_PATH,
  SESSION_OPTIONS,
  type SupervisorCalls,
  widenWindow,
} from "./protocol/session.js";

/** Runs a gateway for the supervisor at the other end of `link`. Resolves when that supervisor is gone. */
export function runSupervised(link: Duplex): Promise<void> {
  const session = connect("http://supervisor", { ...SESSION_OPTIONS, createConnection: () => link });
  session.once("connect", () => widenWindow(session));
  const dial = async (path: string): Promise<Duplex> => {
    const stream = await openStream(session, path);
    return resetByRequest(stream, () => channel.call("reset", stream.id ?? 0).catch(() => {}));
  };
  const supervisor: Supervisor = {
    record: (entries) => channel.call("record", entries),
    ask: (host, port) => channel.call("ask", { host, port }),
    dialMachine: (port) => dial(MACHINE_PATH + port),
  };
  const calls = session.request({ ":method": "POST", ":path": CALLS_PATH });
  const channel: Channel<GatewayCalls, SupervisorCalls> = channelOver(calls, gatewayCalls(supervisor, dial));

  return new Promise((resolve) => {
    for (const part of [link, calls]) part.on("end", resolve).on("close", resolve).on("error", resolve);
    session.on("error", resolve);
  });
}

function gatewayCalls(supervisor: Supervisor, dial: (path: string) => Promise<Duplex>): GatewayCalls {
  let gateway: GatewayControl | undefined;
  const started = (): GatewayControl => {
    if (!gateway) throw new Error("the gateway has not started");
    return gateway;
  };
  return {
    async start({ config, placement }) {
      gateway = await startGateway({ config, placement, supervisor, ownsProcess: true });
      return { caCertificate: gateway.caCertificate };
    },
    async dialSandbox({ port, ticket }) {
      const connection = (await started().dialSandbox(port)).on("error", () => {});
      try {
        splice(connection, await dial(SANDBOX_PATH + ticket));
      } catch (error) {
        connection.destroy();
        throw error;
      }
    },
    changeRules: (change) => started().changeRules(change),
    ping: async () => {},
    stop: () => started().stop(),
  };
}

function openStream(session: ClientHttp2Session, path: string): Promise<ClientHttp2Stream> {
  return new Promise((resolve, reject) => {
    const stream = session.request({ ":method": "POST", ":path": path });
    stream.on("error", reject).on("close", () => reject(new Error("the supervisor closed the connection")));
    stream.on("response", (headers) => {
      if (headers[":status"] === 200) return resolve(stream);
      stream.resume().end();
      reject(Object.assign(new Error("the connection failed"), { code: headers[ERROR_HEADER] }));
    });
  });
}

/** The same stream, except that destroying it calls `requestReset` instead of sending a reset. */
function resetByRequest(stream: ClientHttp2Stream, requestReset: () => void): Duplex {
  const outer = new Duplex({
    read: () => stream.resume(),
    write: (chunk, _encoding, done) => stream.write(chunk, done),
    final: (done) => stream.end(done),
    destroy(error, done) {
      stream.removeAllListeners("data").resume();
      if (!stream.closed && !(stream.readableEnded && stream.writableEnded)) requestReset();
      done(error);
    },
  });
  stream.on("data", (chunk) => outer.push(chunk) || stream.pause());
  stream.on("end", () => outer.push(null));
  stream.on("error", () => outer.destroy(Object.assign(new Error("reset"), { code: "ECONNRESET" })));
  stream.on("close", () => (stream.readableEnded && !stream.aborted) || outer.destroy());
  return outer.on("error", () => {});
}
