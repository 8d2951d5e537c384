/** The sandbox's DNS server. It answers from the policy alone: no query from the sandbox is ever passed on. */
import type { Socket as UdpSocket } from "node:dgram";
import { type Answer, decode, encode, type Packet, RECURSION_AVAILABLE, RECURSION_DESIRED } from "dns-packet";
import type { Gate } from "../admission/gate.js";
import type { GatewayLimits } from "../limits.js";
import { decideName, mayAsk, parseHost, refused } from "../policy/index.js";
import type { Wire } from "../streams/wire.js";
import type { Listeners } from "./listeners.js";

const LENGTH_PREFIX = 2;
const DNS_PORT = 53;
const CODES = { ok: 0, formatError: 1, noSuchName: 3 };
const HEADER_BYTES = 12;
const MAX_QUERY_BYTES = 1232;
const RESPONSE_BIT = 0x8000;
const OPCODE_BITS = 0x7800;
/** Short, because a name gets a new address when a raw port is allowed for it. */
const TTL_SECONDS = 5;
/** The labels in front of a host in queries for its services, such as `_https._tcp.`. */
const SERVICE_LABELS = /^(_[\w-]+\.)+/;
const REVERSE_NAME = /\.(in-addr|ip6)\.arpa$/i;
const LOOKUP_MS = 2000;
const MAX_NAMES = 1024;
const MAX_QUERIES_PER_LOOKUP = 32;

/** Answers one query. Resolves to nothing for bytes that are not a query at all. */
type NameServer = (query: Buffer) => Promise<Buffer | undefined>;

/** Listens on UDP, and on TCP for resolvers that prefer it. */
export async function serveDns(
  listeners: Listeners,
  address: string,
  answer: NameServer,
  limits: GatewayLimits,
): Promise<void> {
  const serve = async (client: Wire): Promise<void> => {
    for (;;) {
      const query = await client.peek(parseFrame, limits.handshakeMs);
      if (typeof query === "string") return client.close();
      client.skip(LENGTH_PREFIX + query.length);
      const reply = await answer(query);
      // A client that does not read its replies gets no more of them.
      if (!reply || !client.write(frame(reply))) return client.close();
    }
  };
  const serveDatagrams = (socket: UdpSocket): void => {
    // A reply that cannot be sent is a lost datagram, and the client asks again.
    socket.on("error", () => {});
    socket.on("message", (query, sender) => {
      if (!listeners.admits({ remoteAddress: sender.address })) return;
      answer(query)
        .then((reply) => reply && socket.send(reply, sender.port, sender.address))
        .catch(() => {});
    });
  };
  await Promise.all([
    listeners.bind(address, DNS_PORT).then(serveDatagrams),
    listeners.listen(address, DNS_PORT, { via: "dns", protocol: "raw", serve }),
  ]);
}

function parseFrame(bytes: Buffer): Buffer | undefined {
  if (bytes.length < LENGTH_PREFIX) return undefined;
  const end = LENGTH_PREFIX + bytes.readUInt16BE(0);
  return end <= bytes.length ? bytes.subarray(LENGTH_PREFIX, end) : undefined;
}

function frame(message: Buffer): Buffer {
  const framed = Buffer.concat([Buffer.alloc(LENGTH_PREFIX), message]);
  framed.writeUInt16BE(message.length);
  return framed;
}

export function nameServer(gate: Gate, addressFor: (host: string) => string, searchDomains: string[]): NameServer {
  const recent = new RecentLookups(searchDomains);
  return async (bytes) => {
    const query = parseQuery(bytes);
    const question = query?.questions?.[0];
    if (!query || !question) return refuseMalformed(gate, bytes);
    const { name, type } = question;
    if (type === "PTR" && REVERSE_NAME.test(name)) return reply(query, CODES.noSuchName);
    const host = hostOf(name, type);
    const isNewLookup = recent.isNew(host ?? name, type);
    const verdict = host ? decideName(gate.policy, host) : refused("malformed");
    const { allowed, reason, rule } = verdict;
    // A resolver would time out long before the user answers a question, so the connection that follows waits instead.
    if (!host || !(allowed || mayAsk(gate.policy, verdict))) {
      if (isNewLookup) await gate.refuse({ via: "dns", host: host ?? name, reason, rule });
      return reply(query, CODES.noSuchName);
    }
    if (type !== "A") return reply(query, CODES.ok);
    return reply(query, CODES.ok, [{ type, name, ttl: TTL_SECONDS, data: addressFor(host) }]);
  };
}

async function refuseMalformed(gate: Gate, bytes: Buffer): Promise<Buffer | undefined> {
  await gate.refuse({ via: "dns", host: "", reason: "malformed" });
  const isQuery = bytes.length >= HEADER_BYTES && !(bytes.readUInt16BE(2) & RESPONSE_BIT);
  return isQuery ? reply({ id: bytes.readUInt16BE(0) }, CODES.formatError) : undefined;
}

function hostOf(name: string, type: string): string | undefined {
  return /^[\w.-]+$/.test(name) ? parseHost(type === "A" ? name : name.replace(SERVICE_LABELS, "")) : undefined;
}

function parseQuery(bytes: Buffer): Packet | undefined {
  try {
    if (bytes.length > MAX_QUERY_BYTES || bytes.readUInt16BE(2) & (RESPONSE_BIT | OPCODE_BITS)) return undefined;
    // Zero the counts of the other sections, so that only the question is decoded.
    const query = decode(Buffer.from(bytes).fill(0, 6, HEADER_BYTES));
    return query.questions?.length === 1 && query.questions[0]?.class === "IN" ? query : undefined;
  } catch {
    return undefined;
  }
}

function reply({ id, flags = 0, questions }: Packet, code: number, answers: Answer[] = []): Buffer {
  const replyFlags = (flags & RECURSION_DESIRED) | RECURSION_AVAILABLE | code;
  return encode({ type: "response", id, flags: replyFlags, questions, answers });
}

/** A program's lookup sends a query per record type and search domain. This groups them, to log a refusal once. */
class RecentLookups {
  readonly #suffixes: string[];
  readonly #lookups = new Map<string, { queries: Set<string>; startedAt: number }>();

  constructor(searchDomains: string[]) {
    this.#suffixes = searchDomains.map((domain) => `.${domain}`).sort((one, other) => other.length - one.length);
  }

  /** Whether this query starts a lookup, rather than being part of one that was just seen. */
  isNew(name: string, type: string): boolean {
    const suffix = this.#suffixes.find((candidate) => name.endsWith(candidate));
    const stem = suffix ? name.slice(0, -suffix.length) : name;
    const query = `${type} ${name}`;
    const now = performance.now();
    const lookup = this.#lookups.get(name) ?? this.#lookups.get(stem);
    const isUnderWay = lookup && now - lookup.startedAt < LOOKUP_MS && lookup.queries.size < MAX_QUERIES_PER_LOOKUP;
    if (isUnderWay && !lookup.queries.has(query)) {
      lookup.queries.add(query);
      return false;
    }
    if (this.#lookups.size >= MAX_NAMES) this.#lookups.clear();
    const started = { queries: new Set([query]), startedAt: now };
    this.#lookups.set(name, started).set(stem, started);
    return true;
  }
}
