import ipaddr from "ipaddr.js";

// ipaddr.js also accepts octal, hexadecimal and short forms, on which programs disagree. These patterns reject them.
const OCTET = "(?:25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)";
const DOTTED = `${OCTET}(?:\\.${OCTET}){3}`;
const IPV4 = new RegExp(`^${DOTTED}$`);
const IPV6 = new RegExp(`^[0-9a-f:]{1,39}:(?:[0-9a-f]{0,4}|${DOTTED})$`, "i");

/** The canonical form of an address. An IPv4-mapped address becomes IPv4, since that is what a socket would dial. */
export function parseAddress(text: string): string | undefined {
  if (IPV4.test(text)) return text;
  if (!IPV6.test(text)) return undefined;
  // The URL parser, unlike ipaddr.js, keeps `::1.2.3.4` apart from `::ffff:1.2.3.4`, as the kernel does.
  const url = `http://[${text}]`;
  if (!URL.canParse(url)) return undefined;
  const address = new URL(url).hostname.slice(1, -1);
  return address.startsWith("::ffff:") ? ipaddr.process(address).toString() : address;
}

const BYTE_BITS: readonly string[] = Array.from({ length: 256 }, (_, byte) => byte.toString(2).padStart(8, "0"));

/**
 * A canonical address or CIDR as its family (`4` or `6`) followed by its significant bits. One range holds
 * another exactly when its bits are a prefix of the other's, so ranges can be keys of a map.
 */
export function bitsOf(range: string): string {
  const [address = "", length] = range.split("/");
  const bytes = ipaddr.parse(address).toByteArray();
  const bits = bytes.map((byte) => BYTE_BITS[byte]).join("");
  return (bytes.length === 4 ? "4" : "6") + (length === undefined ? bits : bits.slice(0, Number(length)));
}

/** The canonical CIDR of the network that `address/length` lies in; a range of one address is that address. */
export function networkOf(address: string, length: number): string | undefined {
  const isV6 = address.includes(":");
  const width = isV6 ? 128 : 32;
  if (length < 0 || length > width) return undefined;
  if (length === width) return address;
  const network = (isV6 ? ipaddr.IPv6 : ipaddr.IPv4).networkAddressFromCIDR(`${address}/${length}`);
  return `${parseAddress(network.toString())}/${length}`;
}
