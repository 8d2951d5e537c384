/** The name by which a sandbox knows the user's machine. */
export const MACHINE_HOST = "host.docker.internal";

/** Where a company's policy is. Nothing changes this path. */
export const POLICY_FILE = "/etc/harness/policy.yaml";

/** The most that a company's policy lets any run reach, as canonical entries. No mode or entry overrules it. */
export interface Ceiling {
  /** Absent if only `deny` limits a run. */
  allow?: string[];
  deny: string[];
}

/** What becomes of a public host that no entry names. `!` entries and the address rules hold in every mode. */
export type EgressMode =
  /** Refused. */
  | "enforce"
  /** Let through and marked, to find out what a run needs. */
  | "learn"
  /** Held until a person answers. */
  | "ask"
  /** Let through: no list was asked for, but the runtime has no way out other than the gateway. */
  | "open";

/** A policy as plain data, fit to send to a gateway or to write into a log. */
export interface PolicySpec {
  mode: EgressMode;
  /** Allowlist entries in canonical form, with files, presets, `auto` and `none` already expanded. */
  rules: string[];
  /** Rules on method and path in canonical form, such as `GET,HEAD api.github.com/repos/acme/**`. */
  requestRules: string[];
  /** The hosts that optional filters cover, and those that they allow. `policyWithFilters` fills these in. */
  filtered?: string[];
  granted?: string[];
  ceiling?: Ceiling;
  /** The CIDRs that sandbox networks are cut from. */
  pool: string[];
  /** The addresses of the user's own machine. */
  machineAddresses: string[];
}

/** Why a connection or request was allowed or refused. These words are stored in logs and never change. */
export type Reason =
  | "listed"
  | "learned"
  | "approved"
  | "open"
  | "not-listed"
  | "port-not-listed"
  | "needs-exact-entry"
  | "denied-by-rule"
  | "denied-by-policy"
  | "declined"
  | "private-address"
  | "reserved-address"
  | "sni-mismatch"
  | "host-mismatch"
  | "malformed"
  | "request-not-listed"
  | "ambiguous-path"
  | "foreign-credential"
  | "repository-not-listed"
  | "ref-not-listed"
  | "operation-not-allowed"
  | "young-release"
  | "undated-release"
  | "registry-read-only"
  | "unknown-registry-path"
  | "body-too-large"
  | "unreadable-body"
  | "filter-failed"
  | "upload-limit"
  | "budget-spent"
  | "no-price"
  | "not-meterable"
  | "overloaded";
