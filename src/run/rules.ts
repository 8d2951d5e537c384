import { MACHINE_HOST } from "../../gateway/policy/spec.js";
import type { GatewayControl } from "../../gateway/protocol/roles.js";
import type { PolicyEntry } from "../audit/records.js";
import { type ListContext, readEgress } from "../egress/list.js";
import { opensWholeMachine } from "../egress/machine.js";
import { HarnessError, invalidInput } from "../errors.js";
import type { RunLog } from "./log.js";

type Author = PolicyEntry["by"];

/** Throws if these changes, each of which lets more out, must not be made. */
type WideningCheck = (rules: string[]) => void;

/** The allowlist of a running gateway. Each change is in the log before it takes hold. */
export class LiveRules {
  readonly #gateway: () => GatewayControl | undefined;
  readonly #log: RunLog;
  readonly #context: ListContext;
  readonly #checkWidening: WideningCheck;
  readonly #inForce: Set<string>;
  /** Rules whose last change the gateway has not confirmed, each with that change. They may or may not be in force. */
  readonly #inDoubt = new Map<string, string[]>();
  readonly #forSetupOnly = new Set<string>();
  #lastChange: Promise<unknown> = Promise.resolve();

  constructor(
    gateway: () => GatewayControl | undefined,
    rules: string[],
    log: RunLog,
    context: ListContext,
    checkWidening: WideningCheck = () => {},
  ) {
    this.#gateway = gateway;
    this.#inForce = new Set(rules);
    this.#log = log;
    this.#context = context;
    this.#checkWidening = checkWidening;
  }

  async allow(entries: string[], by: Author): Promise<void> {
    const rules = await this.#read(entries);
    const widening = rules.filter((rule) => !rule.startsWith("!"));
    if (widening.length > 0) this.#checkWidening(widening);
    for (const rule of rules) this.#forSetupOnly.delete(rule);
    await this.#change("add", this.#notInForce(rules), by);
  }

  async revoke(entries: string[], by: Author): Promise<void> {
    const rules = await this.#read(entries);
    const missing = rules.find((rule) => !this.#mayBeInForce(rule));
    if (missing !== undefined) {
      throw new HarnessError("not-found", `${missing} is not an entry of this run, so nothing was revoked.`, {
        fix: `To refuse a host that a wider entry covers, allow '!${missing.replace(/^!/, "")}'.`,
      });
    }
    const widening = rules.filter((rule) => rule.startsWith("!"));
    if (widening.length > 0) this.#checkWidening(widening);
    await this.#change("remove", rules, by);
  }

  async beginSetup(rules: string[]): Promise<void> {
    for (const rule of this.#notInForce(rules)) this.#forSetupOnly.add(rule);
    await this.#change("add", [...this.#forSetupOnly], "setup");
  }

  async endSetup(): Promise<void> {
    const rules = [...this.#forSetupOnly].filter((rule) => this.#mayBeInForce(rule));
    this.#forSetupOnly.clear();
    await this.#change("remove", rules, "setup");
  }

  #notInForce(rules: string[]): string[] {
    return rules.filter((rule) => !this.#inForce.has(rule));
  }

  #mayBeInForce(rule: string): boolean {
    return this.#inForce.has(rule) || this.#inDoubt.has(rule);
  }

  async #read(entries: string[]): Promise<string[]> {
    if (!this.#gateway()) {
      throw new HarnessError("unsupported", "This run has no gateway, so it has no rules to change.", {
        fix: "Start it with --egress LIST.",
      });
    }
    if (entries.some((entry) => typeof entry !== "string")) {
      throw invalidInput("An entry must be a string.", "Give each as an argument, as in allow(...entries).");
    }
    const list = await readEgress(entries, this.#context);
    if (opensWholeMachine(list)) {
      throw invalidInput(
        "Access to the whole machine is settled when a run starts.",
        `Name a port, as in ${MACHINE_HOST}:8080.`,
      );
    }
    return list.rules;
  }

  async #change(action: PolicyEntry["action"], rules: string[], by: Author): Promise<void> {
    if (rules.length === 0) return;
    const logged = this.#log.append(rules.map((rule) => ({ type: "policy", action, rule, by })));
    for (const rule of rules) {
      this.#inForce.delete(rule);
      this.#inDoubt.set(rule, rules);
    }
    // In the order of the log, however long each takes.
    const change = Promise.all([logged, this.#lastChange]).then(() =>
      this.#gateway()?.changeRules({ add: [], remove: [], [action]: rules }),
    );
    this.#lastChange = change.catch(() => {});
    await change;
    for (const rule of rules.filter((one) => this.#inDoubt.get(one) === rules)) {
      this.#inDoubt.delete(rule);
      if (action === "add") this.#inForce.add(rule);
    }
  }
}
