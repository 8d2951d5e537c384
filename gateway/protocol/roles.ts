/** The two sides of the control protocol. They call each other directly in one process, or over HTTP/2 between two. */
import type { Duplex } from "node:stream";
import type { Placement } from "./config.js";
import type { GatewayEntry } from "./records.js";

/** What a gateway needs from whoever runs it. */
export interface Supervisor {
  /** Resolves once the entries are in the log. After a rejection the gateway lets nothing more out. */
  record(entries: GatewayEntry[]): Promise<void>;
  /** Connects to a port on the loopback of the user's machine. The stream supports half-close. */
  dialMachine(port: number): Promise<Duplex>;
  /** Asks whether an unlisted host may be reached. A permanent approval also arrives through `changeRules`. */
  ask(host: string, port: number): Promise<boolean>;
}

export interface RuleChange {
  add: string[];
  remove: string[];
  /** The complete, updated lists, if the runtime gave the gateway more addresses for the new entries. */
  placement?: Pick<Placement, "spareAddresses" | "clients">;
}

/** What a supervisor may do to a running gateway. */
export interface GatewayControl {
  /** The run's CA certificate, when some host's TLS is opened. */
  readonly caCertificate: string | undefined;
  /** Resolves once the new rules hold and every tunnel that they no longer allow is cut. */
  changeRules(change: RuleChange): Promise<void>;
  /** Connects to a port of the sandbox, for a published port. The stream supports half-close. */
  dialSandbox(port: number): Promise<Duplex>;
  /** Cuts every tunnel, and resolves once their `close` entries are recorded. */
  stop(): Promise<void>;
  /** Resolves with the cause if the gateway ends without `stop`. It never rejects. */
  readonly failed: Promise<Error>;
}
