/**
 * Names the line of a bad entry. A run checks its entries with no idea of where they were written, so when it refuses
 * one, each entry of the files is checked alone to find the one that gives the same error.
 */
import { readBudget } from "../egress/budget.js";
import { readCooldown } from "../egress/cooldown.js";
import { readGitRules } from "../egress/git.js";
import { type ListContext, readEgress, readRequestRules } from "../egress/list.js";
import { HarnessError, messageOf } from "../errors.js";
import { readEnvFiles } from "../host/env-file.js";
import type { Environment } from "../host/environment.js";
import { parsePublishedPort, parseUploadLimits, readEgressFacts, readUpstreamProxy } from "../plan/input/egress.js";
import { readSecrets } from "../plan/input/secrets.js";
import { readVolume } from "../plan/input/volumes.js";
import { YamlDocument } from "../spec/file/document.js";
import { OPTIONS } from "../spec/options.js";
import { parseCooldown } from "../spec/quantities.js";
import { nameOf, rowsOf } from "../spec/row.js";
import type { RunSpec, Volume } from "../spec/spec.js";
import { patternOf } from "../workspace/hide.js";
import type { Layer } from "./layers.js";

/** A file's entries, by option. It is plain data, since a detached run takes it along. */
export interface WrittenEntries {
  file: string;
  text: string;
  options: { key: keyof RunSpec; entries: unknown[] }[];
}

type Check = (entry: string, context: ListContext) => unknown;

const list: Check = (entry, context) => readEgress([entry], context);
/** A secret's value may come from anywhere, so here every variable has one. */
const ANY_VALUE: Environment = new Proxy({}, { get: () => "value" });

const CHECKS: Partial<Record<keyof RunSpec, Check>> = {
  egress: list,
  allow: list,
  setupEgress: list,
  allowRequests: (rule) => readRequestRules([rule]),
  git: (rule) => readGitRules([rule], { rules: [], localOnly: false }),
  cooldownExcept: (name, context) => readCooldown({ cooldown: parseCooldown("1d"), cooldownExcept: [name] }, context),
  maxUpload: (limit) => parseUploadLimits([limit]),
  upstreamProxy: (url) => readUpstreamProxy(url, {}),
  gatewayCa: (gatewayCa, context) => readEgressFacts({ gatewayCa }, context, {}),
  ports: parsePublishedPort,
  secrets: (secret, context) => readSecrets({ secrets: [secret] }, { ...context, variables: ANY_VALUE }),
  envFiles: (file) => readEnvFiles([file], {}),
  volumes: (volume: string | Volume) => readVolume(volume, (path) => path),
  hide: (glob) => patternOf(glob, "/dev/null"),
  prices: (price) => readBudget({ maxTokens: 1, prices: [price] }, {}, []),
  meter: (server) => readBudget({ maxTokens: 1, meter: [server] }, {}, []),
};

export function entriesOf(layers: Layer[]): WrittenEntries[] {
  return layers.map(({ document, spec }) => {
    const checked = rowsOf(OPTIONS).filter(
      ([key, row]) => spec[key] !== undefined && (key in CHECKS || row.shape.check),
    );
    return {
      file: document.path,
      text: document.text,
      options: checked.map(([key]) => ({ key, entries: [spec[key]].flat() })),
    };
  });
}

/** Throws for the first bad entry. */
export async function checkEntries(files: WrittenEntries[], env: Environment): Promise<void> {
  for await (const { placed } of faultsIn(files, env)) throw placed;
}

/** The error with the line of the entry that caused it, or else as it is. */
export async function withLine(error: unknown, files: WrittenEntries[], env: Environment): Promise<unknown> {
  if (!(error instanceof HarnessError) || error.code !== "invalid-input") return error;
  for await (const { message, placed } of faultsIn(files, env)) if (message === error.message) return placed;
  return error;
}

async function* faultsIn(
  files: WrittenEntries[],
  env: Environment,
): AsyncIterable<{ message: string; placed: HarnessError }> {
  for (const { key, entries, file, text } of files.flatMap((one) =>
    one.options.map((option) => ({ ...one, ...option })),
  )) {
    const check = CHECKS[key] ?? ((value) => OPTIONS[key].shape.check?.(value as never, nameOf(OPTIONS[key])));
    for (const [index, entry] of entries.entries()) {
      try {
        await check(entry as string, { cwd: "/", env, variables: {} });
      } catch (error) {
        if (!(error instanceof HarnessError)) throw error;
        // A fault inside a list or an env file has a line of its own.
        const hasLine = /^\/.*?(:\d+|, line \d+): /.test(error.message);
        const written = new YamlDocument(file, "file", text).linesOf(OPTIONS[key].key[0]);
        const place = hasLine ? "" : `${file}:${written.line + offsetOf(entry, index, entries.length, written.text)}: `;
        yield { message: error.message, placed: new HarnessError(error.code, place + messageOf(error), error) };
      }
    }
  }
}

/** How many lines below its key an entry stands. Paths and variables are expanded by now, so it goes by position if it can. */
function offsetOf(entry: unknown, index: number, count: number, text: string): number {
  const lines = text.split("\n").map((line) => line.replace(/(^|\s)#.*/, ""));
  const items = [...lines.keys()].filter((at) => /^\s*-\s/.test(lines[at] ?? ""));
  if (items.length === count) return items[index] ?? 0;
  const holdsIt = (line: string): boolean => line.split(/[\s,"'[\]]+/).includes(String(entry));
  return Math.max(lines.findIndex(holdsIt), 0);
}
