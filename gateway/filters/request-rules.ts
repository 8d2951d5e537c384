/** Limits a host to the methods and paths of its request rules, whatever else allows it. */
import { decideRequest, hasRequestRules, type Policy } from "../policy/index.js";
import type { HttpFilter } from "./filter.js";

/** `policy` is the one in force. Its request rules never change, but a `!` entry may come and go. */
export function requestRulesFilter(policy: () => Policy): HttpFilter {
  return {
    covers: (target) => hasRequestRules(policy(), target),
    request({ target, method, path, headers, note }) {
      const { allowed, reason, rule } = decideRequest(policy(), target, method, path);
      if (!allowed) return { reason };
      if (headers.hasOverride) return { reason: "request-not-listed" };
      note({ rule });
      return undefined;
    },
  };
}
