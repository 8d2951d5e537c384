import { bitsOf, networkOf, parseAddress } from "../../gateway/policy/address.js";
import { invalidInput } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { printable } from "../host/quoting.js";

/**
 * A range set aside for documentation, then the retired 6to4 relay range (RFC 7526). No company network, VPN or
 * engine draws on either, and no public host lives there, so a sandbox network hides nothing real.
 */
const DEFAULT_RANGES: readonly string[] = ["192.0.2.0/24", "192.88.99.0/24"];
const UNUSABLE: readonly string[] = ["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4"];

/** The ranges that sandbox networks are cut from, in the order to try them. */
export function subnetPool(env: Environment): { ranges: string[]; namedByUser: boolean } {
  const range = env.HARNESS_EGRESS_SUBNET?.trim();
  if (!range) return { ranges: [...DEFAULT_RANGES], namedByUser: false };
  const refuse = (cause: string, fix = "Name an unused IPv4 range from /8 to /29, such as 10.213.0.0/24."): Error =>
    invalidInput(`HARNESS_EGRESS_SUBNET is "${printable(range)}", which ${cause}.`, fix);

  const [, address = "", length] = /^([\d.]+)\/([1-9]?\d)$/.exec(range) ?? [];
  if (parseAddress(address) === undefined) throw refuse("is not an IPv4 CIDR");
  if (Number(length) < 8 || Number(length) > 29) throw refuse("is not between /8 and /29");
  const network = networkOf(address, Number(length));
  if (network !== range) throw refuse("does not start at the first address of its range", `Write ${network}.`);
  if (UNUSABLE.map(bitsOf).some((bits) => bits.startsWith(bitsOf(range)) || bitsOf(range).startsWith(bits))) {
    throw refuse("overlaps loopback, link-local or multicast addresses");
  }
  return { ranges: [range], namedByUser: true };
}
