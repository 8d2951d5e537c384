/** The part of an entry that says which hosts it is about. */
import { networkOf, parseAddress } from "./address.js";
import { MACHINE_HOST } from "./spec.js";
import { isAddress, parseHost } from "./target.js";
import { fixedDomainOf, hasTooManyStars, MAX_STARS } from "./wildcard.js";

export interface HostPattern {
  /** A single address is a `cidr` too. */
  kind: "exact" | "suffix" | "glob" | "cidr" | "machine";
  /** `example.com` for both a name and a suffix; `api-*.example.com`; `10.1.0.0/16`; `2001:db8::1`. */
  host: string;
}

export function parseHostPattern(text: string): HostPattern {
  if (text.includes("*") || text.startsWith(".")) return parseWildcard(text);
  const host = parseHost(text);
  if (host === undefined) throw notAHost(text);
  return { kind: isAddress(host) ? "cidr" : host === MACHINE_HOST ? "machine" : "exact", host };
}

export function parseRange(addressText: string, lengthText: string): HostPattern {
  const address = parseAddress(addressText);
  if (address === undefined) throw notAHost(addressText);
  const isMapped = addressText.includes(":") && !address.includes(":");
  const host = networkOf(address, Number(lengthText) - (isMapped ? 96 : 0));
  if (host === undefined || /^0\d/.test(lengthText)) {
    throw new EntryError("the prefix length is out of range", "Use /0 to /32 for IPv4, and /0 to /128 for IPv6.");
  }
  if (host.split("/")[0] !== address) {
    throw new EntryError(
      "the address is not the first of its range",
      `Write ${host} for the whole range, or ${address} for the one address.`,
    );
  }
  return { kind: "cidr", host };
}

function parseWildcard(text: string): HostPattern {
  if (/^[\d*.]*\d[\d*.]*$/.test(text)) {
    throw new EntryError("an address cannot hold a wildcard", "Write a range as a CIDR, such as 10.1.0.0/16.");
  }
  const body = text.replace(/^\*?\./, "");
  if (fixedDomainOf(body) === "") {
    throw new EntryError(
      "a wildcard must end in a domain, or it would match anyone's host",
      "Name a domain, as in .example.com. To find out what a run needs, use --egress-mode learn.",
    );
  }
  const host = canonicalLabels(body);
  if (host === undefined) throw notAHost(text);
  if (!host.includes("*")) return { kind: "suffix", host };
  return { kind: "glob", host: body === text ? host : `.${host}` };
}

/** Canonicalises a wildcard by parsing it as a name, with a letter in place of each star. */
function canonicalLabels(body: string): string | undefined {
  const written = body.replace(/\.$/, "").split(".");
  const starred = written.filter((label) => label.includes("*"));
  if (starred.some((label) => label.includes("**") || hasTooManyStars(label))) {
    throw new EntryError(
      `a label may hold at most ${MAX_STARS} stars, and no **`,
      "For every host under a domain, at any depth, write .example.com.",
    );
  }
  const name = parseHost(body.replaceAll("*", "x"));
  if (name === undefined || isAddress(name)) return undefined;
  if (starred.length === 0) return name;
  const labels = name.split(".");
  if (labels.length !== written.length || starred.some((label) => /[^\w*-]/.test(label))) return undefined;
  return written.map((label, index) => (label.includes("*") ? label.toLowerCase() : labels[index])).join(".");
}

function notAHost(text: string): EntryError {
  if (/^(?:(?:\d+|0x[0-9a-f]*)\.?)$|^(?:(?:\d+|0x[0-9a-f]*)\.)+(?:\d+|0x[0-9a-f]*)?$/i.test(text)) {
    return new EntryError(
      "it is not a plain address, and programs disagree on octal, hexadecimal and short forms",
      "Write four decimal numbers up to 255 without leading zeros, such as 10.0.0.1.",
    );
  }
  return new EntryError(
    "it is not a host name or an address",
    "Write an entry such as api.example.com, .example.com, example.com:22 or 10.1.0.0/16.",
  );
}

/** An entry or request rule that cannot be read. The message is a clause; the caller says which entry, and where. */
export class EntryError extends Error {
  override readonly name = "EntryError";
  readonly fix: string;

  constructor(message: string, fix: string) {
    super(message);
    this.fix = fix;
  }
}
