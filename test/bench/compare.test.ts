import { describe, expect, it } from "vitest";
import { interleave, median, ratioOf, verdict } from "../../bench/compare.js";

describe("the benchmark's method", () => {
  it("drops the first round and starts each with another contender", async () => {
    let turn = 0;
    const sample = async () => turn++;
    const samples = await interleave({ a: sample, b: sample, c: sample }, 2);
    expect(Object.fromEntries(samples)).toEqual({ a: [5, 7], b: [3, 8], c: [4, 6] });
  });

  it("drops as many rounds as it is told to", async () => {
    let turn = 0;
    expect((await interleave({ a: async () => turn++ }, 2, 3)).get("a")).toEqual([3, 4]);
  });

  it("compares samples of the same round", () => {
    expect(ratioOf([2, 20, 3], [1, 10, 30])).toBe(2);
  });

  it("takes the median by value", () => {
    expect([median([100, 9, 20]), median([100, 9, 20, 30])]).toEqual([20, 25]);
  });

  it("judges a ratio before it is rounded", () => {
    expect(verdict(1.499, { atLeast: 1.5 })).toBe("at least 1.5: MISSED");
    expect(verdict(2.001, { atMost: 2 })).toBe("at most 2: MISSED");
    expect(verdict(2, { atMost: 2 })).toBe("at most 2: met");
  });
});
