/**
 * The one way out. Every listener brings its target here to be decided, resolved once, checked by address and
 * recorded, in that order. A refused name is never resolved, and nothing is dialled before the log has its entry.
 */
import type { Route } from "../outbound/dialer.js";
import type { Router } from "../outbound/router.js";
import { decide, decideAddress, type Policy, type Target, type Verdict } from "../policy/index.js";
import { Roster } from "../roster.js";
import { APPROVED, type Approvals } from "./approvals.js";
import { type Attempt, type Clearance, factsOf, Passage, type PassageServices } from "./passage.js";
import { Refusal } from "./refusal.js";
import type { RefusalFacts } from "./refusal-folder.js";

export class Gate {
  readonly #services: PassageServices;
  readonly #router: Router;
  readonly #approvals: Approvals;
  #policy: Policy;
  #shutBy: Error | undefined;

  constructor(policy: Policy, router: Router, approvals: Approvals, services: Omit<PassageServices, "live">) {
    this.#policy = policy;
    this.#router = router;
    this.#approvals = approvals;
    this.#services = { ...services, live: new Roster() };
  }

  get policy(): Policy {
    return this.#policy;
  }

  /**
   * Rejects with a `Refusal`, which is recorded by then, or with the fault.
   * `earlier` comes from the same connection and target: its approval and addresses hold for the next request.
   */
  async admit(attempt: Attempt, earlier?: Clearance): Promise<Passage> {
    const { target } = attempt;
    let verdict = this.#decide(target, earlier?.verdict);
    if (this.#mayAsk(verdict)) verdict = await this.#approvals.ask(target);
    if (verdict.allowed && this.#services.budget.isSpent(target.host)) verdict = refused("upload-limit");
    if (!verdict.allowed) throw await this.refuse(factsOf(attempt, verdict));

    const policy = this.#policy;
    const route = earlier?.route ?? (await this.#findRoute(attempt, verdict));
    if (route === "overloaded") throw await this.refuse(factsOf(attempt, refused("overloaded")));
    if (this.#shutBy) throw this.#shutBy;
    if (policy !== this.#policy || verdict === APPROVED) verdict = this.#decide(target, verdict);
    const checked = this.#check(attempt, { verdict, route });
    if ("reason" in checked) throw await this.refuse(checked);

    const passage = new Passage(attempt, checked, this.#services);
    await passage.open();
    return passage;
  }

  /** Records a refusal, and returns it for the caller to throw or to send. */
  async refuse(facts: RefusalFacts): Promise<Refusal> {
    const refusal = new Refusal(facts);
    if (!this.#shutBy) await this.#services.journal.refusal(refusal.facts);
    return refusal;
  }

  /** Puts a policy in force, and cuts what it does not allow. */
  enforce(policy: Policy): void {
    this.#policy = policy;
    for (const passage of this.#services.live.members) {
      const { attempt, clearance, address } = passage;
      const verdict = this.#decide(attempt.target, clearance.verdict);
      const checked = this.#check(attempt, { verdict, route: clearance.route });
      const isAllowed = "route" in checked && (!address || checked.route.addresses.includes(address));
      if (isAllowed) passage.clearance = checked;
      else passage.cut(new Error("revoked"));
    }
  }

  /** Cuts every passage, and admits no more. */
  shut(cause: Error): void {
    this.#shutBy ??= cause;
    for (const passage of this.#services.live.members) passage.cut(cause);
  }

  #decide(target: Target, earlier?: Verdict): Verdict {
    const verdict = decide(this.#policy, target);
    return earlier === APPROVED && this.#mayAsk(verdict) ? APPROVED : verdict;
  }

  #mayAsk({ reason }: Verdict): boolean {
    const isUnlisted = reason === "not-listed" || reason === "port-not-listed";
    return isUnlisted && this.#policy.spec.mode === "ask";
  }

  #findRoute({ target }: Attempt, { rule, reason }: Verdict): Promise<Route | "overloaded"> {
    const { host, port } = target;
    if (rule === host || rule === `${host}:${port}`) return this.#router.route(target);
    // No entry spells the name out, so the sandbox chose it, and the query itself carries its bytes away.
    return this.#router.route(target, async () => {
      if (this.#shutBy) throw this.#shutBy;
      const { journal } = this.#services;
      await journal.decision({ id: journal.nextId(), decision: "allow", via: "dns", host, rule, reason });
    });
  }

  /** Keeps the addresses that the policy allows. A parent proxy may pick any of them, so there all must pass. */
  #check(attempt: Attempt, { verdict, route }: Clearance): Clearance | RefusalFacts {
    if (!verdict.allowed) return factsOf(attempt, verdict);
    const addresses: string[] = [];
    let refusal: RefusalFacts | undefined;
    for (const address of route.addresses) {
      const forAddress = decideAddress(this.#policy, attempt.target, address);
      if (forAddress.allowed) addresses.push(address);
      else refusal ??= { ...factsOf(attempt, forAddress), address };
    }
    if (refusal && (addresses.length === 0 || route.kind === "parent")) return refusal;
    return { verdict, route: { ...route, addresses } };
  }
}

function refused(reason: Verdict["reason"]): Verdict {
  return { allowed: false, reason };
}
