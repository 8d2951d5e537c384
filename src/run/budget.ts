import { addUsage, limitReached, NO_USAGE, tokensIn, type UsageLimits } from "../../gateway/protocol/usage.js";
import { EXIT_FAILURE, EXIT_LIMIT } from "../errors.js";
import type { RunLog } from "./log.js";
import type { Stop, Stopper } from "./stopper.js";

/** Time for the program to show the answer that was paid for, or the refusal. No model request leaves meanwhile. */
const GRACE_MS = 1000;

/** Ends a run once the gateway's records show that it is past a limit, or that `--budget` cannot be kept. */
export class BudgetWatch {
  /** Set even if the record comes only after the program has ended. */
  stop: Stop | undefined;

  constructor(limits: UsageLimits, log: RunLog, stopper: Stopper) {
    const end = (exitCode: number, message: string): void => {
      if (this.stop) return;
      const stop: Stop = { status: "failed", exitCode, message };
      this.stop = stop;
      setTimeout(() => stopper.end(stop), GRACE_MS).unref();
    };
    let used = NO_USAGE;
    log.onRecord((record) => {
      if (record.type === "usage") used = addUsage(used, record);
      const reason = record.type === "decision" && record.reason;
      // A run that uses exactly its limit, and asks for no more, has kept to it.
      const isPast =
        tokensIn(used) > (limits.maxTokens ?? Infinity) || (used.costUsd ?? 0) > (limits.budgetUsd ?? Infinity);
      if (isPast || reason === "budget-spent") end(EXIT_LIMIT, `The run has ${limitReached(used, limits)}.`);
      if (record.type === "decision" && reason === "no-price") {
        const model = record.model ?? "MODEL";
        end(
          EXIT_FAILURE,
          `${model} has no known price, so --budget cannot be kept. Add --price '${model}=INPUT,OUTPUT'.`,
        );
      }
    });
  }
}
