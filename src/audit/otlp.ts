/** Where a run's records are also sent, and their form in OTLP/HTTP with JSON. */
import { invalidInput } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { VERSION } from "../host/package.js";
import type { AuditRecord } from "./records.js";

export interface Collector {
  /** With the path for logs. It may hold a login. */
  url: string;
  headers: Record<string, string>;
}

type AnyValue = { stringValue: string } | { intValue: string } | { doubleValue: number } | { boolValue: boolean };

const SEVERITIES = {
  info: { severityNumber: 9, severityText: "INFO" },
  warn: { severityNumber: 13, severityText: "WARN" },
  error: { severityNumber: 17, severityText: "ERROR" },
};

/** A URL without a path gets the standard one. `name` is how messages call the setting. */
export function parseCollectorUrl(text: string, name: string): string {
  const url = /^\s*https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  // The text stays out of the message: it may hold a password.
  if (!url) throw invalidInput(`${name} is not an http or https URL.`, "Write it like http://otel.example.com:4318.");
  if (url.pathname === "/") url.pathname = "/v1/logs";
  return url.href;
}

/** Reads OpenTelemetry's own variables, which hold `name=value` pairs with commas between them. */
export function headersIn(env: Environment): Record<string, string> {
  const variable = env.OTEL_EXPORTER_OTLP_LOGS_HEADERS
    ? "OTEL_EXPORTER_OTLP_LOGS_HEADERS"
    : "OTEL_EXPORTER_OTLP_HEADERS";
  return parseHeaders(
    (env[variable] ?? "").split(",").filter((pair) => pair.trim()),
    variable,
  );
}

/** Each pair is `name=value`, with the value percent-encoded. */
export function parseHeaders(pairs: string[], source: string): Record<string, string> {
  try {
    const headers = pairs.map((pair) => {
      const [, name = "", encoded = ""] = /^\s*(.*?)\s*=(.*)$/s.exec(pair) ?? [];
      const value = decodeURIComponent(encoded.trim());
      if (!/^[\w-]+$/.test(name) || /[^ -~]/.test(value)) throw new Error("not a header");
      return [name, value];
    });
    return Object.fromEntries(headers);
  } catch {
    throw invalidInput(`${source} does not hold headers as NAME=VALUE.`, "Write it like Authorization=Bearer%20TOKEN.");
  }
}

/** The body is the record's line, so that a log can be rebuilt and verified from the collector's copy. */
export function encodeRecord(record: AuditRecord): string {
  const isRefusal = record.type === "decision" && record.decision === "deny";
  const severity = record.type === "end" && record.error ? "error" : isRefusal ? "warn" : "info";
  return JSON.stringify({
    timeUnixNano: `${Date.parse(record.time)}000000`,
    ...SEVERITIES[severity],
    eventName: `harness.${record.type}`,
    body: { stringValue: JSON.stringify(record) },
    attributes: attributesOf(record, "harness."),
  });
}

/** `records` are encoded. `start` is the run's first record. */
export function encodeRequest(records: string[], start: { user?: string; machine?: string }): string {
  const service = { "service.name": "harness", "service.version": VERSION };
  const resource = { attributes: attributesOf({ ...service, "host.name": start.machine, "user.name": start.user }) };
  const scopeLogs = `[{"scope":{"name":"harness"},"logRecords":[${records.join(",")}]}]`;
  return `{"resourceLogs":[{"resource":${JSON.stringify(resource)},"scopeLogs":${scopeLogs}}]}`;
}

/** Lists and objects are only in the body. */
function attributesOf(fields: object, prefix = ""): { key: string; value: AnyValue }[] {
  return Object.entries(fields).flatMap(([name, field]) => {
    const value = anyValueOf(field);
    return value ? [{ key: prefix + name, value }] : [];
  });
}

function anyValueOf(value: unknown): AnyValue | undefined {
  if (typeof value === "string") return { stringValue: value };
  if (typeof value === "boolean") return { boolValue: value };
  if (typeof value !== "number") return undefined;
  return Number.isSafeInteger(value) ? { intValue: String(value) } : { doubleValue: value };
}
