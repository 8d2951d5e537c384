/**
 * Finds the server name in a ClientHello, which may span several TLS records. Anything that a server could read
 * differently, such as two names or stray bytes, counts as malformed.
 */
import { MAX_HEAD_BYTES } from "../limits.js";

export type Hello = { kind: "tls"; serverName: string | undefined } | { kind: "not-tls" } | { kind: "malformed" };

const ALERT_RECORD = 21;
const HANDSHAKE_RECORD = 22;
const MAJOR_VERSION = 3;
const RECORD_HEADER = 5;
const CLIENT_HELLO = 1;
const MESSAGE_HEADER = 4;
const VERSION_AND_RANDOM = 34;
const SERVER_NAME_EXTENSION = 0;
const HOST_NAME = 0;
const MALFORMED: Hello = { kind: "malformed" };

/** Returns nothing while more bytes are needed. */
export function parseHello(bytes: Buffer): Hello | undefined {
  // Some servers skip a warning alert that comes before the hello, so an alert does not count as another protocol.
  if (bytes[0] !== HANDSHAKE_RECORD && bytes[0] !== ALERT_RECORD) return { kind: "not-tls" };
  if (bytes.length < 2) return undefined;
  if (bytes[1] !== MAJOR_VERSION) return { kind: "not-tls" };
  try {
    const message = joinRecords(bytes);
    if (message) return { kind: "tls", serverName: serverNameIn(new Fields(message)) };
    return bytes.length > MAX_HEAD_BYTES ? MALFORMED : undefined;
  } catch {
    return MALFORMED;
  }
}

function joinRecords(bytes: Buffer): Buffer | undefined {
  const fragments: Buffer[] = [];
  let joined = 0;
  let wanted: number | undefined;
  for (let start = 0; start + RECORD_HEADER <= bytes.length; ) {
    const length = bytes.readUInt16BE(start + 3);
    expect(bytes[start] === HANDSHAKE_RECORD && length > 0);
    const end = start + RECORD_HEADER + length;
    expect(end <= MAX_HEAD_BYTES);
    if (end > bytes.length) return undefined;
    fragments.push(bytes.subarray(start + RECORD_HEADER, end));
    joined += length;
    if (joined >= MESSAGE_HEADER) wanted ??= MESSAGE_HEADER + Buffer.concat(fragments, MESSAGE_HEADER).readUIntBE(1, 3);
    if (wanted !== undefined && joined >= wanted) return Buffer.concat(fragments);
    start = end;
  }
  return undefined;
}

function serverNameIn(message: Fields): string | undefined {
  expect(message.number(1) === CLIENT_HELLO);
  const hello = message.lastVector(3);
  hello.take(VERSION_AND_RANDOM);
  hello.vector(1); // session id
  hello.vector(2); // cipher suites
  hello.vector(1); // compression methods
  if (hello.isEmpty) return undefined;

  let name: string | undefined;
  for (const extensions = hello.lastVector(2); !extensions.isEmpty; ) {
    const type = extensions.number(2);
    const extension = extensions.vector(2);
    if (type !== SERVER_NAME_EXTENSION) continue;
    const names = extension.lastVector(2);
    expect(name === undefined && names.number(1) === HOST_NAME);
    name = names.lastVector(2).text();
    expect(/^[\w.:-]+$/.test(name));
  }
  return name;
}

function expect(condition: boolean): void {
  if (!condition) throw new RangeError("malformed ClientHello");
}

/** A cursor over TLS's length-prefixed fields. It throws rather than read past its end. */
class Fields {
  readonly #bytes: Buffer;
  readonly #end: number;
  #position: number;

  constructor(bytes: Buffer, start = 0, end = bytes.length) {
    this.#bytes = bytes;
    this.#position = start;
    this.#end = end;
  }

  get isEmpty(): boolean {
    return this.#position === this.#end;
  }

  /** Skips `length` bytes, and returns where they start. */
  take(length: number): number {
    expect(this.#position + length <= this.#end);
    this.#position += length;
    return this.#position - length;
  }

  number(size: number): number {
    return this.#bytes.readUIntBE(this.take(size), size);
  }

  vector(prefixSize: number): Fields {
    const start = this.take(this.number(prefixSize));
    return new Fields(this.#bytes, start, this.#position);
  }

  lastVector(prefixSize: number): Fields {
    const vector = this.vector(prefixSize);
    expect(this.isEmpty);
    return vector;
  }

  text(): string {
    return this.#bytes.toString("latin1", this.#position, this.#end);
  }
}
