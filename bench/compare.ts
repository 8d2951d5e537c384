// Speed is only ever judged as a ratio between figures taken side by side, in the same rounds.
import { printTable } from "./table.js";

export interface Effort {
  rounds: number;
  /** Rounds of load that are dropped, while compilers and caches warm up. */
  warmUps: number;
  /** Of load, for each figure in a round. */
  seconds: number;
  /** The share of the stated sizes that is run. */
  scale: number;
}

/** A bound on the ratio of `of` to `to`. With no bound, the ratio is only shown. */
export interface Ratio {
  of: string;
  to: string;
  atLeast?: number;
  atMost?: number;
}

export interface Comparison {
  title: string;
  /** Each takes one sample. */
  contenders: Record<string, () => Promise<number>>;
  ratios: Ratio[];
}

export function median(samples: number[]): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] as number) + (sorted[Math.ceil(middle)] as number)) / 2;
}

export const whole = (value: number): string => Math.round(value).toLocaleString("en");

export function verdict(value: number, { atLeast, atMost }: Pick<Ratio, "atLeast" | "atMost">): string {
  if (atLeast !== undefined) return `at least ${atLeast}: ${value >= atLeast ? "met" : "MISSED"}`;
  return atMost === undefined ? "" : `at most ${atMost}: ${value <= atMost ? "met" : "MISSED"}`;
}

/** The median of each round's own ratio, since a shared machine changes its speed from one round to the next. */
export function ratioOf(samples: number[], to: number[]): number {
  return median(samples.map((sample, round) => sample / (to[round] as number)));
}

/** Each round starts with another contender, so drift favours none. */
export async function interleave(
  contenders: Comparison["contenders"],
  rounds: number,
  warmUps = 1,
): Promise<Map<string, number[]>> {
  const entries = Object.entries(contenders);
  const samples = new Map(entries.map(([name]): [string, number[]] => [name, []]));
  for (let round = 0; round < warmUps + rounds; round++) {
    const first = round % entries.length;
    for (const [name, sample] of [...entries.slice(first), ...entries.slice(0, first)]) {
      const value = await sample().catch((cause) => Promise.reject(new Error(`${name} failed`, { cause })));
      if (round >= warmUps) samples.get(name)?.push(value);
    }
  }
  return samples;
}

export async function compare({ title, contenders, ratios }: Comparison, rounds: number, warmUps = 1): Promise<void> {
  const samples = await interleave(contenders, rounds, warmUps);
  const rows = [...samples].flatMap(([name, values]) => {
    const figures = [name, whole(median(values)), `${whole(Math.min(...values))} to ${whole(Math.max(...values))}`];
    const judged = ratios
      .filter(({ of }) => of === name)
      .map((ratio) => {
        const value = ratioOf(values, samples.get(ratio.to) as number[]);
        return [`${value.toFixed(2)} × ${ratio.to}`, verdict(value, ratio)];
      });
    return [[...figures, ...(judged[0] ?? [])], ...judged.slice(1).map((cells) => ["", "", "", ...cells])];
  });
  printTable(title, ["", "Median", "Spread", "Ratio", "Target"], rows);
}
