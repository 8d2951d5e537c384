/** Asks the cluster whether it would run a workload, before anything is made. */
import { HarnessError } from "../../errors.js";
import { complaintOf } from "../tool.js";
import { type Kubectl, kubectlFailure } from "./kubectl.js";
import { podTemplateOf } from "./manifests/objects.js";
import type { Workload } from "./manifests/workload.js";

/** Kubernetes 1.29 is the first to enable native sidecars by default. */
const OLDEST_MINOR = 29;

export async function checkAdmission(kubectl: Kubectl, workload: Workload, signal: AbortSignal): Promise<void> {
  await checkVersion(kubectl, signal);
  // The cluster accepts a Job even if it will refuse the pod, and then retries for ever. So dry-run the pod itself.
  const { metadata, spec } = podTemplateOf(workload);
  const pod = { apiVersion: "v1", kind: "Pod", metadata: { ...metadata, generateName: "harness-" }, spec };
  const result = await kubectl.attempt(["create", "--dry-run=server", "--filename=-"], JSON.stringify(pod));
  // An account that may create Jobs but not pods cannot do the dry run. `PodWatch` reports a missing pod later.
  if (result.succeeded || result.stderr.includes('cannot create resource "pods"')) return;
  if (/RuntimeClass ".*" not found/.test(result.stderr)) {
    throw new HarnessError("unsupported", `The cluster has no runtime class named "${workload.plan.isolation}".`, {
      fix: "Choose one of those that `kubectl get runtimeclass` shows, or leave sandbox.isolation out.",
    });
  }
  const { namespace = "NAMESPACE" } = kubectl.target;
  const [, level] = /violates PodSecurity "(\w+)/.exec(result.stderr) ?? [];
  if (!level) throw kubectlFailure(`make a pod in the namespace ${namespace}`, result);
  throw new HarnessError(
    "unsupported",
    `The namespace ${namespace} enforces the Pod Security level "${level}", which refuses this pod: ` +
      "one init container needs root and NET_ADMIN to seal the sandbox's network. The sandbox itself gets neither.",
    { fix: "Use a namespace of its own, with the label pod-security.kubernetes.io/enforce=privileged." },
  );
}

async function checkVersion(kubectl: Kubectl, signal: AbortSignal): Promise<void> {
  const result = await kubectl.attemptInForeground(["version", "--output=json", "--request-timeout=20s"], signal);
  if (!result.succeeded) {
    throw new HarnessError("unavailable", `The cluster does not answer. kubectl says: ${complaintOf(result)}`, {
      fix: "Check spec.target.context, and that `kubectl version` works here.",
    });
  }
  const { major, minor, gitVersion } = JSON.parse(result.stdout).serverVersion;
  if (major !== "1" || Number.parseInt(minor, 10) >= OLDEST_MINOR) return;
  throw new HarnessError("unsupported", `Kubernetes ${gitVersion} cannot run the gateway as a sidecar.`, {
    fix: `Use a cluster of 1.${OLDEST_MINOR} or later.`,
  });
}
