// An ACP agent for tests, on the official SDK's wire format. The prompt's first word says what it does.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const history = `${process.env.HOME}/.mine/history`;
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const update = (sessionUpdate, fields) =>
  send({ method: "session/update", params: { sessionId: "s1", update: { sessionUpdate, ...fields } } });
const say = (text) => update("agent_message_chunk", { content: { type: "text", text } });

const waiting = new Map();
const ask = (method, params) =>
  new Promise((resolve) => {
    waiting.set(method, resolve);
    send({ id: method, method, params: { sessionId: "s1", ...params } });
  });

console.error("Starting.");

const TURNS = {
  async work(text) {
    say("Let me ");
    say("look.");
    update("tool_call", { toolCallId: "c1", title: "Run", kind: "execute", status: "pending", rawInput: {} });
    const options = ["reject_once", "allow_always", "allow_once"].map((kind) => ({ kind, optionId: kind, name: kind }));
    const toolCall = { toolCallId: "c1", rawInput: { command: "ls" } };
    const { result } = await ask("session/request_permission", { toolCall, options });
    const content = [{ type: "content", content: { type: "text", text: result.outcome.optionId } }];
    update("tool_call_update", { toolCallId: "c1", status: "completed", content });
    const file = await ask("fs/read_text_file", { path: "/workspace/a.txt" });
    const terminal = await ask("terminal/create", { command: "true" });
    send({ id: "never asked", result: {} });
    const { MINE_KEY, MINE_MODEL, MINE_URL } = process.env;
    const attached = readFileSync(text.match(/\/etc\/harness\S+/)[0], "utf8");
    say(
      JSON.stringify({ text, attached, codes: [file.error.code, terminal.error.code], MINE_KEY, MINE_MODEL, MINE_URL }),
    );
    return {
      stopReason: "end_turn",
      usage: { totalTokens: 120, inputTokens: 100, outputTokens: 20, cachedReadTokens: 30 },
    };
  },
  recall() {
    say(readFileSync(history, "utf8"));
    return { stopReason: "end_turn" };
  },
  refuse: () => ({ stopReason: "refusal" }),
  fail: () => Promise.reject({ code: -32603, message: "Internal error", data: { details: "Invalid API key" } }),
  crash() {
    console.error("Out of ideas.");
    process.exit(3);
  },
};

const METHODS = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: { loadSession: true } }),
  "session/new": () => ({ sessionId: "s1" }),
  "session/load"({ sessionId }) {
    appendFileSync(history, `load ${sessionId};`);
    say("An earlier answer.");
    return {};
  },
  "session/prompt"({ prompt: [{ text }] }) {
    const [word] = text.split(/\s/);
    if (existsSync(`${process.env.HOME}/.mine`)) appendFileSync(history, `${word};`);
    return TURNS[word](text);
  },
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params, ...answer } = JSON.parse(line);
  if (!method) return waiting.get(id)(answer);
  try {
    send({ id, result: await METHODS[method](params) });
  } catch (error) {
    send({ id, error });
  }
});
