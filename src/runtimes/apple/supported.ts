import { HarnessError, invalidInput } from "../../errors.js";
import type { ExistingNetwork, OpenNetwork, Plan, Program } from "../plan.js";

export type ApplePlan = Plan & { network: OpenNetwork | ExistingNetwork; main: Program };

export function unsupported(feature: string): HarnessError {
  return new HarnessError("unsupported", `Apple's container does not support ${feature}.`, {
    fix: "Use a Docker engine: set HARNESS_CONTAINER_RUNTIME=docker.",
  });
}

/** Narrows the type. Planning has refused what capabilities.ts does not list. */
export function supportedPlan(plan: Plan): ApplePlan {
  const { network, main, software } = plan;
  if (network.kind === "gateway" || network.kind === "machine-only") throw unsupported("--egress");
  if (!main) throw unsupported("sessions");
  if (software.kind === "image" && software.image.startsWith("-")) {
    throw invalidInput("An image's name cannot start with a dash.", "Check --image.");
  }
  return { ...plan, network, main };
}
