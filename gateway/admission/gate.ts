/**
 * The only way out of the gateway. Each target is decided on, resolved once, checked by address and recorded, in that
 * order. A refused name is never resolved, and nothing is dialled before its record is in the log.
 */

import { Bag } from "../bag.js";
import type { Route } from "../outbound/dialer.js";
import {
  decide,
  decideAddress,
  decideRequest,
  formatTarget,
  hasRequestRules,
  mayAsk,
  type Policy,
  refused,
  type Target,
  type Verdict,
} from "../policy/index.js";
import type { Supervisor } from "../protocol/roles.js";
import {
  AdmittedConnection,
  type Attempt,
  type Clearance,
  type ConnectionServices,
  factsOf,
  type InspectedRequest,
} from "./connection.js";
import type { RefusalFacts } from "./refusal.js";
import { Refusal } from "./refusal.js";

const APPROVED: Verdict = { allowed: true, reason: "approved" };
const DECLINED: Verdict = { allowed: false, reason: "declined" };

export class Gate {
  readonly #services: ConnectionServices;

  readonly #approvals: Approvals;
  #policy: Policy;
  #shutBy: Error | undefined;

  constructor(policy: Policy, approvals: Approvals, services: Omit<ConnectionServices, "live">) {
    this.#policy = policy;

    this.#approvals = approvals;
    this.#services = { ...services, live: new Bag() };
  }

  get policy(): Policy {
    return this.#policy;
  }

  /**
   * Rejects with a `Refusal` that is already recorded, or with the error that closed the gate. `earlier` is a clearance
   * for the same target on the same connection: its approval and addresses are reused.
   */
  async admit(attempt: Attempt, earlier?: Clearance): Promise<AdmittedConnection> {
    const { target } = attempt;
    let verdict = this.#decide(attempt, earlier?.verdict);
    if (mayAsk(this.#policy, verdict)) verdict = await this.#approvals.ask(target);
    if (verdict.allowed && this.#services.budget.isSpent(target.host)) verdict = refused("upload-limit");
    if (!verdict.allowed) throw await this.refuse(factsOf(attempt, verdict));

    const policy = this.#policy;
    const route = earlier?.route ?? (await this.#findRoute(attempt, verdict));
    if (route === "overloaded") throw await this.refuse(factsOf(attempt, refused("overloaded")));
    if (this.#shutBy) throw this.#shutBy;
    if (policy !== this.#policy || verdict === APPROVED) verdict = this.#decide(attempt, verdict);
    const checked = this.#check(attempt, { verdict, route });
    if ("reason" in checked) throw await this.refuse(checked);

    const admitted = new AdmittedConnection(attempt, checked, this.#services);
    await admitted.open();
    return admitted;
  }

  /** Records a refusal, and returns it for the caller to throw or to send. */
  async refuse(facts: RefusalFacts): Promise<Refusal> {
    const refusal = new Refusal(facts);
    if (!this.#shutBy) await this.#services.recorder.refusal(refusal.facts);
    return refusal;
  }

  /** Puts a policy in force, and cuts the connections that it does not allow. */
  enforce(policy: Policy): void {
    this.#policy = policy;
    for (const admitted of this.#services.live.members) {
      const { attempt, clearance, address } = admitted;
      const verdict = this.#decide(attempt, clearance.verdict);
      const checked = this.#check(attempt, { verdict, route: clearance.route });
      const isAllowed = "route" in checked && (!address || checked.route.addresses.includes(address));
      if (isAllowed) admitted.clearance = checked;
      else admitted.cut(new Error("revoked"));
    }
  }

  /** Cuts every connection, and admits no more. */
  shut(cause: Error): void {
    this.#shutBy ??= cause;
    for (const admitted of this.#services.live.members) admitted.cut(cause);
  }

  #decide({ target, request }: Attempt, earlier?: Verdict): Clearance["verdict"] {
    const onRequest = request && this.#decideRequest(target, request);
    if (onRequest && !onRequest.allowed) return onRequest;
    const verdict = decide(this.#policy, target);
    if (earlier === APPROVED && mayAsk(this.#policy, verdict)) return APPROVED;
    return onRequest ? { ...verdict, requestRule: onRequest.rule } : verdict;
  }

  /** Returns nothing if the verdict on the target alone decides. */
  #decideRequest(target: Target, request: InspectedRequest): Verdict | undefined {
    const policy = this.#policy;
    const { method, path, hasOverrideHeader, hasForeignCredential } = request;
    const verdict = hasRequestRules(policy, target) ? decideRequest(policy, target, method, path) : undefined;
    if (verdict && !verdict.allowed) return verdict;
    if (verdict && hasOverrideHeader) return refused("request-not-listed");
    return hasForeignCredential ? refused("foreign-credential") : verdict;
  }

  #findRoute({ target }: Attempt, { rule, reason }: Verdict): Promise<Route | "overloaded"> {
    const { host, port } = target;
    if (rule === host || rule === `${host}:${port}`) return this.#services.dialer.route(target);
    // No entry names this host exactly, so the sandbox chose the name and could leak data in it. Log the DNS query.
    return this.#services.dialer.route(target, async () => {
      if (this.#shutBy) throw this.#shutBy;
      const { recorder } = this.#services;
      await recorder.decision({ id: recorder.nextId(), decision: "allow", via: "dns", host, rule, reason });
    });
  }

  /**
   * Keeps the addresses that the policy allows. A parent proxy may dial any of them, so with one all must be allowed.
   */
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

/** Asks the user about unlisted targets. Connections that wait for the same target share one question. */
export class Approvals {
  readonly #supervisor: Pick<Supervisor, "ask">;
  readonly #limit: number;
  readonly #waiting = new Map<string, Promise<Verdict>>();

  constructor(supervisor: Pick<Supervisor, "ask">, limit: number) {
    this.#supervisor = supervisor;
    this.#limit = limit;
  }

  async ask(target: Target): Promise<Verdict> {
    const key = formatTarget(target);
    const waiting = this.#waiting.get(key);
    if (waiting) return waiting;
    if (this.#waiting.size >= this.#limit) return refused("overloaded");
    const answer = this.#supervisor
      .ask(target.host, target.port)
      .then((yes) => (yes ? APPROVED : DECLINED))
      .catch(() => DECLINED)
      .finally(() => this.#waiting.delete(key));
    this.#waiting.set(key, answer);
    return answer;
  }
}
