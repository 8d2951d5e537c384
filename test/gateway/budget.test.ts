// The budget filter in a real gateway, judged at the model server.
import { gzipSync } from "node:zlib";
import { expect, it, vi } from "vitest";
import { answerOf, FORMATS, MODELS, pathOf, sse, usedIn } from "../support/model-answers.js";
import { run } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";
import { describeGateway, startRig } from "./rig.js";

const HOST = "allowed.test";
const USED = { inputTokens: 70, outputTokens: 30, cacheReadTokens: 500, cacheWriteTokens: 40 };
const CHAT = {
  model: MODELS.chat,
  max_tokens: 30,
  messages: [{ role: "user", content: "A PRIVATE PROMPT ".repeat(40) }],
};

async function start(limits, handler) {
  const rig = await startRig({ rules: [HOST], filters: { budget: { hosts: [HOST], prices: [], ...limits } } });
  const server = await rig.httpOrigin(443, (request, response) =>
    handler(request, response, server.requests.at(-1).body),
  );
  const cwd = scratchFolder({ "ca.pem": rig.gateway.caCertificate });
  const curl = async (path, body, ...more) => {
    const flags = ["-sSN", "--cacert", "ca.pem", "-x", `${rig.address}:3128`, ...more];
    const data = body === undefined ? [] : ["-d", typeof body === "string" ? body : JSON.stringify(body)];
    return (await run(["curl", ...flags, ...data, `https://${HOST}${path}`], { cwd, env: { PATH: process.env.PATH } }))
      .stdout;
  };
  const usage = (length) =>
    vi.waitFor(() => {
      const records = rig.records.filter(({ type }) => type === "usage");
      expect(records).toHaveLength(length);
      return records;
    }, 10_000);
  return { ...rig, server, curl, usage };
}

describeGateway("a budget", () => {
  it("counts what the server counts in each format, streamed or not, compressed or not", async () => {
    let answer: string;
    const rig = await start({ budgetUsd: 5 }, ({ headers }, response, body) => {
      const { stream, stream_options } = JSON.parse(body);
      const { whole, events } = answerOf(headers.format, USED, ["Hel", "lo"]);
      const reports = (event) => headers.format !== "chat" || stream_options?.include_usage || !event.usage;
      answer = stream
        ? events
            .filter(reports)
            .map((event) => sse(event))
            .join("")
        : JSON.stringify(whole);
      if (headers.format !== "chat" && stream_options) return response.writeHead(400).end();
      if (!headers["accept-encoding"].includes("gzip")) return response.end(answer);
      response.setHeader("content-encoding", "gzip").end(gzipSync(answer));
    });
    const calls = FORMATS.flatMap((format) =>
      [true, false].flatMap((stream) => ["--compressed", "--http1.1"].map((flag) => ({ format, stream, flag }))),
    );
    for (const { format, stream, flag } of calls) {
      const body = { ...CHAT, model: MODELS[format], stream };
      expect(await rig.curl(pathOf(format, stream), body, flag, "-H", `Format: ${format}`)).toBe(answer);
    }
    const expected = calls.map(({ format }) => ({
      model: MODELS[format],
      ...usedIn(format, USED),
      costUsd: expect.any(Number),
    }));
    expect(await rig.usage(16)).toEqual(expected.map((usage) => ({ type: "usage", host: HOST, port: 443, ...usage })));
    expect(JSON.stringify(rig.records)).not.toContain("PRIVATE");
  });

  it.each([
    ["--max-tokens", { maxTokens: 2000 }],
    ["--budget", { budgetUsd: 2, prices: [{ model: "*", input: 1e3, output: 1e3, cacheRead: 1e3, cacheWrite: 1e3 }] }],
  ])("lets 20 requests at once pass %s by less than one", async (flag, limits) => {
    const whole = JSON.stringify(answerOf("chat", USED, ["hi"]).whole);
    const rig = await start(limits, (_request, response) => setTimeout(() => response.end(whole), 50));
    const answers = await rig.curl("/v1/chat/completions?[1-20]", CHAT, "--parallel", "--parallel-immediate");
    // Each uses 600 tokens.
    expect(rig.server.requests).toHaveLength(4);
    expect(answers.match(new RegExp(`budget-spent[^}]*${flag}`, "g"))).toHaveLength(16);
  });

  it.each([{ max_output_tokens: 1 }, { max_tokens: 1, n_predict: -1 }])("does not take %o for a cap", async (cap) => {
    const whole = JSON.stringify(answerOf("chat", USED, ["hi"]).whole);
    const rig = await start({ maxTokens: 500 }, (_request, response) => setTimeout(() => response.end(whole), 200));
    await rig.curl("/v1/chat/completions?[1-5]", cap, "--parallel", "--parallel-immediate");
    expect(rig.server.requests).toHaveLength(1);
  });

  it("charges a call that is cut off, silent or under way at the end, and not one that the server turns down", async () => {
    const rig = await start({ maxTokens: 1e6 }, ({ url }, response) => {
      if (url.endsWith("busy")) return response.writeHead(429).end("{}");
      response.write(sse(answerOf("chat", USED, ["x".repeat(4000)]).events[0]));
      if (url.endsWith("silent")) response.end(sse("[DONE]"));
    });
    const body = { ...CHAT, stream: true };
    await rig.curl("/v1/chat/completions?busy", body);
    await rig.curl("/v1/chat/completions?silent", body);
    const [hangingUp, open] = [["--max-time", "2"], []].map((flags) =>
      rig.curl("/v1/chat/completions", body, ...flags),
    );
    await hangingUp;
    await rig.usage(2);
    await rig.gateway.stop();
    const estimate = { estimated: true, inputTokens: Math.ceil(JSON.stringify(body).length / 2), outputTokens: 2000 };
    expect(rig.records.filter(({ type }) => type === "usage")).toMatchObject([estimate, estimate, estimate]);
    await open;
  });

  it("refuses what it cannot count or price, and passes what costs nothing", async () => {
    const rig = await start({ budgetUsd: 5 }, (_request, response) => response.end("{}"));
    const upgrade = ["--http1.1", "-H", "Connection: Upgrade", "-H", "Upgrade: websocket"];
    const attempts = [
      ["not-meterable", "/v1/messages/batches", {}],
      ["not-meterable", "/v1/images/generations", {}],
      ["not-meterable", "/v1/responses", { ...CHAT, background: true }],
      ["not-meterable", "/v1/realtime", undefined, ...upgrade],
      ["unreadable-body", "/v1/responses", "model=gpt-5"],
      ["no-price", "/v1/responses", { model: "mine" }],
      ["no-price", "/v1/responses", { model: "gpt-5 A PRIVATE PROMPT" }],
    ];
    for (const [reason, ...request] of attempts) expect(await rig.curl(...request)).toContain(`(${reason})`);
    await rig.curl("/v1/models");
    await rig.curl("/v1/messages/count_tokens", CHAT);
    expect(rig.server.requests.map(({ url }) => url)).toEqual(["/v1/models", "/v1/messages/count_tokens"]);
    expect(JSON.stringify(rig.records)).not.toMatch(/PRIVATE|"usage"/);
  });
});
