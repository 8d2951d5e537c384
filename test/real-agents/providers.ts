// Stand-ins for the providers' sign-in servers and for a remote MCP server, on loopback. A run reaches them as its parent proxy.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { startModel } from "../lab/model.mjs";
import { outputOf } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";
import { answerMcp } from "./mcp-server.mjs";

const HOSTS = ["api.anthropic.com", "platform.claude.com", "auth.openai.com", "chatgpt.com", "mcp.example.com"];
const MODEL_PATHS = { "/v1/messages": "/v1/messages", "/backend-api/codex/responses": "/v1/responses" };
const ACCOUNT = { uuid: randomUUID(), email: "user@example.com", email_address: "user@example.com" };
const ORGANIZATION = { uuid: randomUUID(), organization_type: "claude_max" };
const WORKSPACE = {
  id: ACCOUNT.uuid,
  workspace_backend_origin: "https://chatgpt.com",
  account_routing_override: "NO_CONSTRAINT",
};

const jwt = (claims: object) =>
  [{ alg: "none" }, claims, {}].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");

async function certificates() {
  const cwd = scratchFolder();
  const request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
  const leaf = `-addext basicConstraints=CA:FALSE -addext subjectAltName=${HOSTS.map((host) => `DNS:${host}`)}`;
  const script = `${request} -subj /CN=ca -keyout ca.key -out ca.pem &&
    ${request} -subj /CN=leaf -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key ${leaf}`;
  await outputOf(["sh", "-c", script], { cwd });
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => readFileSync(join(cwd, name)));
  return { ca: join(cwd, "ca.pem"), key, cert };
}

/** A script for the model: it calls the tool of each MCP server in turn. */
export const callEachServer =
  (...servers: string[]) =>
  (body) => {
    const done = JSON.stringify(body.messages ?? body.input).match(/"(tool_result|function_call_output)"/g) ?? [];
    const server = servers[done.length];
    if (!server || !body.tools?.length) return { text: "Called them all." };
    const namespace = body.tools.find(({ type, name }) => type === "namespace" && name.includes(server))?.name;
    return { tool: namespace ? "where" : `mcp__${server}__where`, namespace, json: "{}" };
  };

function remoteMcp(body: string, authorization?: string): [number, object?] {
  const where = `remote server, which got ${authorization === "Bearer real-token" ? "the real" : "another"} token`;
  const reply = body && answerMcp(JSON.parse(body), where);
  return reply ? [200, reply] : [body ? 202 : 405];
}

/** As at the real ones, a refresh token works once. The tokens of a sign-in are about to expire. */
export async function startProviders(script?) {
  const { ca, ...tls } = await certificates();
  const model = await startModel({ script });
  const [usable, refreshes] = [new Set<string>(), [] as boolean[]];
  const seen: string[] = [];
  const accessTokens: string[] = [];

  function tokensFor(host: string, seconds: number) {
    const auth = { chatgpt_account_id: ACCOUNT.uuid, chatgpt_plan_type: "plus" };
    const claims = { exp: Math.floor(Date.now() / 1000) + seconds, jti: randomUUID(), email: ACCOUNT.email };
    const id = jwt({ ...claims, "https://api.openai.com/auth": auth });
    const [access, refresh] = [host === "auth.openai.com" ? id : `sk-ant-oat01-${randomUUID()}`, randomUUID()];
    usable.add(refresh);
    accessTokens.push(access);
    const scope = "user:inference user:profile";
    return { access_token: access, refresh_token: refresh, id_token: id, expires_in: seconds, scope, account: ACCOUNT };
  }

  function grant(host: string, body: string): [number, object] {
    const asked = body.startsWith("{") ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
    if (asked.code === "the-code") return [200, tokensFor(host, 1)];
    if (asked.grant_type !== "refresh_token") return [400, { error: "invalid_grant" }];
    refreshes.push(usable.delete(asked.refresh_token));
    if (refreshes.at(-1)) return [200, tokensFor(host, 86_400)];
    return host === "auth.openai.com"
      ? [401, { error: { code: "refresh_token_reused" } }]
      : [400, { error: "invalid_grant" }];
  }

  function answer(
    { host = "", authorization }: http.IncomingHttpHeaders,
    path: string,
    body: string,
  ): [number, object?] {
    if (path === "/mcp") return remoteMcp(body, authorization);
    if (path.endsWith("/oauth/token")) return grant(host, body);
    if (path === "/api/oauth/profile") return [200, { account: ACCOUNT, organization: ORGANIZATION }];
    if (path.endsWith("/accounts/check")) return [200, { accounts: [WORKSPACE] }];
    if (path.endsWith("/deviceauth/usercode")) return [200, { device_auth_id: "1", user_code: "AB-CD", interval: "0" }];
    if (!path.endsWith("/deviceauth/token")) return [404, {}];
    return [200, { authorization_code: "the-code", code_challenge: "c", code_verifier: "v" }];
  }

  const server = https.createServer(tls, async (request, response) => {
    const { method, headers, url = "" } = request;
    const [path = ""] = url.split("?");
    seen.push(`${method} ${headers.host}${path}`);
    if (method === "POST" && MODEL_PATHS[path]) {
      const onward = http.request({ host: "127.0.0.1", port: model.port, method, headers, path: MODEL_PATHS[path] });
      onward.on("response", (reply) => reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.headers)));
      return void request.pipe(onward);
    }
    const [status, body] = answer(headers, path, await text(request));
    // Codex takes no lock before it refreshes, so its first refresh waits for a rival.
    if (headers.host === "auth.openai.com" && refreshes.length === 1) {
      for (let tries = 0; tries < 200 && refreshes.length === 1; tries++) await sleep(50);
    }
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  server.on("upgrade", (_request, socket) => socket.end("HTTP/1.1 426 Upgrade Required\r\ncontent-length: 0\r\n\r\n"));
  const proxy = http.createServer().on("connect", (_request, socket) => {
    socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
    server.emit("connection", socket);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  return {
    flags: ["--upstream-proxy", `http://localhost:${(proxy.address() as { port: number }).port}`, "--gateway-ca", ca],
    model,
    seen,
    accessTokens,
    /** Whether each refresh was granted. */
    refreshes,
    [Symbol.dispose]() {
      for (const one of [model, proxy]) one.close();
    },
  };
}
