/**
 * The control protocol between two processes: one HTTP/2 session, with the gateway as the client.
 * One long-lived stream carries calls both ways. Each relayed connection is a stream of its own.
 */
import type { Http2Session } from "node:http2";
import type { GatewayConfig, Placement } from "./config.js";
import type { GatewayEntry } from "./records.js";
import type { RuleChange } from "./roles.js";

export const CALLS_PATH = "/calls";
/** Followed by the port. */
export const MACHINE_PATH = "/machine/";
/** Followed by the ticket that `dialSandbox` was given. */
export const SANDBOX_PATH = "/sandbox/";
/** On the answer to a dial that failed: the error's code. */
export const ERROR_HEADER = "x-error";

export interface GatewayCalls {
  start(argument: { config: GatewayConfig; placement: Placement }): Promise<{ caCertificate?: string }>;
  changeRules(change: RuleChange): Promise<void>;
  dialSandbox(argument: { port: number; ticket: string }): Promise<void>;
  ping(argument: null): Promise<void>;
  stop(argument: null): Promise<void>;
}

export interface SupervisorCalls {
  record(entries: GatewayEntry[]): Promise<void>;
  ask(argument: { host: string; port: number }): Promise<boolean>;
  /** An HTTP/2 server drops a client that resets many streams, so the gateway has the supervisor reset them. */
  reset(streamId: number): Promise<void>;
}

/** Node's defaults suit a public server. Here a long allowlist or many stalled streams would end the run. */
export const SESSION_OPTIONS = {
  maxSessionMemory: 4096,
  maxSessionInvalidFrames: 2 ** 31,
  peerMaxConcurrentStreams: 2 ** 16,
  settings: { initialWindowSize: 256 * 1024, maxFrameSize: 64 * 1024 },
};

export function widenWindow(session: Http2Session): void {
  session.setLocalWindowSize(4 * 1024 * 1024);
}
