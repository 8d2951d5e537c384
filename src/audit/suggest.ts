import { gitScopeOf } from "../../gateway/policy/git-request.js";
import { parseGitRule, repositoriesOf } from "../../gateway/policy/git-rule.js";
import {
  compilePolicy,
  EntryError,
  hasRequestRules,
  parseRequestRule,
  parseRule,
  parseTarget,
  TLS_PORT,
} from "../../gateway/policy/index.js";
import { type PresetFinder, presetFinder } from "../egress/presets.js";
import { HarnessError } from "../errors.js";
import { adviseOn, exactEntry } from "./advice.js";
import type { AuditRecord, StartEntry, Totals } from "./records.js";
import type { LogSource } from "./source.js";
import { type Destination, reachedOf, refusalsOf, Tally } from "./tally.js";
import { isAlteration, verifyLog } from "./verify.js";
import { formatDestination } from "./wording.js";

export interface SuggestOptions {
  /** Whether to name a preset in place of the hosts that it covers. It may allow more than the runs needed. */
  presets?: boolean;
}

/** The shape of `harness audit suggest --json`. */
export interface Suggestion {
  entries: SuggestedEntry[];
  /** For what only `--setup-egress` let through. On the list itself, these would widen the main program's access. */
  setupEntries: SuggestedEntry[];
  /** The `!` entries that were in force. */
  denials: string[];
  /** Reached under request rules. An entry would open all of such a host. */
  limited: Pick<Destination, "host" | "port">[];
  /** The rules of `--git`. Their hosts get no entry, which would open every repository there. */
  git: string[];
  /** The last `--cooldown` in the logs, with its exceptions. */
  cooldown?: { duration: string; except: string[] };
  /** Entries for what was only refused. */
  refused: { entry: string; count: number }[];
  /** The traffic of destinations beyond the cap. */
  others: Totals;
  /** How many of the runs had no gateway, so that nothing is known of their traffic. */
  unwatchedRuns: number;
}

export interface SuggestedEntry extends Pick<Totals, "allowed" | "bytesUp"> {
  entry: string;
  hosts: string[];
}

/** The allowlist that these runs needed. It holds no wildcards except those inside presets. */
export async function suggest(sources: LogSource[], { presets = true }: SuggestOptions = {}): Promise<Suggestion> {
  const [tally, withoutSetup, rules] = [new Tally(), new Tally(), new LoggedRestrictions()];
  let unwatchedRuns = 0;
  for (const source of sources) {
    const { problems } = await verifyLog(source, {
      onRecord(record) {
        if (record.type === "start" && record.network !== "gateway") unwatchedRuns++;
        // The built-in agent reaches its model without an entry, and one would open that host to the sandbox.
        if (record.type === "decision" && record.by === "builtin") return;
        tally.add(record);
        rules.add(record);
        if (!rules.allowedForSetup(record)) withoutSetup.add(record);
      },
    });
    const broken = problems.find(isAlteration);
    if (broken) {
      throw new HarnessError("verification-failed", `${source.file}, line ${broken.line}: ${broken.message}`, {
        fix: "An altered log is no ground for a policy. `harness audit show` still reads it.",
      });
    }
  }

  const reached = reachedOf(tally.destinations).sort((one, other) => one.host.localeCompare(other.host));
  const limited = rules.limitedAmong(reached);
  const gitHosts = gitScopeOf(repositoriesOf(rules.git)).hosts;
  const open = reached.filter(
    (each) => !limited.has(each) && !gitHosts.includes(exactEntry(each.host, each.port) ?? ""),
  );
  const ordinary = new Set(reachedOf(withoutSetup.destinations).map(formatDestination));
  const forMain = open.filter((destination) => ordinary.has(formatDestination(destination)));
  const forSetup = open.filter((destination) => !ordinary.has(formatDestination(destination)));
  const presetFor: PresetFinder = presets ? presetFinder() : () => undefined;
  // A preset is too wide if it would give the main program a host that only set-up needed, or all of a --git host.
  const tooWide = new Set(forSetup.map(({ host, port }) => presetFor(host, port)));
  for (const target of gitHosts.flatMap((entry) => parseTarget(entry, TLS_PORT) ?? [])) {
    tooWide.add(presetFor(target.host, target.port));
  }
  return {
    entries: entriesFor(forMain, (host, port) => [presetFor(host, port)].find((preset) => !tooWide.has(preset))),
    setupEntries: entriesFor(forSetup, presetFor),
    denials: rules.denials,
    limited: [...limited].map(({ host, port }) => ({ host, port })),
    git: rules.git,
    cooldown: rules.cooldown,
    refused: onlyRefused(tally.destinations).filter(({ entry }) => !gitHosts.includes(entry)),
    others: tally.others,
    unwatchedRuns,
  };
}

