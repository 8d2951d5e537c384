/** What usage costs: at the user's own prices, or else at those of the genai-prices data. Nothing is fetched. */
import { calcPrice, findProvider } from "@pydantic/genai-prices";
import { type Price, priceFor, tokensIn } from "../../protocol/usage.js";
import type { BilledUsage } from "./formats.js";

/**
 * In US dollars, or nothing if there is no price. `models` holds the name that the server gave and the one that was
 * asked for, in that order. `url` tells the provider, since resellers have prices of their own.
 */
export function costOf(usage: BilledUsage, models: string[], url: string, prices: Price[]): number | undefined {
  const own = models.map((model) => priceFor(model, prices)).find(Boolean);
  const cost = own ? costAt(own, usage) : models.map((model) => listedCost(usage, model, url)).find(Number.isFinite);
  return cost === undefined ? undefined : Number(cost.toFixed(9));
}

function costAt(price: Price, usage: BilledUsage): number {
  const cached = usage.cacheReadTokens * price.cacheRead + usage.cacheWriteTokens * price.cacheWrite;
  return (usage.inputTokens * price.input + usage.outputTokens * price.output + cached) / 1e6;
}

/** Behind an unknown host, such as a company's proxy, a model is taken to cost what its maker asks. */
function listedCost(usage: BilledUsage, model: string, url: string): number | undefined {
  const counts = {
    input_tokens: tokensIn(usage) - usage.outputTokens,
    output_tokens: usage.outputTokens,
    cache_read_tokens: usage.cacheReadTokens,
    cache_write_tokens: usage.cacheWriteTokens,
    cache_write_1h_tokens: Math.min(usage.longCacheWriteTokens ?? 0, usage.cacheWriteTokens),
    web_searches: usage.webSearches ?? 0,
  };
  try {
    return calcPrice(counts, model, { providerId: findProvider({ providerApiUrl: url })?.id })?.total_price;
  } catch {
    // The model is priced by something that is not counted here, such as seconds of audio.
    return undefined;
  }
}
