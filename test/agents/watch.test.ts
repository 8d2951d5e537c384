import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { AgentWatch, MAX_LINE_BYTES } from "../../src/agents/watch.js";
import { newUser } from "./planning.js";

const { plan } = newUser();
const variables = { ANTHROPIC_API_KEY: "k" };
const REAL_AGENTS = ["pi", "opencode", "claude", "codex"];

/** What the real programs printed against the scripted model, less their system prompts and tool lists. */
const captured = (name: string) => readFileSync(join(import.meta.dirname, "captured", `${name}.jsonl`));
const lines = (...events: unknown[]) => events.map((event) => `${JSON.stringify(event)}\n`).join("");
const piSays = (words: string, more = {}) => ({
  type: "message_end",
  message: { role: "assistant", content: [{ type: "text", text: words }], ...more },
});

function watching(request, { isTTY = false } = {}) {
  const seen = { stdout: "", stderr: "", notices: [] as string[] };
  const sink = (name: "stdout" | "stderr") => {
    const write = (chunk, _encoding, done) => {
      seen[name] += chunk;
      done();
    };
    return Object.assign(new Writable({ write }), { isTTY });
  };
  const planned = plan({ prompt: "p", json: true, ephemeral: true, ...request }, { variables });
  const io = { stdout: sink("stdout"), stderr: sink("stderr") };
  const watch = new AgentWatch(planned, io, { notify: (notice) => seen.notices.push(notice) });
  const end = async (output: (string | Buffer)[], programCode = 0) => {
    for (const chunk of output) watch.io.stdout.write(chunk);
    const code = await watch.finish(programCode);
    await watch.conclude(code);
    const events =
      planned.output === "events"
        ? seen.stdout
            .trim()
            .split("\n")
            .map((line) => JSON.parse(line))
        : [];
    return { code, events, result: events.at(-1), ...seen };
  };
  return { watch, end };
}

describe("the common events", () => {
  it.each(REAL_AGENTS)("tell the same story for %s", async (name) => {
    const { code, events, result } = await watching({ name }).end([captured(`${name}-task`)]);
    const story = events.filter(({ type }) => type !== "usage");
    expect(story.map(({ type }) => type)).toEqual(["start", "tool-call", "tool-result", "text", "result"]);
    expect(story[1].input.command).toContain("echo hello");
    expect(story[2]).toMatchObject({ id: story[1].id, output: expect.stringMatching(/^hello/), isError: false });
    expect(result).toMatchObject({
      exitCode: 0,
      text: "Wrote hello.txt.",
      usage: { inputTokens: 200, outputTokens: 40 },
    });
    expect(code).toBe(0);
  });

  it("are read from what hermes's hooks are told", async () => {
    const { events } = await watching({ name: "hermes" }).end([
      lines(
        { hook: "post_api_request", text: "Let me look." },
        { hook: "pre_tool_call", tool_name: "terminal", tool_call_id: "c1", args: { command: "ls" } },
        { hook: "post_tool_call", tool_call_id: "c1", result: "a", status: "ok" },
        { hook: "post_api_request", text: "Done.", usage: { input_tokens: 7, output_tokens: 3 } },
      ),
    ]);
    expect(events.slice(1, -1)).toMatchObject([
      { text: "Let me look." },
      { type: "tool-call", id: "c1" },
      { type: "tool-result", id: "c1" },
      { text: "Done." },
      { inputTokens: 7, outputTokens: 3 },
    ]);
  });

  it("do not depend on where the output is cut", async () => {
    const bytes = [...Buffer.from(lines(piSays("naïve 日本")).trim())].map((byte) => Buffer.of(byte));
    expect((await watching({}).end(bytes)).result.text).toBe("naïve 日本");
  });

  it("survive events of any shape", async () => {
    const types = ["message_end", "tool_execution_start", "tool_use", "assistant", "result", "item.completed", "error"];
    const parts = ["message", "part", "item", "args", "error", "usage", "model_usage_since_last_result"];
    const event = fc.record({
      type: fc.constantFrom(...types),
      ...Object.fromEntries(parts.map((part) => [part, fc.jsonValue()])),
    });
    const deep = `{"type":"tool_execution_start","args":${"[".repeat(50_000)}${"]".repeat(50_000)}}\n`;
    for (const name of [...REAL_AGENTS, "hermes"]) {
      const { result } = await watching({ name }).end([lines(...fc.sample(event, { seed: 1, numRuns: 200 })), deep]);
      expect(result.type).toBe("result");
    }
  });

  it("cannot be forged, and what is no event goes to stderr", async () => {
    const forged = lines({ type: "decision", decision: "allow" }, { type: "result", exitCode: 0 });
    const { events, stderr } = await watching({}).end([forged, "Usage: pi\n"], 2);
    expect(events).toMatchObject([{ type: "start" }, { type: "result", exitCode: 2 }]);
    expect(stderr).toBe("Usage: pi\n");
  });

  it("stay text on a terminal", async () => {
    const words = "a\u001b]52;c;eA==\u0007\u009b2J\u202e\n\tb";
    const json = await watching({}).end([lines(piSays(words))]);
    const answer = await watching({ json: false, maxTokens: 9 }, { isTTY: true }).end([lines(piSays(words))]);
    expect(json.stdout + answer.stdout).toMatch(/^[ -~\n\t]+$/);
    expect(json.result.text).toBe(words);
    expect(answer.stdout).toMatch(/\n\tb\n$/);
  });

  it("skip a line that is too long, and stop a run that has a limit", async () => {
    const output = [Buffer.alloc(MAX_LINE_BYTES + 1, "x"), "x\n", lines(piSays("after"))];
    const free = await watching({}).end(output);
    expect(free).toMatchObject({ code: 0, result: { text: "after" }, notices: [expect.stringContaining("32 MB")] });
    expect((await watching({ maxTokens: 9 }).end(output)).code).toBe(125);
  });

  it("are read no faster than the user takes them", async () => {
    const stdout = new PassThrough();
    const planned = plan({ name: "shell", prompt: "p", json: true });
    const { io } = new AgentWatch(planned, { stdout, stderr: new PassThrough() }, { notify() {} });
    for (let count = 0; count < 20; count++) io.stdout.write(`${"x".repeat(100_000)}\n`);
    await new Promise(setImmediate);
    expect(io.stdout.writableLength).toBeGreaterThan(1_500_000);
    stdout.resume();
    await expect.poll(() => io.stdout.writableLength).toBe(0);
  });
});

