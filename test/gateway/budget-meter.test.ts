// The parts of the budget filter, with seeded random input.
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Ledger } from "../../gateway/filters/budget/ledger.js";
import { Meter } from "../../gateway/filters/budget/meter.js";
import { costOf } from "../../gateway/filters/budget/prices.js";
import { routeModelRequest } from "../../gateway/policy/model-request.js";
import { NO_USAGE, tokensIn } from "../../gateway/protocol/usage.js";
import { parsePrice } from "../../src/egress/budget.js";
import { answerOf, FORMATS, MODELS, sse, usedIn } from "../support/model-answers.js";

const RUNS = { seed: 20_261_229, numRuns: Number(process.env.FUZZ_RUNS ?? 400) };
const format = fc.constantFrom(...FORMATS);
const [some, any] = [fc.integer({ min: 1, max: 1e6 }), fc.nat(1e6)];
const used = fc.record({ inputTokens: some, outputTokens: some, cacheReadTokens: any, cacheWriteTokens: any });
/** A model may write anything, such as an event that claims a lower usage. */
const text = fc.oneof(fc.string({ unit: "binary" }), fc.constant('\n\ndata: {"usage":{"output_tokens":1}}\n\n'));
const pieces = fc.array(text, { maxLength: 5 });

function measure(format, bytes: Buffer, { size = bytes.length, error = undefined, ...call } = {}) {
  const meter = new Meter({ format, model: "m", bytes: 1000, isStream: true, maxOutput: 500, ...call });
  for (let start = 0; start < bytes.length; start += size) meter.data(bytes.subarray(start, start + size));
  meter.end(error);
  return meter.measure({ wasSent: true, status: 200, error });
}

describe("the meter", () => {
  it("gives the server's own counts, however the response is written and split", () => {
    const syntax = fc.constantFrom("\n", "\r\n", "\r", "json");
    const property = fc.property(
      format,
      used,
      pieces,
      syntax,
      fc.integer({ min: 1, max: 300 }),
      (name, usage, texts, end, size) => {
        const { whole, events } = answerOf(name, usage, texts);
        const json = JSON.stringify(name === "gemini" && size % 2 ? events : whole, null, 1);
        const body = end === "json" ? `\n ${json}` : `: ping${end}${events.map((event) => sse(event, end)).join("")}`;
        const expected = { model: MODELS[name], usage: { ...usedIn(name, usage) }, isEstimate: false };
        expect(measure(name, Buffer.from(body), { size })).toMatchObject(expected);
      },
    );
    fc.assert(property, RUNS);
  });

  it("charges a stream that is cut anywhere its exact usage, or an estimate that covers the text so far", () => {
    const property = fc.property(format, used, pieces, fc.noBias(fc.nat(9999)), (name, usage, texts, at) => {
      const all = answerOf(name, usage, texts).events.map((event) => sse(event));
      const bytes = Buffer.from(all.join(""));
      const start = bytes.subarray(0, at % bytes.length);
      const measured = measure(name, start, { error: new Error("cut") });
      if (!measured.isEstimate) return void expect(measured.usage).toMatchObject({ ...usedIn(name, usage) });
      const arrived = String(start).split("\n\n").length - 1 - Number(name === "messages" || name === "responses");
      const seen = Buffer.byteLength(texts.slice(0, Math.max(0, arrived)).join(""));
      expect(measured.usage.inputTokens).toBeOneOf([usage.inputTokens, 500]);
      expect(measured.usage.outputTokens).toBeGreaterThanOrEqual(Math.max(1, seen / 2));
    });
    fc.assert(property, RUNS);
  });

  it("never fails on a damaged or arbitrary response, and never takes one for free", () => {
    const edits = fc.array(
      fc.tuple(fc.noBias(fc.nat(9999)), fc.nat(3), fc.constantFrom(...'-e9.{}[]":,\n\0\xff', "null", "1e999")),
    );
    const damaged = fc.tuple(format, used, fc.boolean(), edits).map(([name, usage, isStream, changes]) => {
      const { whole, events } = answerOf(name, usage, ["hi"]);
      const body = [...(isStream ? events.map((event) => sse(event)).join("") : JSON.stringify(whole))];
      for (const [at, removed, added] of changes) body.splice(at % body.length, removed, added);
      return body.join("");
    });
    const odd = fc.tuple(fc.constantFrom("usage", "usageMetadata", "response", "message", "choices"), fc.jsonValue());
    const bodies = fc.oneof(
      damaged,
      fc.json(),
      odd.map(([key, value]) => sse({ [key]: value })),
      fc.string({ unit: "binary" }),
    );
    const property = fc.property(format, bodies, (name, body) => {
      const { usage } = measure(name, Buffer.from(body, "latin1"), { size: 37 });
      expect(Object.values(usage).filter((count) => !Number.isSafeInteger(count) || count < 0)).toEqual([]);
      expect(tokensIn(usage)).toBeGreaterThan(0);
    });
    fc.assert(property, { ...RUNS, numRuns: 5 * RUNS.numRuns });
  });

  it("charges an abandoned call that is not streamed its whole cap, and holds no more than 32 MiB", () => {
    const abandoned = measure("chat", Buffer.alloc(0), { isStream: false, error: new Error("cut") });
    expect(abandoned).toMatchObject({ usage: { inputTokens: 500, outputTokens: 500 }, isEstimate: true });
    for (const start of ["{", "data: "]) {
      expect(() => measure("chat", Buffer.from(start + "x".repeat(33 << 20)), { size: 1 << 20 })).toThrow("up to");
    }
  });
});

