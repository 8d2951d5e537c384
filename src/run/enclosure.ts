import { existsSync } from "node:fs";
import { runFolder } from "../audit/store.js";
import { createFolder } from "../host/create-folder.js";
import { realPath } from "../host/paths.js";
import type { HostFacts } from "../plan/facts.js";
import type { Plan } from "../runtimes/plan.js";
import type { Runtime, Sandbox } from "../runtimes/runtime.js";
import type { RunSpec } from "../spec/spec.js";
import { Journal } from "./journal.js";
import { Oversight } from "./live/oversight.js";
import type { LiveRules } from "./live/rules.js";
import type { SettledOptions } from "./options.js";
import { publishPort } from "./published-ports.js";

export interface EnclosureRequest {
  plan: Plan;
  facts: HostFacts;
  runtime: Runtime;
  journal: Journal;
  options: SettledOptions;
  /** Aborts the opening. */
  signal: AbortSignal;
  /** Called when another process asks for the run to end. */
  cancel(): void;
}

/** A sandbox with all that surrounds it: live rules, questions and published ports. Runs and sessions share it. */
export interface Enclosure {
  sandbox: Sandbox;
  rules: LiveRules;
  /** Resolves with the cause when the log, the gateway or the engine fails. It never rejects. */
  failed: Promise<unknown>;
  /** Removes everything. The caller then ends the journal. */
  close(): Promise<void>;
}

export function openJournal(spec: RunSpec, facts: HostFacts, plan: Plan, { onRecord }: SettledOptions): Journal {
  const { runId: id, logFile, folders, workspace } = facts;
  const info = { id, name: spec.name, runtime: plan.runtime, workspace: workspace.mount.source, logFile };
  const journal = new Journal(folders, info);
  if (onRecord) journal.onRecord(onRecord);
  return journal;
}

/** Begins the journal, whether it succeeds or not. */
export async function openEnclosure(request: EnclosureRequest): Promise<Enclosure> {
  const { plan, facts, runtime, journal, options, signal, cancel } = request;
  const { network } = plan;
  const gateway = network.kind === "gateway" ? network.gateway : undefined;
  const list = { rules: gateway?.policy.rules ?? [], file: facts.egress.list.listFiles[0] };
  const oversight = new Oversight({ journal, options, list, context: facts });
  const { supervisor, rules } = oversight;

  const closers: (() => unknown)[] = [() => oversight.close()];
  const close = async (): Promise<void> => {
    const outcomes = await Promise.allSettled(closers.splice(0).map(async (closer) => closer()));
    warnOfGitRedirects(facts, options);
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  };
  const begin = (image?: string): void =>
    journal.begin({ runtime: plan.runtime, network: network.kind, image, gateway });
  let sandbox: Sandbox;
  try {
    // A folder that is not there cannot be made read-only, and the sandbox could then create it.
    const isMounted = (folder: string): boolean =>
      plan.mounts.some((mount) => mount.kind === "bind" && mount.source === realPath(folder));
    for (const folder of facts.git.hookFolders.filter(isMounted)) createFolder(folder);
    const { onNotice: notify, stderr: progress, waitForRemoval } = options;
    sandbox = await runtime.open(plan, { env: facts.env, supervisor, notify, progress, signal, waitForRemoval });
  } catch (error) {
    begin();
    throw error;
  }
  closers.push(() => sandbox.close());

  try {
    begin(sandbox.image);
    await oversight.begin(sandbox.gateway, runFolder(facts.folders, plan.runId), cancel);
    for (const port of network.kind === "gateway" || network.kind === "machine-only" ? network.ports : []) {
      closers.push(await publishPort(port, (inner) => sandbox.dial(inner)));
    }
  } catch (error) {
    // The first fault is the one to report.
    await close().catch(() => {});
    throw error;
  }
  return { sandbox, rules, failed: Promise.race([journal.failed, sandbox.failed]), close };
}

function warnOfGitRedirects({ git }: HostFacts, { onNotice }: SettledOptions): void {
  for (const file of git.absentRedirects.filter((path) => existsSync(path))) {
    onNotice(
      `Warning: ${file} appeared during the run. It points git at other hooks. Remove it before you use git here.`,
    );
  }
}
