/** Judges a finished plan, so that a mount or a port falls under the policy whichever option it came from. */
import { isLoopback } from "../../../gateway/policy/target.js";
import { HarnessError } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import { isWithin, overlap } from "../../host/paths.js";
import { can, type RuntimeName } from "../../runtimes/catalog.js";
import type { BindMount, Plan, Software } from "../../runtimes/plan.js";
import type { LoadedSpec } from "../../spec/spec.js";
import { refuseUnsupported } from "../choose-runtime.js";
import type { PolicyFacts } from "./facts.js";
import { type CompanyPolicy, deniedByPolicy } from "./policy.js";

/** These variables choose the image that a gateway runs in, and another image could enforce nothing. */
const IMAGE_VARIABLES = {
  HARNESS_REGISTRY: "imageRegistry",
  HARNESS_IMAGE_TAG: "imageTag",
  HARNESS_BASE_IMAGE: "baseImage",
  HARNESS_POD_IMAGE: "podImage",
} as const;

/** Refuses, in the policy's name, a runtime that cannot keep it. */
export function checkRuntime(policy: PolicyFacts, runtime: RuntimeName, env: Environment): void {
  try {
    refuseUnsupported({ ...policy.settings, egress: [] }, runtime);
  } catch (error) {
    if (!(error instanceof HarnessError)) throw error;
    throw deniedByPolicy(
      `asks for more than this runtime can do. ${error.message.slice(0, -1)}`,
      "Use another runtime.",
    );
  }
  for (const [variable, key] of can(runtime, "images") ? Object.entries(IMAGE_VARIABLES) : []) {
    const value = env[variable]?.trim();
    if (!value || value === policy[key]) continue;
    const fix = policy[key] ? `Unset it, or set it to ${policy[key]}.` : "Unset it.";
    throw deniedByPolicy(`does not allow this ${variable}, which chooses the gateway's own image`, fix);
  }
}

/** A Deployment and printed manifests run without harness, which is what keeps these. */
export function checkUnattended(policy: CompanyPolicy, restart: LoadedSpec["restart"]): void {
  const [demand] =
    Object.entries({
      "a budget": policy.maxTokens ?? policy.budgetUsd,
      "its own handling of logs": policy.otlp ?? policy.signKey ?? policy.logFolder,
      "a time limit": restart === "always" && policy.timeoutMs,
    }).find(([, isSet]) => isSet) ?? [];
  if (!demand) return;
  throw deniedByPolicy(
    `requires ${demand}, which a pod that runs by itself cannot keep`,
    "Use `harness apply` of a Job.",
  );
}

export interface PlanOrigins {
  /** What the sandbox gets a copy of: the folder of a draft, or a repository on this machine. */
  copied: string[];
  /** The folders that harness keeps for the run: its draft or clone, and the agent's state. */
  ownFolders: string[];
}

/** The machine's folders that the sandbox's programs come from. */
function foldersOf(software: Software): string[] {
  if (software.kind === "agent") return software.tools ?? [];
  return [software.build?.dockerfile?.context, software.build?.devcontainer?.folder].filter(
    (path) => path !== undefined,
  );
}

export function checkPlan(policy: PolicyFacts, plan: Plan, { copied, ownFolders }: PlanOrigins): void {
  const { network, software } = plan;
  if (network.kind !== "gateway" || network.directToMachine || !network.gateway.policy.ceiling) {
    throw deniedByPolicy("lets no traffic pass by the gateway");
  }
  if (software.kind === "image" && software.build && !policy.allowBuilds) {
    throw deniedByPolicy(
      "does not allow building an image, which has an open network",
      "Name a finished one with --image.",
    );
  }
  const exposed = network.ports.find(({ hostAddress }) => !isLoopback(hostAddress ?? ""));
  if (exposed) {
    const fix = `Write it like --port 127.0.0.1:${exposed.hostPort}:${exposed.sandboxPort}.`;
    throw deniedByPolicy("lets a port be published only on loopback, since other machines could connect to it", fix);
  }
  const mounts = plan.mounts.filter((mount) => mount.kind === "bind");
  for (const source of [...copied, ...foldersOf(software), ...mounts.map((mount) => mount.source)]) {
    const path = policy.forbiddenPaths.find((one) => overlap(one, source));
    if (!path) continue;
    const clause = path === source ? "" : `, and ${source} ${isWithin(path, source) ? "lies in it" : "holds it"}`;
    throw deniedByPolicy(`keeps ${path} out of every sandbox${clause}`, "Mount, or work in, another folder.");
  }
  const isOwn = ({ source }: BindMount): boolean => ownFolders.some((folder) => isWithin(folder, source));
  const written = policy.draft && mounts.find((mount) => !mount.readOnly && !isOwn(mount));
  if (!written) return;
  throw deniedByPolicy(
    `requires a draft, so the sandbox cannot write to ${written.source}`,
    "Mount it read-only, with :ro.",
  );
}
