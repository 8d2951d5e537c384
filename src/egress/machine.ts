import { networkInterfaces } from "node:os";
import { isLoopback, MACHINE_HOST, parseRequestRule, type Rule } from "../../gateway/policy/index.js";
import { RuleIndex } from "../../gateway/policy/policy.js";
import { type HarnessError, invalidInput } from "../errors.js";

/** The addresses of this machine's interfaces, but for loopback, which is reserved on every machine. */
export function machineAddresses(): string[] {
  const addresses = Object.values(networkInterfaces()).flatMap((entries) => entries ?? []);
  return [...new Set(addresses.map(({ address }) => address))].filter((address) => !isLoopback(address));
}

/**
 * Whether a list opens every port of the user's machine: it holds `none`, or the machine's name without a port.
 * Where the runtime allows it, that traffic goes straight to the machine, so no gateway checks or logs it.
 */
export function opensWholeMachine({ rules, localOnly }: { rules: string[]; localOnly: boolean }): boolean {
  return localOnly || rules.includes(MACHINE_HOST);
}

/** Traffic to the whole machine bypasses the gateway, so this refuses entries that only a gateway could enforce. */
export function refuseUnenforceable(rules: Rule[], localOnly: boolean): void {
  const outsider = localOnly && rules.find((rule) => rule.kind !== "machine" || rule.effect === "deny");
  if (outsider) throw withoutGateway(outsider.text);
  if (!opensWholeMachine({ rules: rules.map(({ text }) => text), localOnly })) return;
  const [denial] = new RuleIndex(rules.filter((rule) => rule.effect === "deny")).forName(MACHINE_HOST);
  if (denial) throw bypassed(denial.text);
}

export function refuseUnenforceableRequests(
  list: { rules: string[]; localOnly: boolean },
  requestRules: string[],
): void {
  if (list.localOnly && requestRules.length > 0) throw withoutGateway("--allow-request");
  const onMachine = requestRules.find((text) => parseRequestRule(text).rule.kind === "machine");
  if (onMachine && opensWholeMachine(list)) throw bypassed(`--allow-request '${onMachine}'`);
}

/** `coversMachine` says whether the filter that `flag` turns on covers a port of the user's machine. */
export function refuseUnenforceableFilter(
  list: { rules: string[]; localOnly: boolean },
  flag: string,
  coversMachine: boolean,
): void {
  if (list.localOnly) throw withoutGateway(flag);
  if (coversMachine && opensWholeMachine(list)) throw bypassed(flag);
}

function withoutGateway(rule: string): HarnessError {
  return invalidInput(
    `none starts no gateway, so it cannot go with ${rule}.`,
    `Remove none. To keep a port of your machine, list ${MACHINE_HOST}:PORT.`,
  );
}

function bypassed(rule: string): HarnessError {
  const message = `${MACHINE_HOST} without a port bypasses the gateway, so ${rule} could not be enforced.`;
  return invalidInput(message, `List the ports to allow instead, as in ${MACHINE_HOST}:1234.`);
}
