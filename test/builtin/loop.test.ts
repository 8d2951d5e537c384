import { describe, expect, it, onTestFinished, vi } from "vitest";
import { type LoopEvent, runLoop, type Tool } from "../../src/builtin/loop.js";
import { connectModel } from "../../src/builtin/model.js";
import type { Message, ModelSettings } from "../../src/builtin/types.js";
import { deferred } from "../../src/host/async.js";
import { call, KEY, scripted } from "./script.js";

const AT_ONCE = { "retry-after": "0.001" };

async function rig(format: ModelSettings["format"], steps: object[], output = "saved") {
  const server = await scripted(steps);
  const url = `http://127.0.0.1:${server.port}${format === "messages" ? "" : "/v1"}`;
  const [saved, events] = [[] as unknown[], [] as LoopEvent[]];
  const save: Tool = {
    name: "save",
    level: "write",
    description: "Saves",
    parameters: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
    run: async ({ text }) => saved.push(text) && output,
  } as Tool;
  const model = connectModel({ format, url, name: "test", key: KEY, effort: "low" });
  const options = { model, tools: [save], prompt: "Go.", onEvent: (event: LoopEvent) => events.push(event) };
  const outputs = () => events.flatMap((event) => (event.type === "tool-result" ? event.output : []));
  return { ...server, saved, events, outputs, options };
}

