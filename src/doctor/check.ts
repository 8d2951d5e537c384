import { HarnessError, messageOf } from "../errors.js";

/** One finding. Only `failed` makes the diagnosis fail. */
export interface Check {
  /** A stable word, such as `engine` or `sealed-network`. */
  name: string;
  status: "ok" | "warning" | "failed";
  /** What was found, or the fact that withholds a protection. */
  detail: string;
  fix?: string;
}

export type Finding = Omit<Check, "name">;

export function findingOf(error: unknown, status: Check["status"] = "failed"): Finding {
  return { status, detail: messageOf(error), fix: error instanceof HarnessError ? error.fix : undefined };
}

/** Runs one check, for which an error is a finding like any other. */
export async function check(
  name: string,
  look: () => Finding | Promise<Finding>,
  onError: Check["status"] = "failed",
): Promise<Check> {
  try {
    return { name, ...(await look()) };
  } catch (error) {
    return { name, ...findingOf(error, onError) };
  }
}
