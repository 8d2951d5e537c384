import { once } from "node:events";
import { isIP } from "node:net";
import type { SecureContext } from "node:tls";
import { DuplexWire, WireStream } from "../streams/adapters.js";
import type { Wire } from "../streams/wire.js";
import { withDeadline } from "./faults.js";

/** The decrypted side of a TLS connection, and whether its two ends agreed on HTTP/2. */
export interface SecuredWire {
  wire: Wire;
  isHttp2: boolean;
}

/** Starts TLS towards a server. Nothing can be written until its certificate has been verified for the name. */
export type StartTls = (wire: Wire, host: string, offersHttp2?: boolean) => Promise<SecuredWire>;

export function verifiedTls(extraCa: string | undefined, timeoutMs: number): StartTls {
  let secureContext: SecureContext | undefined;
  return async (wire, host, offersHttp2) => {
    // Most runs never start TLS. Loading it and parsing Node's roots would add tens of milliseconds to their start.
    const { connect, createSecureContext, rootCertificates } = await import("node:tls");
    secureContext ??= createSecureContext(extraCa ? { ca: [...rootCertificates, extraCa] } : {});
    const socket = connect({
      socket: new WireStream(wire),
      host,
      servername: isIP(host) ? undefined : host,
      secureContext,
      ALPNProtocols: offersHttp2 ? ["h2", "http/1.1"] : ["http/1.1"],
      // Spelled out, so that NODE_TLS_REJECT_UNAUTHORIZED cannot turn it off.
      rejectUnauthorized: true,
    });
    const secured = new DuplexWire(socket, wire);
    try {
      await withDeadline(once(socket, "secureConnect"), timeoutMs);
      return { wire: secured, isHttp2: socket.alpnProtocol === "h2" };
    } catch (error) {
      socket.destroy();
      throw error;
    }
  };
}
