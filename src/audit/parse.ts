import type { AuditRecord } from "./records.js";

type Fields = Record<string, unknown>;

const MAX_NAME_LENGTH = 1_024;

const isText = (value: unknown): value is string => typeof value === "string";
const isName = (value: unknown): boolean => isText(value) && value.length <= MAX_NAME_LENGTH;
const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 0;
const isTexts = (value: unknown): boolean => Array.isArray(value) && value.every(isText);
const isObject = (value: unknown): value is Fields => typeof value === "object" && value !== null;
const optional = (value: unknown, fits: (value: unknown) => boolean): boolean => value === undefined || fits(value);

const isSecrets = (value: unknown): boolean =>
  Array.isArray(value) && value.every((secret) => isObject(secret) && isText(secret.name) && isTexts(secret.hosts));
const isRefs = (value: unknown): boolean =>
  Array.isArray(value) && value.every((update) => isObject(update) && isText(update.ref));
const hasVersion = (value: unknown): value is Fields => isObject(value) && isName(value.version);
const isPackage = (value: unknown): boolean => hasVersion(value) && isName(value.ecosystem) && isName(value.name);
const isLimits = (value: unknown): boolean =>
  isObject(value) &&
  optional(value.total, isCount) &&
  isObject(value.perHost) &&
  Object.values(value.perHost).every(isCount);

/** Checks the fields that readers use. A schema library would be the slowest step in reading a million records. */
const SHAPES = new Map<unknown, (record: Fields) => boolean>([
  [
    "decision",
    (record) =>
      isCount(record.id) &&
      (record.decision === "allow" || record.decision === "deny") &&
      isName(record.via) &&
      isName(record.host) &&
      isName(record.reason) &&
      optional(record.port, isCount) &&
      optional(record.count, isCount) &&
      optional(record.refs, isRefs) &&
      optional(record.package, isPackage) &&
      optional(record.mutations, isTexts) &&
      [record.rule, record.address, record.method, record.path, record.why].every((value) => optional(value, isText)),
  ],
  [
    "close",
    (record) =>
      [record.id, record.bytesUp, record.bytesDown, record.ms].every(Number.isFinite) && optional(record.error, isText),
  ],
  [
    "start",
    (record) =>
      [record.version, record.runtime, record.network].every(isText) &&
      [record.image, record.policyHash, record.mode, record.upstreamProxy].every((value) => optional(value, isText)) &&
      [record.user, record.machine, record.workspace, record.agent, record.program].every((value) =>
        optional(value, isText),
      ) &&
      isTexts(record.rules) &&
      optional(record.requestRules, isTexts) &&
      optional(record.git, isTexts) &&
      optional(record.cooldown, isText) &&
      optional(record.cooldownExcept, isTexts) &&
      optional(record.usageLimits, (limits) => isObject(limits) && Object.values(limits).every(Number.isFinite)) &&
      optional(record.secrets, isSecrets) &&
      optional(record.uploadLimits, isLimits),
  ],
  [
    "held-back",
    ({ ecosystem, name, count, versions }) =>
      isName(ecosystem) && isText(name) && isCount(count) && Array.isArray(versions) && versions.every(hasVersion),
  ],
  [
    "usage",
    (record) =>
      isName(record.model) &&
      [record.inputTokens, record.outputTokens, record.cacheReadTokens, record.cacheWriteTokens].every(isCount) &&
      optional(record.costUsd, Number.isFinite),
  ],
  ["policy", (record) => [record.action, record.rule, record.by].every(isText)],
  ["exec", (record) => isCount(record.exec) && isTexts(record.command)],
  ["exec-end", (record) => isCount(record.exec) && Number.isInteger(record.exitCode)],
  [
    "end",
    ({ exitCode, error, keyId }) => Number.isInteger(exitCode) && optional(error, isText) && optional(keyId, isName),
  ],
  ["tool-call", (record) => isCount(record.call) && isName(record.name) && isText(record.subject)],
  [
    "approval",
    (record) => isCount(record.call) && typeof record.approved === "boolean" && optional(record.why, isText),
  ],
  ["tool-end", (record) => isCount(record.call) && typeof record.isError === "boolean"],
]);

/** The record on a line, if it holds one. Unknown fields and types pass, so that later versions can add some. */
export function parseRecord(line: string): AuditRecord | undefined {
  let record: unknown;
  try {
    record = JSON.parse(line);
  } catch {
    return undefined;
  }
  const sound =
    isObject(record) &&
    record.v === 1 &&
    isCount(record.seq) &&
    isName(record.time) &&
    isName(record.run) &&
    isName(record.prev) &&
    isName(record.type) &&
    (SHAPES.get(record.type)?.(record) ?? true);
  return sound ? (record as AuditRecord) : undefined;
}

/** Whether an unreadable line is the start of a record, as a crash or a full disk leaves it. */
export function looksCutOff(line: string): boolean {
  const opening = '{"v":1,"seq":';
  return line !== "" && (line.startsWith(opening) || opening.startsWith(line));
}
