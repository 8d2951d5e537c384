/** Model usage, as the gateway counts it and the host reports it. */

/** The four counts do not overlap. */
export interface Usage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  costUsd?: number;
}

export interface UsageLimits {
  maxTokens?: number;
  budgetUsd?: number;
}

/** US dollars for a million tokens. */
export interface Price {
  /** A model's name. A final `*` stands for any ending. */
  model: string;
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
}

type Count = Exclude<keyof Usage, "costUsd">;

export const NO_USAGE: Readonly<Usage> = usageFrom(() => 0);

export function usageFrom(count: (name: Count) => number): Usage {
  return {
    inputTokens: count("inputTokens"),
    outputTokens: count("outputTokens"),
    cacheReadTokens: count("cacheReadTokens"),
    cacheWriteTokens: count("cacheWriteTokens"),
  };
}

export function addUsage(one: Usage, other: Usage): Usage {
  const tokens = usageFrom((name) => one[name] + other[name]);
  if (one.costUsd === undefined && other.costUsd === undefined) return tokens;
  return { ...tokens, costUsd: Number(((one.costUsd ?? 0) + (other.costUsd ?? 0)).toFixed(9)) };
}

export function tokensIn(usage: Usage): number {
  return usage.inputTokens + usage.outputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
}

/** A clause that names the limit which `used` has reached, if it has reached one. */
export function limitReached(used: Usage, { maxTokens, budgetUsd }: UsageLimits): string | undefined {
  const [tokens, cost] = [tokensIn(used), used.costUsd ?? 0];
  if (maxTokens !== undefined && tokens >= maxTokens) return `used ${tokens} tokens of --max-tokens ${maxTokens}`;
  if (budgetUsd !== undefined && cost >= budgetUsd) return `spent $${cost} of --budget ${budgetUsd}`;
  return undefined;
}

/** The last price that matches, so that a flag beats the file. */
export function priceFor(model: string, prices: readonly Price[]): Price | undefined {
  return prices.findLast(({ model: name }) =>
    name.endsWith("*") ? model.startsWith(name.slice(0, -1)) : model === name,
  );
}
