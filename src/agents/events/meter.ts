import { EXIT_FAILURE, EXIT_LIMIT } from "../../errors.js";
import { addUsage, NO_USAGE, tokensIn, type Usage } from "./usage.js";

export interface Limits {
  maxTokens?: number;
  budgetUsd?: number;
}

/** Why a run must end, and with which code. */
export interface Stop {
  exitCode: number;
  message: string;
}

/** Adds up what a run uses, and holds it to its limits. */
export class Meter {
  total: Usage = NO_USAGE;
  readonly #limits: Limits;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  add(usage: Usage): Stop | undefined {
    this.total = addUsage(this.total, usage);
    return this.#tokenStop() ?? this.#costStop();
  }

  /** For a run whose model has certainly answered. */
  requireUsage(latest: Usage): Stop | undefined {
    const { maxTokens, budgetUsd } = this.#limits;
    if ((maxTokens ?? budgetUsd) === undefined || tokensIn(this.total) + tokensIn(latest) > 0) return undefined;
    const flag = maxTokens === undefined ? "--budget" : "--max-tokens";
    const message = `The model's server reports no usage, so ${flag} cannot be kept. Use --timeout.`;
    return { exitCode: EXIT_FAILURE, message };
  }

  #tokenStop(): Stop | undefined {
    const { maxTokens } = this.#limits;
    const used = tokensIn(this.total);
    if (maxTokens === undefined || used <= maxTokens) return undefined;
    return { exitCode: EXIT_LIMIT, message: `The agent has used ${used} tokens, over --max-tokens ${maxTokens}.` };
  }

  #costStop(): Stop | undefined {
    const { budgetUsd } = this.#limits;
    const { costUsd } = this.total;
    if (budgetUsd === undefined || costUsd === undefined) return undefined;
    if (costUsd === 0 && tokensIn(this.total) > 0) {
      const message = "The agent knows no price for this model, so --budget cannot be kept. Use --max-tokens.";
      return { exitCode: EXIT_FAILURE, message };
    }
    if (costUsd <= budgetUsd) return undefined;
    return { exitCode: EXIT_LIMIT, message: `The agent has spent $${costUsd}, over --budget ${budgetUsd}.` };
  }
}
