// An MCP server with one tool, which says where it runs. As a program it speaks on stdio.
import { createInterface } from "node:readline";

export function answerMcp({ id, method, params }, where) {
  const results = {
    initialize: {
      protocolVersion: params?.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: "test", version: "1" },
    },
    "tools/list": { tools: [{ name: "where", description: "Says where it runs", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: where }] },
  };
  const result = results[method];
  return id === undefined ? undefined : { jsonrpc: "2.0", id, ...(result ? { result } : { error: NOT_FOUND }) };
}

const NOT_FOUND = { code: -32601, message: "Method not found" };

if (process.argv[1] === import.meta.filename) {
  for await (const line of createInterface({ input: process.stdin })) {
    const answer = answerMcp(JSON.parse(line), `local server at ${import.meta.filename}`);
    if (answer) console.log(JSON.stringify(answer));
  }
}
