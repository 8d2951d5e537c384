// Policies for tests of the source. They lie in scratch folders, and are handed to the planner directly.
import { join } from "node:path";
import { stringify } from "yaml";
import { gatherFacts } from "../../src/plan/facts.js";
import { plan } from "../../src/plan/plan.js";
import { readPolicy } from "../../src/plan/policy/read.js";
import { scratchFolder } from "../support/scratch.js";

/** A file whose spec starts on line 4. */
export function policyText(spec: object | string): string {
  const body = (typeof spec === "string" ? spec : stringify(spec)).replace(/^(?=.)/gm, "  ");
  return `apiVersion: harness/v1\nkind: Policy\nspec:\n${body}\n`;
}

export const readSaved = (content) => readPolicy(join(scratchFolder({ "policy.yaml": content }), "policy.yaml"));

export async function planUnder(policySpec, spec, { env = {}, runtime = "docker", cwd = scratchFolder() } = {}) {
  const caller = { runId: "run", cwd, env: { HOME: scratchFolder(), ...env }, terminal: false, stdin: false };
  const facts = await gatherFacts(spec, caller, () => readSaved(policyText(policySpec)));
  const planned = plan(spec, facts, { name: runtime, description: runtime, bridgesToMachine: true, rootless: false });
  return { ...planned, facts, gateway: planned.plan.network.gateway };
}