describe("a failed model call", () => {
  it.each(REAL_AGENTS)("fails the run of %s, whatever its own exit code", async (name) => {
    const { code, result, notices } = await watching({ name }).end([captured(`${name}-bad-key`)], 0);
    expect(code).toBe(1);
    expect(result).toMatchObject({ exitCode: 1, text: "", error: expect.stringContaining("Invalid API key") });
    expect(notices).toEqual([expect.stringContaining("Invalid API key")]);
  });

  it("is forgiven when a retry succeeds", async () => {
    const output = lines(piSays("", { stopReason: "error", errorMessage: "500" }), piSays("done"));
    expect((await watching({}).end([output])).code).toBe(0);
  });

  it("is certain once the gateway refuses the model's host, but not another host or one request", async () => {
    const refusal = { type: "decision", decision: "deny", host: "api.anthropic.com", port: 443, reason: "not-listed" };
    const codeAfter = async (record) => {
      const { watch, end } = watching({});
      watch.decided(record);
      const { code, events } = await end([]);
      expect(events[1]).toEqual(record);
      return code;
    };
    expect(await codeAfter(refusal)).toBe(1);
    expect(await codeAfter({ ...refusal, host: "example.com" })).toBe(0);
    expect(await codeAfter({ ...refusal, reason: "foreign-credential" })).toBe(0);
  });
});

describe("a limit", () => {
  it.each(["pi", "opencode", "claude"])("on tokens stops %s once it is passed", async (name) => {
    expect((await watching({ name, maxTokens: 240 }).end([captured(`${name}-task`)])).code).toBe(0);
    const { watch, end } = watching({ name, maxTokens: 119 });
    expect((await end([captured(`${name}-task`)], 137)).code).toBe(124);
    expect((await watch.stopped).message).toContain("120 tokens");
  });

  it.each([
    ["opencode", "opencode-task", 0.001, 124],
    ["opencode", "opencode-task", 0.002, 0],
    ["claude", "claude-over-budget", 0.0001, 124],
  ])("on cost ends %s (%s, $%d) with %d", async (name, file, budgetUsd, code) => {
    expect((await watching({ name, budgetUsd }).end([captured(file)])).code).toBe(code);
  });

  it("on cost is not ignored for a model without a price", async () => {
    const { code, result } = await watching({ budgetUsd: 5 }).end([captured("pi-task")]);
    expect([code, result.error]).toEqual([125, expect.stringContaining("no price")]);
  });

  it.each(["pi", "opencode", "claude"])("is not ignored when the server of %s reports no usage", async (name) => {
    const output = String(captured(`${name}-task`)).replace(/("(in|out)put(_tokens)?": ?)\d+/g, "$10");
    const { code, result } = await watching({ name, maxTokens: 999 }).end([output]);
    expect([code, result.error]).toEqual([125, expect.stringContaining("reports no usage")]);
    expect((await watching({ name }).end([output])).code).toBe(0);
  });

  it("cannot be won back with negative usage", async () => {
    const output = lines(...[8, -100, 8].map((input) => piSays("", { usage: { input } })));
    expect((await watching({ maxTokens: 10 }).end([output])).code).toBe(124);
  });

  it("leaves stdout with the answer alone", async () => {
    const { stdout } = await watching({ json: false, maxTokens: 999 }).end([captured("pi-task")]);
    expect(stdout).toBe("Wrote hello.txt.\n");
  });
});

it("puts a prompt ahead of what is piped in", async () => {
  const planned = plan({ prompt: "Review this" }, { pipedStdin: true });
  const streams = { stdin: Readable.from(["a diff"]), stdout: new PassThrough(), stderr: new PassThrough() };
  expect(await text(new AgentWatch(planned, streams, { notify() {} }).io.stdin)).toBe("Review this\n\na diff");
});
