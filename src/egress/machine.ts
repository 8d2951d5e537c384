import { networkInterfaces } from "node:os";
import { MACHINE_HOST } from "../../gateway/policy/spec.js";
import { isLoopback } from "../../gateway/policy/target.js";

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
