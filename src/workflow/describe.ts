import { existsSync } from "node:fs";
import { isStream } from "../audit/lock.js";
import type { AuditRecord, StartEntry, Totals } from "../audit/records.js";
import { readRun } from "../audit/store.js";
import { Tally } from "../audit/tally.js";
import { verifyLog } from "../audit/verify.js";
import type { Inventory, Item } from "./inventory.js";

export interface Description extends Item {
  /** A live run's rules and traffic at this moment, from its log. */
  network?: Pick<StartEntry, "mode" | "rules" | "requestRules" | "git" | "cooldown"> & {
    kind: StartEntry["network"];
    totals: Totals;
  };
}

export async function describeItem({ folders }: Inventory, item: Item): Promise<Description> {
  const run = item.kind === "run" ? readRun(folders, item.id) : undefined;
  if (!run || isStream(run.logFile) || !existsSync(run.logFile)) return item;
  const tally = new Tally();
  const rules = new Set<string>();
  let start: StartEntry | undefined;
  // The whole log is replayed, because a digest keeps only the first changes of the rules.
  const onRecord = (record: AuditRecord): void => {
    tally.add(record);
    if (record.type === "policy") rules[record.action === "add" ? "add" : "delete"](record.rule);
    if (record.type !== "start") return;
    start = record;
    for (const rule of record.rules) rules.add(rule);
  };
  await verifyLog({ file: run.logFile, run }, { onRecord });
  if (!start) return item;
  const { image, network: kind, mode, requestRules, git, cooldown } = start;
  return {
    ...item,
    image,
    network: { kind, mode, rules: [...rules], requestRules, git, cooldown, totals: tally.snapshot() },
  };
}
