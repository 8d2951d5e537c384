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
import { OPTIONS } from "../spec/options.js";
import { parseCooldown } from "../spec/quantities.js";
import { nameOf, rowsOf } from "../spec/row.js";
import type { RunSpec, Volume } from "../spec/spec.js";
import { patternOf } from "../workspace/hide.js";
import type { Layer } from "./layers.js";

/** One option of a file. It is plain data, since a detached run takes it along. */
export interface WrittenEntries {
  key: keyof RunSpec;
  entries: unknown[];
  file: string;
  line: number;
  /** The lines on which the option is written. */
  text: string;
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
  return layers.flatMap(({ document, spec }) =>
    rowsOf(OPTIONS).flatMap(([key, row]) => {
      const written = spec[key] !== undefined && (key in CHECKS || row.shape.check) && document.linesOf(row.key[0]);
      return written ? { key, entries: [spec[key]].flat(), file: document.path, ...written } : [];
    }),
  );
}

/** Throws for the first bad entry. */
export async function checkEntries(options: WrittenEntries[], env: Environment): Promise<void> {
  for await (const { placed } of faultsIn(options, env)) throw placed;
}

/** The error with the line of the entry that caused it, or else as it is. */
export async function withLine(error: unknown, options: WrittenEntries[], env: Environment): Promise<unknown> {
  if (!(error instanceof HarnessError) || error.code !== "invalid-input") return error;
  for await (const { message, placed } of faultsIn(options, env)) if (message === error.message) return placed;
  return error;
}

async function* faultsIn(
  options: WrittenEntries[],
  env: Environment,
): AsyncIterable<{ message: string; placed: HarnessError }> {
  for (const { key, entries, file, line, text } of options) {
    const check = CHECKS[key] ?? ((value) => OPTIONS[key].shape.check?.(value as never, nameOf(OPTIONS[key])));
    for (const [index, entry] of entries.entries()) {
      try {
        await check(entry as string, { cwd: "/", env, variables: {} });
      } catch (error) {
        if (!(error instanceof HarnessError)) throw error;
        // A fault inside a list or an env file has a line of its own.
        const hasLine = /^\/.*?(:\d+|, line \d+): /.test(error.message);
        const place = hasLine ? "" : `${file}:${line + offsetOf(entry, index, entries.length, text)}: `;
        yield { message: error.message, placed: new HarnessError(error.code, place + messageOf(error), error) };
      }
    }
  }
}

/** How far below its key an entry stands. A path or a variable is no longer as it was written, so its item counts. */
function offsetOf(entry: unknown, index: number, count: number, text: string): number {
  const lines = text.split("\n").map((line) => line.replace(/(^|\s)#.*/, ""));
  const items = [...lines.keys()].filter((at) => /^\s*-\s/.test(lines[at] ?? ""));
  if (items.length === count) return items[index] ?? 0;
  const holdsIt = (line: string): boolean => line.split(/[\s,"'[\]]+/).includes(String(entry));
  return Math.max(lines.findIndex(holdsIt), 0);
}
