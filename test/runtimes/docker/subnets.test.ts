import fc from "fast-check";
import ipaddr from "ipaddr.js";
import { describe, expect, it } from "vitest";
import { chooseSubnet, parseRoutes } from "../../../src/runtimes/docker/network/subnets.js";

const SEEDED = { seed: 29, numRuns: 100 };
const RANGES = ["10.7.2.0/26", "10.7.0.0/25"];

const position = fc.double({ min: 0, max: 1, maxExcluded: true, noNaN: true });
const taken = fc.array(
  fc
    .tuple(fc.nat(3), fc.nat(140), fc.integer({ min: 24, max: 32 }))
    .map(([third, fourth, prefix]) => `10.7.${third}.${fourth}/${prefix}`),
  { maxLength: 12 },
);

function overlaps(one: string, other: string) {
  const [[a, aBits], [b, bBits]] = [ipaddr.IPv4.parseCIDR(one), ipaddr.IPv4.parseCIDR(other)];
  return a.match(b, Math.min(aBits, bBits));
}

/** The slow and obvious way. */
function freeIn(range: string, cidrs: string[]) {
  const all = Array.from({ length: 32 }, (_, index) => `${range.split(".", 3).join(".")}.${index * 8}/29`);
  return all.filter((subnet) => overlaps(subnet, range) && !cidrs.some((cidr) => overlaps(subnet, cidr)));
}

describe("the subnet pool", () => {
  it("gives a free subnet of the first range that has one, and nothing only when all are full", () => {
    const property = fc.property(taken, position, (cidrs, at) => {
      const free = RANGES.map((range) => freeIn(range, cidrs)).find((subnets) => subnets.length > 0);
      expect(free ?? [undefined]).toContain(chooseSubnet(RANGES, cidrs, at)?.cidr);
    });
    fc.assert(property, SEEDED);
  });

  it("hands out every free subnet exactly once", () => {
    const property = fc.property(taken, position, (cidrs, at) => {
      const given: string[] = [];
      const next = () => chooseSubnet(RANGES, [...cidrs, ...given], at);
      for (let subnet = next(); subnet; subnet = next()) given.push(subnet.cidr);
      expect(given.sort()).toEqual(RANGES.flatMap((range) => freeIn(range, cidrs)).sort());
    });
    fc.assert(property, SEEDED);
  });

  it("numbers the bridge, the gateway and the sandbox, and ignores IPv6 networks", () => {
    expect(chooseSubnet(["192.0.2.0/24"], ["192.0.2.5/32", "fd00::/64"], 0)).toEqual({
      cidr: "192.0.2.8/29",
      bridge: "192.0.2.9",
      gateway: "192.0.2.10",
      sandbox: "192.0.2.11",
    });
  });

  it("reaches the end of a very large pool without walking it", () => {
    expect(chooseSubnet(["10.0.0.0/8"], [], 1 - 2 ** -40)?.cidr).toBe("10.255.255.248/29");
  });

  it("reads the routes of every table, but not those that stand in for the default", () => {
    const trie = `Id 52:
  +-- 0.0.0.0/0 3 0 5
     |-- 100.64.0.0
        /10 universe UNICAST
Main:
     |-- 0.0.0.0
        /1 universe UNICAST
        /0 universe UNICAST
     +-- 192.0.2.0/24 2 0 2
           |-- 192.0.2.0
              /32 link BROADCAST
              /24 link UNICAST`;
    expect(parseRoutes(trie)).toEqual(["100.64.0.0/10", "192.0.2.0/32", "192.0.2.0/24"]);
  });
});
