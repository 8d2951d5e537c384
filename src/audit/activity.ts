/** What was done in a run's sandbox, as far as its log says: `harness exec`, and the built-in agent's tool calls. */
import type { AuditRecord } from "./records.js";
import { plural, shorten } from "./wording.js";

const MAX_LISTED = 1_000;

export interface ExecDigest {
  exec: number;
  time: string;
  /** The start of the command line. The log has all of it. */
  command: string;
  /** Absent until the program has ended. */
  exitCode?: number;
}

export interface ToolCallDigest {
  call: number;
  time: string;
  name: string;
  /** The start of the command, pattern and path. */
  subject: string;
  /** Absent if the call needed no approval, or has had no answer. */
  approved?: boolean;
  /** Why it was denied, if nobody was asked. */
  why?: string;
  /** Absent until the call has ended. */
  isError?: boolean;
}

/** Joins the records of each exec and each tool call. It keeps the first thousand of either. */
export class Activity {
  readonly execs = new Map<number, ExecDigest>();
  readonly toolCalls = new Map<number, ToolCallDigest>();
  /** Includes the calls that were not kept. */
  toolCallCount = 0;

  add(record: AuditRecord): void {
    const { execs, toolCalls } = this;
    if (record.type === "exec" && execs.size < MAX_LISTED) {
      const { exec, time, command } = record;
      execs.set(exec, { exec, time, command: shorten(command.join(" ")) });
    } else if (record.type === "exec-end") update(execs.get(record.exec), { exitCode: record.exitCode });
    else if (record.type === "tool-call" && ++this.toolCallCount <= MAX_LISTED) {
      const { call, time, name, subject } = record;
      toolCalls.set(call, { call, time, name, subject: shorten(subject) });
    } else if (record.type === "approval") {
      update(toolCalls.get(record.call), { approved: record.approved, why: record.why && shorten(record.why) });
    } else if (record.type === "tool-end") update(toolCalls.get(record.call), { isError: record.isError });
  }
}

function update<Kept extends object>(kept: Kept | undefined, fields: Partial<Kept>): void {
  if (kept) Object.assign(kept, fields);
}

export function formatApproval({ approved, why }: ToolCallDigest): string {
  if (approved === undefined) return "-";
  if (approved) return "approved";
  return why ? "withheld" : "denied";
}

export function formatOutcome({ approved, isError }: ToolCallDigest): string {
  if (approved === false) return "not run";
  if (isError === undefined) return "no end";
  return isError ? "failed" : "done";
}

/** Says how many of a run's `count` tool calls are not listed, if any. */
export function formatUnlistedCalls(count: number): string | undefined {
  return count > MAX_LISTED ? `The log has ${plural(count - MAX_LISTED, "more tool call")}.` : undefined;
}
