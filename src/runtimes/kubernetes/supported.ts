import { HarnessError } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import { imageNameOf, publishedName } from "../../images/obtain.js";
import type { GatewayNetwork, Plan, PodPlan, Program } from "../plan.js";

export type ClusterPlan = Plan & { network: GatewayNetwork; main: Program; pod: PodPlan };

export interface Images {
  sandbox: string;
  /** Built from Dockerfile.pod. */
  pod: string;
}

/** Planning refuses the rest of what a pod cannot honour, in the user's own words. */
export function clusterPlan(plan: Plan): ClusterPlan {
  const { network, main, pod } = plan;
  if (network.kind === "gateway" && main && pod) return { ...plan, network, main, pod };
  throw new HarnessError("unsupported", "Kubernetes does not support sessions.", { fix: "Use Docker or bubblewrap." });
}

/** The cluster pulls them, so harness can neither build nor verify them. */
export function imagesFor({ software }: Pick<Plan, "software">, env: Environment): Images {
  const registry = env.HARNESS_REGISTRY?.trim();
  const version = env.HARNESS_IMAGE_TAG?.trim() || undefined;
  const published = registry && publishedName("pod", registry, version);
  const pod = env.HARNESS_POD_IMAGE?.trim() || (published && `${published.repository}:${published.tag}`);
  if (!pod) {
    throw new HarnessError("unavailable", "The cluster needs the gateway's image from a registry, and none is named.", {
      fix: "Set HARNESS_REGISTRY, or build Dockerfile.pod, push it, and set HARNESS_POD_IMAGE to its name.",
    });
  }
  if (software.kind === "agent" && !registry) {
    throw new HarnessError("unavailable", `The cluster cannot use a ${software.agent} image that is built here.`, {
      fix: "Set HARNESS_REGISTRY, or name an image that the cluster can pull in spec.sandbox.image.",
    });
  }
  if (software.kind === "agent" && software.verify && !version) {
    throw new HarnessError("unsupported", "harness cannot verify an image that the cluster pulls.", {
      fix: "Put a digest that you have verified in spec.sandbox.image, or set spec.sandbox.verify to false.",
    });
  }
  return { sandbox: imageNameOf(software, env), pod };
}
