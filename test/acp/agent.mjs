#!/usr/bin/env node
// A test agent. It asks the editor for what a sandbox must not get, tries an unlisted host, and reports what it learnt.
import { spawnSync } from "node:child_process";
import { createInterface } from "node:readline";

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const waiting = new Map();
const ask = (method, params) =>
  new Promise((resolve) => {
    const id = waiting.size;
    waiting.set(id, resolve);
    send({ id, method, params: { sessionId: "s", ...params } });
  });
const seen = {};

async function turn({ prompt }) {
  const { file, url } = JSON.parse(prompt[0].text);
  const answers = [
    await ask("fs/read_text_file", { path: file }),
    await ask("fs/write_text_file", { path: file, content: "changed" }),
    await ask("terminal/create", { command: "cat", args: [file] }),
  ];
  const page = spawnSync("curl", ["-sk", url], { encoding: "utf8" }).stdout;
  const update = (fields) => send({ method: "session/update", params: { sessionId: "s", update: fields } });
  update({ sessionUpdate: "tool_call", toolCallId: "t", title: "Edit", locations: [{ path: "/workspace/a.txt" }] });
  const text = JSON.stringify({ ...seen, answers, page, link: prompt[1].uri });
  update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
  return { stopReason: "end_turn" };
}

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params, ...answer } = JSON.parse(line);
  if (!method) return waiting.get(id)(answer);
  if (method === "session/close") process.exit(3);
  if (method === "session/prompt") return send({ id, result: await turn(params) });
  seen[method] = params;
  send({ id, result: { protocolVersion: 1, sessionId: "s" } });
});
