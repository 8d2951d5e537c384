import { once } from "node:events";
import { isIP } from "node:net";
import { connect, createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import { DuplexWire, WireStream } from "../streams/adapters.js";
import type { Wire } from "../streams/wire.js";
import { withDeadline } from "./faults.js";

/** Starts TLS towards a server. Nothing can be written until its certificate has been verified for the name. */
export type StartTls = (wire: Wire, host: string) => Promise<Wire>;

export function verifiedTls(extraCa: string | undefined, timeoutMs: number): StartTls {
  let secureContext: SecureContext | undefined;
  return async (wire, host) => {
    secureContext ??= createSecureContext(extraCa ? { ca: [...rootCertificates, extraCa] } : {});
    const socket = connect({
      socket: new WireStream(wire),
      host,
      servername: isIP(host) ? undefined : host,
      secureContext,
      ALPNProtocols: ["http/1.1"],
      // Spelled out, so that NODE_TLS_REJECT_UNAUTHORIZED cannot turn it off.
      rejectUnauthorized: true,
    });
    const secured = new DuplexWire(socket);
    try {
      await withDeadline(once(socket, "secureConnect"), timeoutMs);
      return secured;
    } catch (error) {
      socket.destroy();
      throw error;
    }
  };
}
