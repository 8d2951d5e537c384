import { entryFor } from "./rule.js";
import { MACHINE_HOST, POLICY_FILE, type Reason } from "./spec.js";
import { isLoopback, parseHost, TLS_PORT } from "./target.js";

export interface RefusedTarget {
  host: string;
  port?: number;
  reason: Reason;
  rule?: string;
  address?: string;
  why?: string;
}

const CAUSES: Partial<Record<Reason, string>> = {
  "not-listed": "it is not on the allowlist",
  "needs-exact-entry": "raw TCP does not say where it is going, so it needs an exact entry or the proxy",
  declined: "it is not on the allowlist, and nobody approved it",
  "sni-mismatch": "the TLS server name is missing, or is not the host that was asked for",
  "host-mismatch": "the Host header is not the host that was asked for",
  malformed: "the host or the request could not be read",
  "request-not-listed": "--allow-request or another filter limits the host, and does not allow this request or port",
  "ambiguous-path": "servers differ on how they read such a path, so no request rule can cover it",
  "foreign-credential": "the request carries a credential other than the run's own",
  "repository-not-listed": "the host is limited to the repositories that --git names",
  "ref-not-listed": "--git does not allow pushing to that ref",
  "operation-not-allowed": "--git does not allow that operation",
  "young-release": "the release is younger than --cooldown allows; --cooldown-except PACKAGE lets it in",
  "undated-release": "--cooldown found no date for the release; --cooldown-except PACKAGE lets it in",
  "registry-read-only": "--cooldown makes this registry read-only",
  "unknown-registry-path": "--cooldown allows only a registry's index and the files that it lists",
  "body-too-large": "the gateway must read the body, which is larger than it will hold",
  "unreadable-body": "the gateway must read the body, and could not",
  "filter-failed": "the gateway could not check the request or its response",
  "upload-limit": "the --max-upload limit was reached",
  "budget-spent": "the --max-tokens or --budget limit was reached",
  "no-price": "--budget needs a price for the model, which --price gives",
  "not-meterable": "the run has a limit on tokens or cost, and the gateway cannot count the usage of this request",
  overloaded: "the gateway is at its limit of connections or refusals",
};

/** Explains a refusal for the 403, the summary and `check`. `why` is a clause. `entry` is given only if it helps. */
export function explainRefusal(refusal: RefusedTarget): { why: string; entry?: string } {
  const why = refusal.why ?? causeOf(refusal);
  return entryHelps(refusal) ? { why, entry: entryFor(refusal.host, refusal.port) } : { why };
}

/** What the sandbox is told, in whichever format its client shows. */
export function refusalMessage({ reason, why }: Pick<RefusedTarget, "reason" | "why">): string {
  return `harness refused this (${reason}): ${why}`;
}

function causeOf({ host, port = TLS_PORT, reason, rule, address }: RefusedTarget): string {
  const subject = address === undefined || address === host ? "it is" : `it resolves to ${address},`;
  if (isLoopback(host) && ["not-listed", "reserved-address"].includes(reason)) {
    return `it is loopback; a sandbox reaches the user's machine as ${entryFor(MACHINE_HOST, port)}`;
  }
  if (reason === "denied-by-policy") {
    const what = address === undefined || address === host ? "it" : `its address, ${address}`;
    return `the policy ${POLICY_FILE} ${rule ? `refuses ${what}, with ${rule}` : `does not allow ${what}`}`;
  }
  if (reason === "port-not-listed") return `the host is on the allowlist, but not on port ${port}`;
  if (reason === "denied-by-rule") return rule ? `the entry ${rule} refuses it` : "a ! entry refuses it";
  if (reason === "private-address")
    return `${subject} a private address, which needs an exact name or an address entry`;
  if (reason !== "reserved-address") return CAUSES[reason] ?? "the gateway refused it";
  if (host === MACHINE_HOST) return "it is the user's machine, which only an entry of its own opens";
  return `${subject} a reserved address (loopback, link-local, a sandbox network or the user's machine)`;
}

/** The sandbox chooses the host, so nothing is suggested that is not canonical, or that opens a reserved address. */
function entryHelps({ host, reason }: RefusedTarget): boolean {
  if (parseHost(host) !== host || isLoopback(host)) return false;
  if (reason === "reserved-address") return host === MACHINE_HOST;
  return ["not-listed", "port-not-listed", "needs-exact-entry", "declined", "private-address"].includes(reason);
}
