/** The policy: pure functions from text to rules, and from rules and a target to a verdict. */
export {
  decide,
  decideAddress,
  decideName,
  decideRequest,
  hasRequestRules,
  mayAsk,
  refused,
  type Verdict,
} from "./decide.js";
export { explainRefusal, refusalMessage } from "./explain.js";
export { EntryError } from "./host-pattern.js";
export { compilePolicy, type Policy } from "./policy.js";
export { normalisePath, parseRequestRule } from "./request-rule.js";
export { entryFor, parseRule, type Rule } from "./rule.js";
export { MACHINE_HOST, type PolicySpec, type Reason } from "./spec.js";
export {
  authorityOf,
  formatTarget,
  HTTP_PORT,
  isLoopback,
  parseHost,
  parseTarget,
  type Target,
  TLS_PORT,
} from "./target.js";
