/**
 * Enforces `--max-tokens` and `--budget` on the model hosts. The sandbox is not trusted to report its usage, so each
 * call is counted from the server's response, and a request that could cost something uncounted is refused.
 */
import { refusalMessage } from "../policy/index.js";
import { type ModelRoute, notMeterable, routeModelRequest } from "../policy/model-request.js";
import type { BudgetConfig } from "../protocol/filters.js";
import { usageFrom } from "../protocol/usage.js";
import type { BilledUsage } from "./budget/formats.js";
import { Ledger } from "./budget/ledger.js";
import { Meter } from "./budget/meter.js";
import { mostUsageOf, readModelCall } from "./budget/model-call.js";
import {
  covering,
  type FilterRefusal,
  type FilterRequest,
  type FilterResult,
  type FilterServices,
  type HttpFilter,
  type Outcome,
} from "./filter.js";

const UNNAMED_MODEL = "unknown";

export async function createFilter(config: BudgetConfig, services: FilterServices): Promise<HttpFilter> {
  // The price data is large, and takes a while to load.
  const { costOf } = await import("./budget/prices.js");
  const ledger = new Ledger(config);
  const meters = new WeakMap<FilterRequest, Meter>();
  const unfinished = new Set<(outcome: Outcome) => void>();
  let queue: Promise<unknown> = Promise.resolve();
  const spent = (): FilterRefusal => ({ reason: "budget-spent", why: `the run has ${ledger.reached}` });

  async function check(request: FilterRequest): Promise<FilterResult> {
    const route = request.isWebSocket ? notMeterable("a WebSocket") : routeModelRequest(request.method, request.path);
    if (ledger.reached) return spent();
    if (route.kind !== "metered") return route.kind === "free" ? undefined : route;
    // Calls are admitted in turn, so however many are waiting, only one body is held.
    const admitted = queue.then(() => admit(request, route));
    queue = admitted.catch(() => {});
    return admitted;
  }

  async function admit(request: FilterRequest, route: ModelRoute & { kind: "metered" }): Promise<FilterResult> {
    const call = await readModelCall(request, route);
    if ("reason" in call) return call;
    const { host, port } = request.target;
    const asked = call.model ?? UNNAMED_MODEL;
    request.note({ model: asked });
    const url = `https://${host}${request.path}`;
    const cost = (usage: BilledUsage, model = asked): number | undefined =>
      costOf(usage, [model, asked], url, config.prices);
    const most = mostUsageOf(call);
    const mostCost = cost(most);
    if (config.budgetUsd !== undefined && mostCost === undefined) {
      return { reason: "no-price", why: `--budget needs a price for ${asked}: add --price '${asked}=INPUT,OUTPUT'` };
    }
    const settle = await ledger.reserve({ ...most, costUsd: mostCost });
    if (!settle) return spent();
    const meter = new Meter(call);
    meters.set(request, meter);
    const finish = (outcome: Outcome): void => {
      if (!unfinished.delete(finish)) return;
      const measured = meter.measure(outcome);
      if (!measured) return void settle();
      const { model = asked, usage, isEstimate } = measured;
      const used = { ...usageFrom((name) => usage[name]), costUsd: cost(usage, model) ?? mostCost };
      // If the record cannot be written, the gateway stops.
      services
        .record({ type: "usage", host, port, model, ...used, estimated: isEstimate || undefined })
        .catch(() => {});
      settle(used);
    };
    unfinished.add(finish);
    request.onEnd(finish);
    return undefined;
  }

  return {
    covers: covering(config.hosts),
    async request(request) {
      const refusal = await check(request);
      return refusal && { reason: refusal.reason, why: refusal.why, answer: answerFor(refusal) };
    },
    response({ body }, request) {
      const meter = meters.get(request);
      if (meter) body.observe(meter);
      return undefined;
    },
    stop() {
      for (const finish of [...unfinished]) finish({ wasSent: true, error: new Error("stopped") });
    },
  };
}

/** The clients of all four APIs show `error.message`, and none of them retries a 403. */
function answerFor({ reason, why }: FilterRefusal): FilterRefusal["answer"] {
  if (!why) return undefined;
  const error = { type: "permission_error", message: refusalMessage({ reason, why }) };
  return { status: 403, type: "application/json", body: JSON.stringify({ type: "error", error }) };
}
