import type { AdmittedConnection } from "./admission/connection.js";
import type { Gate } from "./admission/gate.js";
import type { HeldBytes } from "./filters/body.js";
import type { Inspection } from "./inspection/inspection.js";
import type { GatewayLimits } from "./limits.js";
import type { ParentProxy } from "./outbound/parent-proxy.js";
import type { StartTls } from "./outbound/verified-tls.js";
import type { Wire } from "./streams/wire.js";

/** How a connection reached the HTTP server. Inside a tunnel, the target has already been admitted. */
export type Entrance =
  { kind: "proxy" | "direct" } | { kind: "tunnel"; tunnel: AdmittedConnection; isSecure: boolean; isHttp2: boolean };

/** What listeners, tunnels and the HTTP server share. */
export interface Context {
  gate: Gate;
  limits: GatewayLimits;
  heldBytes: HeldBytes;
  parent: ParentProxy | undefined;
  startTls: StartTls;
  /** Present only when a filter is configured. */
  inspection: Inspection | undefined;
  /** Hands a connection to the HTTP server, which is loaded on first use: most runs only open tunnels. */
  serveHttp(client: Wire, entrance: Entrance): Promise<void>;
}