describe.concurrent.for(["messages", "responses", "chat"] as const)("the loop, speaking %s,", (format) => {
  it("tells the model of bad calls, runs none of them, and goes on", async () => {
    const bad = ['{"text":"cut', "[]", {}, { text: 1 }, { text: "x", more: 1 }].map((input) => call("save", input));
    using test = await rig(format, [...bad, call("other", {}), call("save", { text: "good" })]);
    const result = await runLoop({ ...test.options, askAbove: "write" });
    expect(result).toMatchObject({ ending: "done", text: "Done.", usage: { inputTokens: 800, outputTokens: 160 } });
    expect(test.saved).toEqual(["good"]);
    const told = [
      "not a whole JSON",
      "not a whole JSON",
      "is missing",
      "of type string",
      "no argument",
      "no tool",
      "saved",
    ];
    expect(test.outputs()).toEqual(told.map((text) => expect.stringContaining(text)));
    expect(JSON.stringify(test.requests.at(-1).body)).toMatch(/is missing.*saved/);
    expect(JSON.stringify(test.requests[0].body)).toMatch(/effort":"low"/);
    expect(test.requests[0].key).toBe(KEY);
    expect(Object.keys(test.requests[0].headers).filter((name) => name.includes("stainless"))).toEqual([]);
  });

  it("waits out a 429, and repeats a cut stream without running its call twice", async () => {
    const step = call("save", { text: "once" });
    using test = await rig(format, [
      { ...step, cutAfter: 4, reset: format === "chat" },
      { status: 429, text: "Slow down", headers: AT_ONCE },
      step,
    ]);
    expect(await runLoop({ ...test.options, askAbove: "write" })).toMatchObject({ ending: "done" });
    expect([test.saved, test.requests.length]).toEqual([["once"], 4]);
    expect(test.events.filter(({ type }) => type === "notice")).toHaveLength(2);
  });

  it("gives up on a lasting 429, and does not repeat a 401", async () => {
    const busy = { status: 429, text: "Slow down", headers: AT_ONCE };
    using test = await rig(format, [...Array(5).fill(busy), { status: 401, text: "Invalid API key" }]);
    expect(await runLoop(test.options)).toMatchObject({
      ending: "failed",
      error: expect.stringContaining("Slow down"),
    });
    expect(await runLoop(test.options)).toMatchObject({ ending: "failed", error: expect.stringContaining("Invalid") });
    expect(test.requests).toHaveLength(6);
    expect((await runLoop({ ...test.options, model: () => Promise.reject({ status: 400 }) })).messages).toEqual([]);
  });

  it("caps a tool's output, drops it when the context is full, and names a context that stays full", async () => {
    const full = { status: 400, text: "prompt is too long: 9 tokens > 8 maximum" };
    using test = await rig(format, [call("save", { text: "" }), full, full], `first${"😀".repeat(50_000)}last`);
    const result = await runLoop({ ...test.options, askAbove: "write" });
    expect(result).toMatchObject({ ending: "failed", error: expect.stringContaining("context window is full") });
    expect(test.outputs()[0]).toMatch(/^first\P{Cs}+characters are left out\P{Cs}+last$/u);
    expect(test.outputs()[0]?.length).toBeLessThan(30_100);
    expect(JSON.stringify(test.requests[2].body)).toMatch(/^[^😀]*dropped to make room[^😀]*$/u);
  });
});

describe("the loop", () => {
  it("runs a call above the level only on a plain yes", async () => {
    const approvers = [undefined, () => false, () => "yes" as never, () => Promise.reject(new Error()), () => true];
    using test = await rig(
      "chat",
      approvers.flatMap((_, index) => [call("save", { text: `${index}` }), { text: "Done." }]),
    );
    for (const approve of approvers) await runLoop({ ...test.options, approve });
    expect(test.saved).toEqual(["4"]);
    expect(test.outputs().filter((output) => output.includes("denied"))).toHaveLength(4);
  });

  it("runs nothing that its listener could not record", async () => {
    using test = await rig("chat", [call("save", { text: "" })]);
    const onEvent = ({ type }: LoopEvent) => type === "approval" && Promise.reject(new Error("disk full"));
    await expect(runLoop({ ...test.options, approve: () => true, onEvent })).rejects.toThrow("disk full");
    expect(test.saved).toEqual([]);
  });

  it("does not run the call at which an answer was cut off, and tells the model why", async () => {
    using test = await rig("chat", [call("save", { text: "" })]);
    const model = async (request) => ({ ...(await test.options.model(request)), isCutOff: true });
    await runLoop({ ...test.options, model, askAbove: "write" });
    expect([test.saved, test.outputs()]).toEqual([[], [expect.stringContaining("Send less")]]);
  });

  it("stops at its limits on turns and tokens", async () => {
    using test = await rig("chat", Array(9).fill(call("save", { text: "" })));
    expect(await runLoop({ ...test.options, maxTurns: 3 })).toMatchObject({ ending: "limit" });
    expect(await runLoop({ ...test.options, maxTokens: 200 })).toMatchObject({ ending: "limit" });
    expect(test.requests).toHaveLength(5);
  });

  it("is cancelled while nobody answers, and leaves a conversation that another format can continue", async () => {
    using test = await rig("chat", [call("save", { text: "" })]);
    const [cancel, messages] = [new AbortController(), [] as Message[]];
    const approve = () => new Promise<boolean>(() => setImmediate(() => cancel.abort()));
    expect(await runLoop({ ...test.options, messages, approve, signal: cancel.signal })).toMatchObject({
      ending: "cancelled",
    });
    expect(test.saved).toEqual([]);
    using next = await rig("messages", []);
    await runLoop({ ...next.options, messages });
    expect(next.requests[0].body.messages.slice(1, 3)).toMatchObject([
      { content: [{ type: "tool_use", name: "save" }] },
      { content: [{ type: "tool_result", is_error: true }] },
    ]);
  });
});

it.for(["messages", "responses", "chat"] as const)("gives up on a %s stream that falls silent", async (format) => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const [sent, cancel] = [deferred(), vi.fn()];
  const fetch = async () => {
    setImmediate(sent.resolve);
    return new Response(new ReadableStream({ cancel }), { headers: { "content-type": "text/event-stream" } });
  };
  const model = connectModel({ format, url: "http://127.0.0.1:1", name: "test", key: KEY, fetch });
  const failure = model({ system: "", messages: [], tools: [], onText() {} }).catch(String);
  await sent.promise;
  await vi.advanceTimersByTimeAsync(600_000);
  expect(await failure).toContain("sent nothing for 10 minutes");
  expect(cancel).toHaveBeenCalled();
});
