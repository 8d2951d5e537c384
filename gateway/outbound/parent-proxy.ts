/** A parent proxy. Its credentials are sent only to it: no error from here quotes them or its URL. */
import { BlockList, isIP } from "node:net";
import { unescape as percentDecode } from "node:querystring";
import type { GatewayLimits } from "../limits.js";
import { formatTarget, MACHINE_HOST, type Target } from "../policy/index.js";
import type { UpstreamProxy } from "../protocol/config.js";
import type { Supervisor } from "../protocol/roles.js";
import { DuplexWire, WireStream } from "../streams/adapters.js";
import type { FastSockets } from "../streams/fast-sockets.js";
import { parseHead } from "../streams/head.js";
import type { Wire } from "../streams/wire.js";
import { DialError, describeFault, isTimeout, withDeadline } from "./faults.js";
import type { StartTls } from "./verified-tls.js";

export interface ParentServices {
  sockets: FastSockets;
  startTls: StartTls;
  supervisor: Pick<Supervisor, "dialMachine">;
  limits: GatewayLimits;
}

const SCHEME = /^(https?|socks(4a?|5h?)?):$/;
const DEFAULT_PORTS: Record<string, number> = { "http:": 80, "https:": 443 };
const SOCKS_PORT = 1080;
const ON_MACHINE = /^(localhost|127(\.\d+){3}|::1|0\.0\.0\.0)$/;

export class ParentProxy {
  readonly isBypassedFor: (target: Target) => boolean;
  readonly #services: ParentServices;
  readonly #scheme: string;
  readonly #host: string;
  readonly #port: number;
  readonly #user: string;
  readonly #password: string;

  constructor({ url, noProxy }: UpstreamProxy, services: ParentServices) {
    const parsed = URL.canParse(url) ? new URL(url) : undefined;
    if (!parsed?.hostname || !SCHEME.test(parsed.protocol)) {
      throw new Error("the parent proxy is not an http, https or socks URL");
    }
    this.isBypassedFor = noProxyMatcher(noProxy);
    this.#services = services;
    this.#scheme = parsed.protocol;
    this.#host = parsed.hostname.replace(/^\[|\]$/g, "").toLowerCase();
    this.#port = Number(parsed.port) || (DEFAULT_PORTS[parsed.protocol] ?? SOCKS_PORT);
    this.#user = percentDecode(parsed.username);
    this.#password = percentDecode(parsed.password);
  }

  /** Whether it takes plain HTTP requests. Most such proxies refuse a tunnel to port 80. */
  get speaksHttp(): boolean {
    return this.#scheme.startsWith("http");
  }

  get headers(): [string, string][] {
    if (!this.#user && !this.#password) return [];
    return [["Proxy-Authorization", `Basic ${Buffer.from(`${this.#user}:${this.#password}`).toString("base64")}`]];
  }

  /** Opens a tunnel to `target`, or without one just connects to the proxy. */
  async dial(target: Target | undefined): Promise<Wire> {
    let wire: Wire | undefined;
    try {
      wire = await this.#connect();
      if (!target) return wire;
      const tunnel = this.speaksHttp ? this.#httpTunnel(wire, target) : this.#socksTunnel(wire, target);
      return await withDeadline(tunnel, this.#services.limits.dialMs);
    } catch (error) {
      wire?.destroy();
      throw new DialError(`parent proxy: ${describeFault(error)}`, isTimeout(error));
    }
  }

  async #connect(): Promise<Wire> {
    const { sockets, startTls, supervisor, limits } = this.#services;
    const wire =
      ON_MACHINE.test(this.#host) || this.#host === MACHINE_HOST
        ? new DuplexWire(await supervisor.dialMachine(this.#port))
        : await sockets.connect(this.#host, this.#port, limits.dialMs);
    return this.#scheme === "https:" ? (await startTls(wire, this.#host)).wire : wire;
  }

  async #httpTunnel(wire: Wire, target: Target): Promise<Wire> {
    const authority = formatTarget(target);
    const headers = [["Host", authority], ...this.headers].map(([name, value]) => `${name}: ${value}\r\n`);
    wire.write(Buffer.from(`CONNECT ${authority} HTTP/1.1\r\n${headers.join("")}\r\n`));
    const head = await wire.peek(parseHead);
    const status = typeof head === "string" ? undefined : /^HTTP\/1\.[01] (\d{3})/.exec(head.firstLine)?.[1];
    if (typeof head === "string" || !status) throw new DialError("gave no HTTP answer");
    if (!status.startsWith("2")) throw new DialError(describeParentStatus(Number(status)), status === "504");
    wire.skip(head.length);
    return wire;
  }

  async #socksTunnel(wire: Wire, { host, port }: Target): Promise<Wire> {
    const { socksTunnel } = await import("./socks.js");
    const login = { userId: this.#user || undefined, password: this.#password || undefined };
    const type = this.#scheme.startsWith("socks4") ? 4 : 5;
    const stream = new WireStream(wire);
    await socksTunnel(stream, { host: this.#host, port: this.#port, type, ...login }, { host, port });
    return wire;
  }
}

export function describeParentStatus(status: number): string {
  return status === 407 ? "answered 407, so its user name or password is missing or wrong" : `answered ${status}`;
}

type Matcher = (target: Target) => boolean;

/** Reads `NO_PROXY` as most tools do: `*`, a domain with all under it, an address or a CIDR, each with an optional port. */
export function noProxyMatcher(entries: string[]): Matcher {
  const matchers = entries.map((entry) => entryMatcher(entry.trim().toLowerCase()));
  return (target) => matchers.some((matches) => matches(target));
}

function entryMatcher(entry: string): Matcher {
  const [, host = entry, port] = /^\[(.+)\](?::(\d+))?$/.exec(entry) ?? /^([^:]+):(\d+)$/.exec(entry) ?? [];
  const matchesHost = rangeMatcher(host) ?? domainMatcher(host);
  return (target) => (port === undefined || Number(port) === target.port) && matchesHost(target);
}

function rangeMatcher(text: string): Matcher | undefined {
  const [address = "", prefix] = text.split("/");
  if (!isIP(address)) return undefined;
  const bits = isIP(address) === 4 ? 32 : 128;
  if (prefix !== undefined && !(/^\d+$/.test(prefix) && Number(prefix) <= bits)) return () => false;
  const range = new BlockList();
  range.addSubnet(address, Number(prefix ?? bits), familyOf(address));
  return ({ host, isAddress }) => isAddress && range.check(host, familyOf(host));
}

function familyOf(address: string): "ipv4" | "ipv6" {
  return isIP(address) === 4 ? "ipv4" : "ipv6";
}

function domainMatcher(text: string): Matcher {
  if (text === "*") return () => true;
  const domain = text.replace(/^\*?\./, "").replace(/\.$/, "");
  return ({ host, isAddress }) => !isAddress && (host === domain || host.endsWith(`.${domain}`));
}
