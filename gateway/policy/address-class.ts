/**
 * Classifies addresses as public, private or reserved. The threat is a name or a broad range that leads to the user's
 * machine, a cloud's metadata service or another sandbox, perhaps wrapped in an IPv6 address.
 */
import { bitsOf } from "./address.js";

const RESERVED: readonly string[] = [
  // "This host", which Linux dials as loopback; loopback; link-local; multicast; unassigned, with broadcast.
  ...["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "240.0.0.0/4"],
  ...["::", "::1", "fe80::/10", "ff00::/8"],
  // Protocol assignments, and Teredo, which hides an IPv4 address.
  ...["192.0.0.0/24", "2001::/32"],
  // Metadata services outside link-local: Alibaba, Azure, AWS, Google.
  ...["100.100.100.200", "168.63.129.16", "fd00:ec2::/32", "fd20:ce::254"],
  // The user's machine as a virtual one sees it: Docker Desktop, Lima, and QEMU or slirp4netns.
  ...["192.168.65.254", "192.168.5.2", "10.0.2.2"],
].map(bitsOf);

const PRIVATE_V4: readonly string[] = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"].map(bitsOf);
const PUBLIC_V6: readonly string[] = ["2000::/3", "64:ff9b::/96"].map(bitsOf);

/** IPv6 ranges that carry an IPv4 address, and the bit at which it starts. */
const CARRIERS: readonly { bits: string; start: number }[] = [
  { bits: bitsOf("64:ff9b::/96"), start: 96 }, // NAT64
  { bits: bitsOf("64:ff9b:1::/48"), start: 96 }, // NAT64 with a local prefix
  { bits: bitsOf("2002::/16"), start: 16 }, // 6to4
  { bits: bitsOf("::/96"), start: 96 }, // IPv4-compatible
  { bits: bitsOf("::ffff:0:0:0/96"), start: 96 }, // IPv4-translated
];

export interface ClassifiedAddress {
  kind: "public" | "private" | "reserved";
  bits: string;
  /** The bits of the IPv4 address that it carries. */
  carried: string | undefined;
  /** The shortest prefix that an entry needs to allow this address, so that `0.0.0.0/0` does not allow loopback. */
  namedFrom: number;
}

/** `address` is canonical. `guarded` holds the bits of the run's own reserved ranges. */
export function classifyAddress(address: string, guarded: readonly string[]): ClassifiedAddress {
  const bits = bitsOf(address);
  const carrier = CARRIERS.find((range) => bits.startsWith(range.bits));
  const carried = carrier && `4${bits.slice(1 + carrier.start, 33 + carrier.start)}`;
  const namedFrom = carried && narrowestReserved(carried, guarded) > 0 ? bits.length : narrowestReserved(bits, guarded);
  if (namedFrom > 0) return { kind: "reserved", bits, carried, namedFrom };
  return { kind: isPrivate(bits) || (carried && isPrivate(carried)) ? "private" : "public", bits, carried, namedFrom };
}

function narrowestReserved(bits: string, guarded: readonly string[]): number {
  const narrower = (length: number, range: string): number =>
    range.length > length && bits.startsWith(range) ? range.length : length;
  return guarded.reduce(narrower, RESERVED.reduce(narrower, 0));
}

function isPrivate(bits: string): boolean {
  const holds = (range: string): boolean => bits.startsWith(range);
  return bits[0] === "4" ? PRIVATE_V4.some(holds) : !PUBLIC_V6.some(holds);
}
