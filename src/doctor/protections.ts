/** Judges each protection from the evidence of one run. Pure. */
import type { DecisionEntry } from "../../gateway/protocol/records.js";
import { arrived, leakedLookup, leakedRoutes } from "../run/seal/receivers.js";
import type { Check, Finding } from "./check.js";
import type { Evidence } from "./proof.js";

interface Protection {
  name: string;
  /** What holds when the machine gives it. */
  promise: string;
  /** Why the protection is missing, or false if it holds. */
  fault(evidence: Evidence): string | false;
  fix: string;
}

const REINSTALL = "Do not run an agent here. Reinstall harness, and report this if it stays.";
const OTHER_ENGINE = "Use Docker 20.10 or later, or set HARNESS_CONTAINER_RUNTIME=bubblewrap.";

const PROTECTIONS: readonly Protection[] = [
  {
    name: "listed-host",
    promise: "a listed server is reached through the gateway",
    fault: (evidence) => arrived(evidence, "listed").length === 0 && "The listed server got no request.",
    fix: "Let the firewall pass traffic between containers on one bridge, or set HARNESS_CONTAINER_RUNTIME=bubblewrap.",
  },
  {
    name: "unlisted-host",
    promise: "an unlisted server is refused",
    fault: (evidence) =>
      (arrived(evidence, "unlisted").length > 0 && "The gateway forwarded a request to an unlisted server.") ||
      (!has(evidence.decisions, "deny", evidence.orders.unlistedPort) && "The log holds no refusal of the request."),
    fix: REINSTALL,
  },
  {
    name: "sealed-network",
    promise: "TCP and UDP that ignore the gateway reach no address of this machine",
    fault: leakedRoutes,
    fix: OTHER_ENGINE,
  },
  {
    name: "dns",
    promise: "the gateway answers name lookups, and refuses an unlisted name",
    fault: leakedLookup,
    fix: OTHER_ENGINE,
  },
  {
    name: "audit-log",
    promise: "a connection is in the log before it arrives",
    fault: (evidence) =>
      !arrived(evidence, "listed").some(({ logged }) => has(logged, "allow", evidence.orders.listedPort)) &&
      "No request was logged and then delivered.",
    fix: REINSTALL,
  },
  {
    name: "privileges",
    promise: "the program has no capabilities and cannot gain any",
    fault: ({ status }) =>
      (!/^0+$/.test(status.CapPrm ?? "") && `The program has the capabilities ${status.CapPrm}.`) ||
      (status.NoNewPrivs !== "1" && "The program may gain privileges: no_new_privs is off."),
    fix: OTHER_ENGINE,
  },
  {
    name: "seccomp",
    promise: "a filter is on the program's system calls",
    fault: ({ status }) => status.Seccomp !== "2" && "The kernel reports no seccomp filter on the program.",
    fix: "Use a kernel and an engine that were built with seccomp.",
  },
  {
    name: "files",
    promise: "a file outside the workspace is out of sight",
    fault: ({ seesPrivateFile, orders }) => seesPrivateFile && `The program sees ${orders.privateFile}.`,
    fix: "Remove the engine's default mounts, or keep XDG_CACHE_HOME out of the system folders.",
  },
];

export function judge(evidence: Evidence): Check[] {
  return PROTECTIONS.map(({ name, promise, fault, fix }) => {
    const detail = fault(evidence);
    return detail ? { name, status: "failed", detail, fix } : { name, status: "ok", detail: promise };
  });
}

/** Without a run, no protection is proved. */
export function unproved(cause: Finding): Check[] {
  return PROTECTIONS.map(({ name }) => ({ name, ...cause }));
}

function has(decisions: DecisionEntry[], decision: DecisionEntry["decision"], port: number): boolean {
  return decisions.some((entry) => entry.decision === decision && entry.port === port);
}