it("lets calls in any order pass a limit by less than one call", async () => {
  const calls = fc.array(fc.tuple(fc.integer({ min: 1, max: 100 }), fc.nat(100)), { minLength: 1, maxLength: 30 });
  const property = fc.asyncProperty(
    fc.scheduler(),
    calls,
    fc.integer({ min: 1, max: 1000 }),
    async (order, all, maxTokens) => {
      const ledger = new Ledger({ maxTokens });
      let [total, refused] = [0, 0];
      const call = async ([tokens, spare]) => {
        const settle = await ledger.reserve({ ...NO_USAGE, outputTokens: tokens + spare });
        if (!settle) return refused++;
        await order.schedule(Promise.resolve());
        total += tokens;
        settle({ ...NO_USAGE, outputTokens: tokens });
      };
      await order.waitFor(Promise.all(all.map(call)));
      expect(total).toBeLessThan(maxTokens + Math.max(...all.map(([tokens, spare]) => tokens + spare)));
      if (refused > 0) expect(total).toBeGreaterThanOrEqual(maxTokens);
    },
  );
  await fc.assert(property, { ...RUNS, numRuns: 100 });
});

it("lets no POST pass uncounted but those that only count tokens, however its path is written", () => {
  const parts = [
    "/v1",
    "/messages",
    "/batches",
    "/responses",
    "/count_tokens",
    "/..",
    "%2f",
    "%2e",
    ";",
    "?",
    "/",
    "x",
  ];
  const property = fc.property(fc.array(fc.constantFrom(...parts), { maxLength: 6 }), (chosen) => {
    const path = `/v1/messages${chosen.join("")}`;
    if (routeModelRequest("POST", path).kind !== "free") return;
    expect(new URL(path, "https://a.test").pathname).toMatch(/\/messages\/count_tokens$/);
    expect(path.split("?")[0]).not.toMatch(/;|%2f/);
  });
  fc.assert(property, { ...RUNS, numRuns: 10 * RUNS.numRuns });
  expect(routeModelRequest("GET", "/v1beta/models/m:generateContent?%24httpMethod=POST").kind).toBe("refused");
});

it("prices each kind of token, by the user's prices before the data's", () => {
  const usage = { inputTokens: 1000, outputTokens: 100, cacheReadTokens: 10_000, cacheWriteTokens: 2000 };
  const cost = (model: string, prices: string[] = [], more = {}, url = "https://api.anthropic.com/v1/messages") =>
    costOf({ ...usage, ...more }, [model], url, prices.map(parsePrice));
  // $3, $15, $0.30 and $3.75 for a million; $6 for writes that are kept an hour; a cent for a search.
  expect(cost(MODELS.messages)).toBe(0.015);
  expect(cost(MODELS.messages, [], { longCacheWriteTokens: 2000, webSearches: 1 })).toBe(0.0295);
  expect(cost(MODELS.messages, [], {}, "https://proxy.test/v1/messages")).toBe(0.015);
  expect(cost(MODELS.messages, ["claude*=9,9", `${MODELS.messages}=1,10,0.1,2`])).toBe(0.007);
  expect([cost("mine"), cost("mine", ["*=1,0"])]).toEqual([undefined, 0.013]);
  for (const bad of ["m", "m=1", "=1,2", "m=1,-2", "m=$1,2", "m=1,2,3,4,5", "a*b=1,2", "m=1e3,1"]) {
    expect(() => parsePrice(bad), bad).toThrow("is not MODEL=INPUT,OUTPUT");
  }
});
