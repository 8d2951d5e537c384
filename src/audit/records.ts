/** The stored format. schemas/audit-record.schema.json describes the same for other programs. */

import { hash } from "node:crypto";
import type { EgressMode } from "../../gateway/policy/spec.js";
import type { UploadLimits } from "../../gateway/protocol/config.js";
import type { DecisionEntry, GatewayEntry } from "../../gateway/protocol/records.js";
import type { UsageLimits } from "../../gateway/protocol/usage.js";

export interface StartEntry {
  type: "start";
  version: string;
  runtime: string;
  image?: string;
  /** The account that started the run, and the host name of its machine. Older logs lack `user` to `program`. */
  user?: string;
  machine?: string;
  workspace?: string;
  agent?: string;
  /** Without its arguments, which may hold a prompt or a secret. */
  program?: string;
  /** The SHA-256 of the company's policy, if the machine has one. */
  policyHash?: string;
  /** Only `gateway` has decisions: on the other networks nothing sees the traffic. */
  network: "gateway" | "open" | "existing" | "machine-only";
  mode?: EgressMode;
  rules: string[];
  requestRules?: string[];
  git?: string[];
  cooldown?: string;
  cooldownExcept?: string[];
  secrets?: { name: string; hosts: string[] }[];
  uploadLimits?: UploadLimits;
  usageLimits?: UsageLimits;
  /** Without credentials. */
  upstreamProxy?: string;
}

export interface PolicyEntry {
  type: "policy";
  action: "add" | "remove";
  rule: string;
  by: "cli" | "library" | "ask" | "setup";
}

/** A further program that `harness exec` starts in the sandbox. */
interface ExecEntry {
  type: "exec";
  /** Counts the run's further programs, from 1. */
  exec: number;
  command: string[];
  cwd: string;
  terminal: boolean;
}

interface ExecEndEntry {
  type: "exec-end";
  exec: number;
  exitCode: number;
}

/** A tool call of the built-in agent, recorded before it has any effect. */
interface ToolCallEntry {
  type: "tool-call";
  /** Counts the run's calls, from 1. */
  call: number;
  name: string;
  /** The command, pattern and path. What is written to a file is not logged. */
  subject: string;
}

interface ApprovalEntry {
  type: "approval";
  call: number;
  approved: boolean;
  /** Why it was denied, if nobody was asked. */
  why?: string;
}

interface ToolEndEntry {
  type: "tool-end";
  call: number;
  isError: boolean;
}

type ToolEntry = ToolCallEntry | ApprovalEntry | ToolEndEntry;

export interface Totals {
  /** Connections and requests that went out. Name lookups and overturned verdicts do not count. */
  allowed: number;
  refused: number;
  bytesUp: number;
  bytesDown: number;
  /** Present if a connection has no `close` record, so that its bytes are missing: it is open, or the gateway died. */
  incomplete?: true;
}

interface EndEntry {
  type: "end";
  exitCode: number;
  error?: string;
  totals: Totals;
}

export type AuditEntry = GatewayEntry | StartEntry | PolicyEntry | ExecEntry | ExecEndEntry | ToolEntry | EndEntry;

/** What the log adds to each entry. */
export interface Stamp {
  v: 1;
  /** The record's line in its file, from 1. It goes on counting when a further run is appended. */
  seq: number;
  time: string;
  run: string;
  /** The hash of the line before. */
  prev: string;
}

export type EndRecord = EndEntry & Stamp & { keyId?: string; signature?: string; seal: string };

export type AuditRecord = (Exclude<AuditEntry, EndEntry> & Stamp) | EndRecord;

export type Decision = DecisionEntry & Stamp;

/** The `prev` of a file's first record. */
export const CHAIN_START = "0".repeat(64);

/** A `start` record holds every rule, and an allowlist may be 16 MB. */
export const MAX_LINE_BYTES = 32_000_000;

/** The SHA-256 of a line as UTF-8, without its line end. */
export function hashLine(line: string | Buffer): string {
  return hash("sha256", line);
}

/** No later line holds the hash of an `end` record, so it gets a `seal`: its own hash, taken without that field. */
export function seal(line: string): string {
  return `${line.slice(0, -1)},"seal":"${hashLine(line)}"}`;
}

export function isSealed(line: string): boolean {
  return line === seal(`${line.slice(0, line.lastIndexOf(',"seal":'))}}`);
}
