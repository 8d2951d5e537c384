import {
  compilePolicy,
  EntryError,
  hasRequestRules,
  parseRequestRule,
  parseRule,
  parseTarget,
} from "../../gateway/policy/index.js";
import type { AuditRecord } from "./records.js";
import type { Destination } from "./tally.js";
import { formatDestination } from "./wording.js";

/** The restrictions that runs were under, which a list suggested from them must not drop. */
export class RulesSeen {
  readonly #denials = new Set<string>();
  readonly #requestRules = new Set<string>();
  /** Those of the present run. They stay after set-up, since a last decision may be logged after their removal. */
  readonly #setupRules = new Set<string>();

  get denials(): string[] {
    return [...this.#denials].flatMap((text) => readable(() => parseRule(text).text));
  }

  add(record: AuditRecord): void {
    if (record.type === "start") {
      this.#setupRules.clear();
      for (const text of record.rules) if (text.startsWith("!")) this.#denials.add(text);
      for (const text of record.requestRules ?? []) this.#requestRules.add(text);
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

  /** Those of the destinations to which only certain requests were allowed. */
  limitedAmong(destinations: Destination[]): Set<Destination> {
    const requestRules = [...this.#requestRules].flatMap((text) => readable(() => parseRequestRule(text).text));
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
function readable<T>(parse: () => T): T[] {
  try {
    return [parse()];
  } catch (error) {
    if (error instanceof EntryError) return [];
    throw error;
  }
}