function entriesFor(reached: Destination[], presetFor: PresetFinder): SuggestedEntry[] {
  const groups = new Map<string, Destination[]>();
  for (const destination of reached) {
    const { host, port } = destination;
    const exact = exactEntry(host, port);
    if (!exact) continue;
    const preset = presetFor(host, port);
    const entry = preset ? `preset:${preset}` : exact;
    groups.set(entry, [...(groups.get(entry) ?? []), destination]);
  }
  return [...groups].map(([entry, group]) => {
    const sum = (field: "allowed" | "bytesUp"): number => group.reduce((total, each) => total + each[field], 0);
    const hosts = [...new Set(group.map(({ host }) => host))];
    return { entry, hosts, allowed: sum("allowed"), bytesUp: sum("bytesUp") };
  });
}

/** Entries for what was refused and never reached. A refusal that no entry would lift is left out. */
function onlyRefused(destinations: Destination[]): Suggestion["refused"] {
  const reached = new Set(reachedOf(destinations).map(({ host, port }) => exactEntry(host, port)));
  const attempts = new Map<string, number>();
  for (const { entry, count } of adviseOn(refusalsOf(destinations))) {
    if (entry && !reached.has(entry)) attempts.set(entry, (attempts.get(entry) ?? 0) + count);
  }
  return [...attempts].map(([entry, count]) => ({ entry, count }));
}

/** The restrictions that runs were under, which a list suggested from them must not drop. */
class LoggedRestrictions {
  cooldown: Suggestion["cooldown"];
  readonly #denials = new Set<string>();
  readonly #requestRules = new Set<string>();
  readonly #git = new Set<string>();
  /** The current run's set-up entries. They stay after set-up ends, since its last decision may be logged later. */
  readonly #setupRules = new Set<string>();

  get denials(): string[] {
    return [...this.#denials].flatMap((text) => ifValid(() => parseRule(text).text));
  }

  get git(): string[] {
    return [...this.#git].flatMap((text) => ifValid(() => parseGitRule(text).text));
  }

  #start(record: StartEntry): void {
    this.#setupRules.clear();
    for (const text of record.rules) if (text.startsWith("!")) this.#denials.add(text);
    for (const text of record.requestRules ?? []) this.#requestRules.add(text);
    for (const text of record.git ?? []) this.#git.add(text);
    if (record.cooldown) this.cooldown = { duration: record.cooldown, except: record.cooldownExcept ?? [] };
  }

  add(record: AuditRecord): void {
    if (record.type === "start") {
      this.#start(record);
    } else if (record.type === "policy" && record.rule.startsWith("!")) {
      this.#denials[record.action === "add" ? "add" : "delete"](record.rule);
    } else if (record.type === "policy" && record.action === "add") {
      this.#setupRules[record.by === "setup" ? "add" : "delete"](record.rule);
    }
  }

  /** Whether this is a decision that an entry of `--setup-egress` allowed. */
  allowedForSetup(record: AuditRecord): boolean {
    return record.type === "decision" && record.decision === "allow" && this.#setupRules.has(record.rule ?? "");
  }

  /** The destinations that request rules applied to. */
  limitedAmong(destinations: Destination[]): Set<Destination> {
    const requestRules = [...this.#requestRules].flatMap((text) => ifValid(() => parseRequestRule(text).text));
    const policy = compilePolicy({ mode: "enforce", rules: [], requestRules, pool: [], machineAddresses: [] });
    return new Set(
      destinations.filter((destination) => {
        const target = parseTarget(formatDestination(destination));
        return target && hasRequestRules(policy, target);
      }),
    );
  }
}

/** A log may come from anywhere, so its rules are parsed like any other input. */
function ifValid<T>(parse: () => T): T[] {
  try {
    return [parse()];
  } catch (error) {
    if (error instanceof EntryError) return [];
    throw error;
  }
}
