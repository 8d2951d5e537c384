/** Chooses a free /29 subnet from a pool. */

import { readFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import ipaddr from "ipaddr.js";

const PREFIX = 29;
const SIZE = 2 ** (32 - PREFIX);

/** A run's subnet, and who has which address in it. */
export interface Subnet {
  cidr: string;
  /** The engine's own. On a sealed network nothing answers there. */
  bridge: string;
  gateway: string;
  sandbox: string;
}

/** Subnets are numbered through the whole address space. `end` is the first one after the span. */
interface Span {
  start: number;
  end: number;
}

/**
 * A subnet that overlaps nothing in `taken`, from the first range that has one.
 * `position`, from 0 up to 1, says which of that range's free subnets: runs that start together should differ in it.
 */
export function chooseSubnet(ranges: string[], taken: string[], position: number): Subnet | undefined {
  const blocked = taken
    .filter((cidr) => ipaddr.IPv4.isValidCIDR(cidr))
    .map(spanOf)
    .sort((one, other) => one.start - other.start);
  for (const range of ranges) {
    const gaps = gapsIn(spanOf(range), blocked);
    let index = Math.floor(position * gaps.reduce((count, gap) => count + gap.end - gap.start, 0));
    for (const gap of gaps) {
      if (gap.start + index < gap.end) return subnetAt(gap.start + index);
      index -= gap.end - gap.start;
    }
  }
  return undefined;
}

function gapsIn(range: Span, blocked: Span[]): Span[] {
  const gaps: Span[] = [];
  let start = range.start;
  for (const span of [...blocked, { start: range.end, end: range.end }]) {
    const end = Math.min(span.start, range.end);
    if (start < end) gaps.push({ start, end });
    start = Math.max(start, span.end);
  }
  return gaps;
}

/** The subnets that a CIDR touches. */
function spanOf(cidr: string): Span {
  const numberOf = (address: ipaddr.IPv4): number => Math.floor(Buffer.from(address.octets).readUInt32BE() / SIZE);
  return {
    start: numberOf(ipaddr.IPv4.networkAddressFromCIDR(cidr)),
    end: numberOf(ipaddr.IPv4.broadcastAddressFromCIDR(cidr)) + 1,
  };
}

function subnetAt(number: number): Subnet {
  const address = (offset: number): string => ipaddr.IPv4.parse(String(number * SIZE + offset)).toString();
  return { cidr: `${address(0)}/${PREFIX}`, bridge: address(1), gateway: address(2), sandbox: address(3) };
}

/** VPNs add routes as wide as 0.0.0.0/1 to stand in for the default one. */
const SHORTEST_PREFIX = 8;

/**
 * The CIDRs of this machine's interfaces and, on Linux, of its routes in every table. The engine does not check a
 * subnet against them, and a bridge on top of one cuts the machine off.
 */
export function hostRoutes(): string[] {
  const interfaces = Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
  return [...interfaces.flatMap(({ cidr }) => cidr ?? []), ...parseRoutes(readRoutes())];
}

/** Reads the kernel's trie: a line for each address, then one for each prefix length that is routed from it. */
export function parseRoutes(trie: string): string[] {
  const routes: string[] = [];
  let address = "";
  for (const [, leaf, prefix] of trie.matchAll(/^\s*(?:\|-- ([\d.]+)|\/(\d+) )/gm)) {
    if (leaf) address = leaf;
    else if (Number(prefix) >= SHORTEST_PREFIX) routes.push(`${address}/${prefix}`);
  }
  return routes;
}

function readRoutes(): string {
  try {
    return readFileSync("/proc/net/fib_trie", "utf8");
  } catch {
    return "";
  }
}
