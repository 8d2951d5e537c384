/** Finds the policy. Its path is fixed, and whatever lies there and cannot be read stops the run. */
import { hash } from "node:crypto";
import { lstatSync, readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { POLICY_FILE } from "../../../gateway/policy/spec.js";
import { causeOf, HarnessError, invalidInput } from "../../errors.js";
import type { CompanyPolicy } from "./policy.js";

const MAX_BYTES = 1_000_000;
const STOPS_RUNS = "No run can start until whoever keeps the policy has put it right.";

/** Undefined on a machine without a policy, which then loads no YAML parser. */
export async function readPolicy(path = POLICY_FILE): Promise<CompanyPolicy | undefined> {
  const bytes = policyBytes(path);
  if (!bytes) return undefined;
  const { parsePolicy } = await import("./format.js");
  try {
    return { ...parsePolicy(path, bytes), sha256: hash("sha256", bytes) };
  } catch (error) {
    if (!(error instanceof HarnessError) || path !== POLICY_FILE) throw error;
    throw invalidInput(error.message, `${error.fix ?? ""} ${STOPS_RUNS}`.trim());
  }
}

/** Whether the machine now has a policy other than the one, if any, that a run started under. */
export function isOutdated(started: CompanyPolicy | undefined): boolean {
  try {
    const bytes = policyBytes(POLICY_FILE);
    return bytes !== undefined && hash("sha256", bytes) !== started?.sha256;
  } catch {
    return true;
  }
}

function policyBytes(path: string): Buffer | undefined {
  const exists = (entry: string): boolean => lstatSync(entry, { throwIfNoEntry: false }) !== undefined;
  try {
    // A link that leads nowhere, in place of the file or its folder, is a broken policy and not a missing one.
    if (!exists(dirname(path))) return undefined;
    if (statSync(dirname(path)).isDirectory() && !exists(path)) return undefined;
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error("it is not a regular file");
    if (stats.size > MAX_BYTES) throw new Error("it is larger than 1 MB");
    return readFileSync(path);
  } catch (error) {
    throw invalidInput(`Cannot read the policy ${path}: ${causeOf(error)}.`, STOPS_RUNS);
  }
}
