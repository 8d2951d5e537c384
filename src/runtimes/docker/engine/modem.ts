/**
 * The HTTP transport that dockerode is given in place of docker-modem. That one reads DOCKER_HOST and the rest again,
 * throws on settings that the docker CLI accepts, and never settles a call whose answer breaks off.
 */

import {
  Agent,
  type AgentOptions,
  type ClientRequest,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  request,
} from "node:http";
import { connect, type Socket } from "node:net";
import { type ParsedUrlQueryInput, stringify } from "node:querystring";
import { pipeline, type Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import type { Endpoint } from "./endpoint.js";

const TICK_MS = 5000;

/** How long the engine may be silent before a call fails. The first pattern that matches the call's URL decides. */
const SILENCE_LIMITS: [RegExp, number][] = [
  // These last as long as a program does.
  [/^\/events\?|^\/containers\/[^/]+\/wait\?$/, Number.POSITIVE_INFINITY],
  // A step of a build, or saving a large container, reports no progress.
  [/^\/(build|commit|images\/create)\?|\/export$/, 30 * 60_000],
  [/^/, 2 * 60_000],
];

/** A call, as dockerode describes it. */
export interface Call {
  method?: string;
  /** With a final `?`, `options` are the query. In a POST without a `file` they are also the body. */
  path: string;
  options?: { _query?: object; _body?: object; [name: string]: unknown };
  file?: Buffer | Readable;
  /** `true` for each status that means success: by default 200 and 201. */
  statusCodes?: Record<number, true | string>;
  /** Whether the result is the answer's stream, rather than its JSON. */
  isStream?: boolean;
  /** Whether the result is the connection itself. */
  hijack?: boolean;
  authconfig?: object;
  registryconfig?: object;
  abortSignal?: AbortSignal;
}

export class Modem {
  // Without a server name, Node would spend milliseconds on finding one that `createConnection` does not take.
  readonly #agent = new Agent({ servername: "" } as AgentOptions);

  /** `prefix` comes before each path, and names the API's version. */
  constructor(
    endpoint: Endpoint,
    readonly prefix = "",
  ) {
    Object.assign(this.#agent, { createConnection: () => connectTo(endpoint) });
  }

  /** dockerode's entry point. */
  dial(call: Call, done: (error: unknown, result?: unknown) => void): void {
    this.send(call).then((result) => done(null, result), done);
  }

  send<Result>(call: Call): Promise<Result> {
    const { method = "POST", file, abortSignal: signal } = call;
    const { authconfig: _login, abortSignal: _signal, ...options } = call.options ?? {};
    const json = method === "POST" && !file ? JSON.stringify(options._body ?? options) : undefined;
    const body = file ?? (json === "{}" ? undefined : json);
    const prefix = call.path.startsWith("/libpod/") ? "/v4.0.0" : this.prefix;
    const path = call.path + (call.path.endsWith("?") ? queryOf(options._query ?? options) : "");
    return new Promise((resolve, reject) => {
      // The agent makes the connection, so the host is only a name.
      const url = `http://docker${prefix}${path}`;
      const sent = request(url, { method, agent: this.#agent, headers: headersOf(call), signal });
      sent.on("error", reject).on("response", (answer) => resolve(resultOf(call, answer)));
      const endWatch = failWhenSilent(sent, SILENCE_LIMITS.find(([pattern]) => pattern.test(path))?.[1] ?? 0);
      sent.on("upgrade", (_answer, socket, head) => {
        endWatch();
        socket.unshift(head);
        // Whoever reads the socket learns of a fault from that. Until then it must not end the process.
        resolve(socket.on("error", () => {}) as Result);
      });
      if (typeof body === "object" && "pipe" in body) pipeline(body, sent, (error) => error && reject(error));
      else sent.end(body);
    });
  }
}

/**
 * Returns the function that ends the watch. It counts its own ticks, so the time that this process spends stopped, as
 * after Ctrl-Z, is not held against the engine.
 */
function failWhenSilent(sent: ClientRequest, limitMs: number): () => void {
  if (!Number.isFinite(limitMs)) return () => {};
  let answer: IncomingMessage | undefined;
  let bytes = 0;
  let silentMs = 0;
  const timer = setInterval(() => {
    const total = (sent.socket?.bytesRead ?? 0) + (sent.socket?.bytesWritten ?? 0);
    silentMs = total === bytes ? silentMs + TICK_MS : 0;
    bytes = total;
    if (silentMs >= limitMs) (answer ?? sent).destroy(new Error(`it gave no answer for ${limitMs / 60_000} minutes`));
  }, TICK_MS).unref();
  const end = (): void => clearInterval(timer);
  sent.on("close", end).on("response", (received) => (answer = received));
  return end;
}

function connectTo(endpoint: Endpoint): Socket {
  if (endpoint.kind === "socket") return connect(endpoint.path);
  const { host, port, tls } = endpoint;
  return (tls ? connectTls({ host, port, ...tls }) : connect({ host, port })).setNoDelay();
}

function queryOf(options: object): string {
  const encode = (value: unknown): unknown => (value?.constructor === Object ? JSON.stringify(value) : value);
  const pairs = Object.entries(options).map(([name, value]) => [name, encode(value)]);
  return stringify(Object.fromEntries(pairs) as ParsedUrlQueryInput);
}

function headersOf({ file, hijack, authconfig, registryconfig }: Call): OutgoingHttpHeaders {
  // The engine wants the URL alphabet with padding, which Node's base64url leaves out.
  const encode = (value: object): string =>
    Buffer.from(JSON.stringify(value)).toString("base64").replaceAll("+", "-").replaceAll("/", "_");
  return {
    "Content-Type": file ? "application/tar" : "application/json",
    ...(hijack && { Connection: "Upgrade", Upgrade: "tcp" }),
    ...(authconfig && { "X-Registry-Auth": encode(authconfig) }),
    ...(registryconfig && { "X-Registry-Config": encode(registryconfig) }),
  };
}

async function resultOf<Result>({ statusCodes, isStream }: Call, answer: IncomingMessage): Promise<Result> {
  const { statusCode = 0 } = answer;
  const succeeded = statusCodes ? statusCodes[statusCode] === true : [200, 201].includes(statusCode);
  if (succeeded && isStream) return answer as Result;
  const body = await text(answer);
  // Podman 5 answers "OK" to some calls for which Docker has no body.
  if (succeeded) return JSON.parse(body.replace(/^OK\s*$/, "") || "null");
  throw Object.assign(new Error(reasonIn(body) || `it answered with status ${statusCode}`), { statusCode });
}

/** A proxy in front of the engine may answer in plain text. */
function reasonIn(body: string): string {
  try {
    return JSON.parse(body).message ?? body;
  } catch {
    return body;
  }
}

export function statusOf(error: unknown): number | undefined {
  return (error as { statusCode?: number } | undefined)?.statusCode;
}
