import type { Machine } from "../support/machine.js";

const PROTECTIONS = "listed-host unlisted-host sealed-network dns audit-log privileges seccomp files".split(" ");
export const all = (status: string) => PROTECTIONS.map((name) => ({ name, status }));

export async function doctor(machine: Machine, env = {}) {
  const { code, stdout } = await machine.harness(["doctor", "--json"], { env });
  return { code, ...JSON.parse(stdout) };
}
