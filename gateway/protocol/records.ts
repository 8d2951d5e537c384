import type { PackageVersion } from "../policy/cooldown-rule.js";
import type { Reason } from "../policy/spec.js";
import type { Usage } from "./usage.js";

/** The listener that the sandbox used. */
export type Via = "connect" | "http" | "tls" | "tcp" | "dns";

/** What filters add to the record of a request. */
export interface RequestDetails {
  /** The entry or rule that decided, if one did. */
  rule?: string;
  /** Present if a filter or the built-in agent made the request, and not the sandbox. */
  by?: "gateway" | "builtin";
  /** The repository of `--git` that the request is about, as in `github.com/acme/app`. */
  repository?: string;
  /** What a push asks for. The server may still reject it. */
  refs?: RefUpdate[];
  /** The names of the mutations in a request to GitHub's GraphQL API. */
  mutations?: string[];
  /** The model that a metered request asks for. */
  model?: string;
  /** The release that a download under `--cooldown` asks for. */
  package?: PackageDetails;
}

export interface PackageDetails extends PackageVersion {
  /** Absent if the registry gives no date, or if the package is excepted and its index was not read. */
  published?: string;
}

/** `from` is all zeros for a new ref, and `to` for a deletion. */
export interface RefUpdate {
  ref: string;
  from: string;
  to: string;
}

/**
 * One verdict. A later `deny` with the same id overturns an `allow`, as when the TLS name differs from the
 * CONNECT host. An `allow` by way of `dns` is a name lookup, not a connection.
 */
export interface DecisionEntry extends RequestDetails {
  type: "decision";
  id: number;
  decision: "allow" | "deny";
  via: Via;
  /** From the sandbox. Canonical when it could be parsed, and otherwise cut short but not cleaned. */
  host: string;
  port?: number;
  reason: Reason;
  /** A filter's own words for its refusal, in printable ASCII. */
  why?: string;
  /** The address that was checked, and dialled if allowed. */
  address?: string;
  /** For a request inside TLS that the gateway opened. The path has no query. */
  method?: string;
  path?: string;
  /** How many refusals this record stands for, when a flood was folded into one. Absent means 1. */
  count?: number;
}

/** The end of an allowed connection or request. */
export interface CloseEntry {
  type: "close";
  id: number;
  bytesUp: number;
  bytesDown: number;
  ms: number;
  error?: string;
  /** Present if the server failed before the end of its stream, while the sandbox still waited for it. */
  brokenOff?: true;
  /** The HTTP status, for a request inside TLS that the gateway opened. */
  status?: number;
}

/** The versions of a package that `--cooldown` kept out of its index. */
export interface HeldBackEntry extends Omit<PackageVersion, "version"> {
  type: "held-back";
  count: number;
  /** The last 20 in the index's order. */
  versions: Pick<PackageDetails, "version" | "published">[];
}

/** What one model call used. */
export interface UsageEntry extends Usage {
  type: "usage";
  host: string;
  port: number;
  /** As the server named it, or else as it was asked for. */
  model: string;
  /** Present if the response was cut off or reported no usage. */
  estimated?: true;
}

/** The records that filters write themselves. */
export type FilterEntry = HeldBackEntry | UsageEntry;

export type GatewayEntry = DecisionEntry | CloseEntry | FilterEntry;
