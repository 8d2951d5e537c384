import { formatApproval, formatOutcome, formatUnlistedCalls } from "../../audit/activity.js";
import { type Advice, adviseOn, formatAdvice } from "../../audit/advice.js";
import { conclusionOf, type Digest, digestLog, factsOf } from "../../audit/digest.js";
import type { LogSource } from "../../audit/source.js";
import { type Destination, type Failure, refusalsOf } from "../../audit/tally.js";
import { formatModelUsage } from "../../audit/usage.js";
import {
  formatBytes,
  formatCount,
  formatDestination,
  formatOthers,
  formatTime,
  formatTotals,
} from "../../audit/wording.js";
import { notify, print, printJson, sections, table } from "../output.js";

interface ShowOptions {
  verdict?: "allow" | "deny";
  host?: string;
  json?: boolean;
}

export async function show(source: LogSource, { verdict, host, json }: ShowOptions): Promise<void> {
  const digest = await digestLog(source, { host });
  const reached = verdict === "deny" ? [] : digest.reached;
  const failed = verdict === "deny" ? [] : digest.failed;
  const refused = verdict === "allow" ? [] : adviseOn(refusalsOf(digest.destinations));
  const {
    file: logFile,
    runs,
    start,
    end,
    changes,
    execs,
    toolCalls,
    toolCallCount,
    totals,
    others,
    verification,
  } = digest;
  const usage = digest.usage.length > 0 ? digest.usage : undefined;
  if (json) {
    const traffic = reached.map(({ refusals: _, ...destination }) => destination);
    printJson({
      logFile,
      runs,
      start,
      end,
      changes,
      totals,
      reached: traffic,
      failed,
      refused,
      others,
      verification,
      execs,
      toolCalls,
      toolCallCount,
      usage,
    });
    return;
  }
  const rest = host === undefined ? formatOthers(others) : undefined;
  const parts = [
    overview(digest),
    reachedTable(reached),
    failedTable(failed),
    refusedTable(refused),
    headed(
      ["MODEL USAGE"],
      digest.usage.map((row) => [formatModelUsage(row)]),
    ),
    changesTable(digest),
    toolCallsTable(digest),
    formatUnlistedCalls(toolCallCount),
    execsTable(digest),
  ];
  print([...parts, rest && `Too many to list: ${rest}.`].filter(Boolean).join("\n\n"));
  for (const { line, message } of verification.problems) notify(`Line ${line}: ${message}`);
}

function overview(digest: Digest): string {
  const { headline, detail } = conclusionOf(digest);
  const facts = [["Run", digest.start?.run ?? "-"], ...factsOf(digest), ["Traffic", formatTotals(digest.totals)]];
  return `${headline}. ${detail}\n\n${sections({ ...Object.fromEntries(facts), Log: digest.file })}`;
}

function reachedTable(reached: Destination[]): string {
  return headed(
    ["REACHED", "COUNT", "SENT", "RECEIVED", "REASON", "ENTRY"],
    reached.map((each) => [
      formatDestination(each),
      formatCount(each.allowed),
      formatBytes(each.bytesUp),
      formatBytes(each.bytesDown),
      each.allowedAs ?? "-",
      each.rule ?? "-",
    ]),
  );
}

function failedTable(failed: Failure[]): string {
  return headed(
    ["FAILED", "COUNT", "ERROR"],
    failed.map((each) => [formatDestination(each), formatCount(each.count), each.error]),
  );
}

function refusedTable(refused: Advice[]): string {
  return headed(
    ["REFUSED", "COUNT", "REASON", "ADVICE"],
    refused.map((each) => [formatDestination(each), formatCount(each.count), each.reason, formatAdvice(each)]),
  );
}

function changesTable({ changes }: Digest): string {
  return headed(
    ["CHANGED", "ACTION", "BY"],
    changes.map(({ rule, action, by }) => [rule, action, by]),
  );
}

function toolCallsTable({ toolCalls }: Digest): string {
  return headed(
    ["CALL", "TOOL", "APPROVAL", "OUTCOME", "SUBJECT"],
    toolCalls.map((each) => [String(each.call), each.name, formatApproval(each), formatOutcome(each), each.subject]),
  );
}

function execsTable({ execs }: Digest): string {
  return headed(
    ["EXEC", "EXIT CODE", "COMMAND"],
    execs.map(({ time, exitCode, command }) => [formatTime(time), String(exitCode ?? "-"), command]),
  );
}

function headed(headings: string[], rows: string[][]): string {
  return rows.length > 0 ? table([headings, ...rows]) : "";
}
