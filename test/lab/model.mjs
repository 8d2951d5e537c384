// A scripted model server for OpenAI chat completions, OpenAI Responses, Anthropic Messages and Gemini.
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import zlib from "node:zlib";
import { streamFor } from "./model-streams.mjs";

export const ANSWER = "Wrote hello.txt.";
const COMMAND = "echo hello > /workspace/hello.txt && cat /workspace/hello.txt";
const DECODERS = { gzip: zlib.gunzipSync, zstd: zlib.zstdDecompressSync };
const SHELL_TOOLS = {
  bash: (command) => ({ command, description: "Run a command" }),
  Bash: (command) => ({ command, description: "Run a command" }),
  run: (command) => ({ command }),
  exec_command: (cmd) => ({ cmd }),
  shell_command: (command) => ({ command }),
  run_shell_command: (command) => ({ command }),
  terminal: (command) => ({ command }),
  exec: (command) => ({ command }),
  shell: (command) => ({ command: ["bash", "-c", command] }),
};

const toolNames = (body) =>
  (body.tools ?? [])
    .flatMap((tool) => tool.functionDeclarations ?? tool)
    .map((tool) => tool.function?.name ?? tool.name ?? tool.type);

/** Agents share a tool's name, and some refuse an argument that their own schema lacks. */
function declaredOnly(body, name, input) {
  const declared = body.tools?.find((tool) => tool.function?.name === name)?.function.parameters?.properties;
  return Object.fromEntries(Object.entries(input).filter(([key]) => !declared || key in declared));
}

/** Asks for one shell command, then answers. A prompt with RECALL is told whether that turn was sent again. */
export function runThenAnswer(body, command = COMMAND) {
  const history = JSON.stringify(body.messages ?? body.input ?? body.contents ?? []);
  const tool = toolNames(body).find((name) => Object.hasOwn(SHELL_TOOLS, name));
  // A request that continues a thread kept by the provider repeats neither the tools nor the earlier turns.
  if (!tool && !body.thread) return { text: "No shell tool offered." }; // titles and other side requests
  if (history.includes("RECALL")) return { text: history.includes(ANSWER) ? "History present." : "History missing." };
  if (/"role":"tool"|"functionResponse"|"type":"(tool_result|function_call_output)"/.test(history))
    return { text: ANSWER };
  return { tool, json: JSON.stringify(declaredOnly(body, tool, SHELL_TOOLS[tool](command))) };
}

async function readJson(request) {
  try {
    const raw = Buffer.concat(await request.toArray());
    return JSON.parse(DECODERS[request.headers["content-encoding"]]?.(raw) ?? raw) ?? {};
  } catch {
    return {};
  }
}

function stepFor({ method, path, key, body }, script) {
  if (/(^|-)bad(-|$)/.test(key ?? "")) return { status: 401, type: "authentication_error", text: "Invalid API key" };
  if (method !== "POST" || !streamFor(path)) return { status: 404, type: "not_found_error", text: "Not found" };
  return script(body);
}

async function serve(request, response, { script, onRequest }) {
  const { method, url, headers } = request;
  const path = url.split("?")[0];
  const key = headers["x-api-key"] ?? headers["x-goog-api-key"] ?? headers.authorization?.replace(/^Bearer /i, "");
  const body = await readJson(request);
  const { status = 200, type = "api_error", ...step } = await stepFor({ method, path, key, body }, script);
  onRequest({ method, host: headers.host, url, key, headers, status, tools: toolNames(body), step, body });
  if (status !== 200) {
    response.writeHead(status, { "content-type": "application/json", ...step.headers });
    return response.end(JSON.stringify({ type: "error", error: { type, message: step.text } }));
  }
  response.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-cache" });
  for (const event of streamFor(path)(body, step).slice(0, step.cutAfter)) {
    const data = typeof event === "string" ? event : JSON.stringify(event);
    response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${data}\n\n`);
  }
  if (step.reset) response.write("", () => response.destroy());
  else response.end();
}

/**
 * `script(body)` gives each step: `{ text }`, `{ tool, json }`, or `{ status, text, headers }` for a failure. With
 * `cutAfter` the stream ends after that many events, and with `reset` too its connection breaks.
 * Requests are kept in `requests`, unless `onRequest` takes them.
 */
export async function startModel({ host = "127.0.0.1", port = 0, tls, script = runThenAnswer, onRequest } = {}) {
  const requests = [];
  const options = { script, onRequest: onRequest ?? ((request) => requests.push(request)) };
  const server = tls ? https.createServer(tls) : http.createServer();
  server.on("request", (request, response) => serve(request, response, options));
  await once(server.listen(port, host), "listening");
  const close = () => server.close().closeAllConnections();
  return { port: server.address().port, requests, close, [Symbol.dispose]: close };
}
