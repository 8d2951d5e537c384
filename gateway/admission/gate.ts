/**
 * The only way out of the gateway. Each target is decided on, resolved once, checked by address and recorded, in that
 * order. A refused name is never resolved, and nothing is dialled before its record is in the log.
 */
import { Bag } from "../bag.js";
import type { GatewayLimits } from "../limits.js";
import type { Route } from "../outbound/dialer.js";
import {
  decide,
  decideAddress,
  formatTarget,
  mayAsk,
  type Policy,
  refused,
  type Target,
  type Verdict,
} from "../policy/index.js";
import type { Supervisor } from "../protocol/roles.js";
import { AdmittedConnection, type Attempt, type Clearance, type ConnectionServices, factsOf } from "./connection.js";
import { Refusal, type RefusalFacts } from "./refusal.js";

const APPROVED: Verdict = { allowed: true, reason: "approved" };

interface GateServices extends Omit<ConnectionServices, "live"> {
  supervisor: Pick<Supervisor, "ask">;
  limits: GatewayLimits;
}

export class Gate {
  readonly #services: GateServices & ConnectionServices;
  readonly #questions = new Map<string, Promise<Verdict>>();
  #policy: Policy;
  #shutBy: Error | undefined;

  constructor(policy: Policy, services: GateServices) {
    this.#policy = policy;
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
    if (mayAsk(this.#policy, verdict)) verdict = await this.#ask(target);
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

  /** Refuses a target that `admit` is sure to refuse, so that no filter works on a request to it. */
  async screen(attempt: Attempt): Promise<void> {
    const verdict = decide(this.#policy, attempt.target);
    if (!verdict.allowed && !mayAsk(this.#policy, verdict)) throw await this.refuse(factsOf(attempt, verdict));
  }

  /** Records a refusal, and returns it for the caller to throw or to send. */
  async refuse(cause: RefusalFacts | Refusal): Promise<Refusal> {
    const refusal = cause instanceof Refusal ? cause : new Refusal(cause);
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

  #decide({ target }: Attempt, earlier?: Verdict): Verdict {
    const verdict = decide(this.#policy, target);
    return earlier === APPROVED && mayAsk(this.#policy, verdict) ? APPROVED : verdict;
  }

  /** Asks the user about an unlisted target. Connections that wait for the same target share one question. */
  async #ask(target: Target): Promise<Verdict> {
    const { supervisor, limits } = this.#services;
    const key = formatTarget(target);
    const pending = this.#questions.get(key);
    if (pending) return pending;
    if (this.#questions.size >= limits.questions) return refused("overloaded");
    const answer = supervisor
      .ask(target.host, target.port)
      .catch(() => false)
      .then((yes) => (yes ? APPROVED : refused("declined")))
      .finally(() => this.#questions.delete(key));
    this.#questions.set(key, answer);
    return answer;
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

  /** Keeps the addresses that the policy allows. A parent proxy may dial any of them, so it needs all allowed. */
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
