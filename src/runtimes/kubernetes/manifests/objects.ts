/** The objects of a workload. `apply` sends these to the cluster, and `plan -o kubernetes` prints all but the Secrets. */
import { scopesOf } from "../../../../gateway/protocol/filters.js";
import { type PodSettings, SETTINGS_FILE } from "../../../../gateway/protocol/pod.js";
import { HarnessError } from "../../../errors.js";
import {
  filesContainer,
  gatewayContainer,
  keeperContainer,
  RESOLV_FILE,
  rulesContainer,
  sandboxContainer,
  sealCheckContainer,
  sourceContainer,
} from "./containers.js";
import { HOSTNAME, RESOLV_CONF, SANDBOX_UID } from "./network.js";
import {
  CONTAINER,
  carriedFiles,
  digestOf,
  gatewaySecret,
  hasLogin,
  type Manifest,
  secretsOf,
  type Workload,
} from "./workload.js";

/** `kubectl apply` keeps a copy of each object in an annotation, and annotations are limited to 256 KiB. */
const MAX_CARRIED_BYTES = 150_000;
/** Long enough to read the log of a run whose CLI was killed. */
const ABANDONED_TTL_SECONDS = 3600;
const VOLUME_SIZE = "10Gi";
/** The pod's firewall rules would block a service mesh's proxy in both directions. */
const WITHOUT_MESH = { "sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled" };

/** The Job or Deployment. */
export function controllerOf(workload: Workload, podLabels: Record<string, string> = {}): Manifest {
  const { plan, name, labels, attended } = workload;
  const metadata = metadataOf(workload, name);
  const template = podTemplateOf({ ...workload, labels: { ...labels, ...podLabels } });
  if (plan.restart === "always") {
    const spec = { replicas: 1, strategy: { type: "Recreate" }, selector: { matchLabels: labels }, template };
    return { apiVersion: "apps/v1", kind: "Deployment", metadata, spec };
  }
  // A printed Job has no TTL: a GitOps controller would create it again each time it expired.
  const limits = attended
    ? { ttlSecondsAfterFinished: ABANDONED_TTL_SECONDS }
    : { activeDeadlineSeconds: plan.pod.timeoutMs && Math.ceil(plan.pod.timeoutMs / 1000) };
  return { apiVersion: "batch/v1", kind: "Job", metadata, spec: { backoffLimit: 0, ...limits, template } };
}

/** The ConfigMap, and a Deployment's volume claim. */
export function supportingObjectsOf(workload: Workload): Manifest[] {
  if (workload.plan.restart !== "always") return [configMapOf(workload)];
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: VOLUME_SIZE } } };
  const metadata = metadataOf(workload, workload.name);
  return [configMapOf(workload), { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata, spec }];
}

export function secretManifestsOf(workload: Workload): Manifest[] {
  return secretsOf(workload).map(({ name, values }) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: metadataOf(workload, name),
    data: Object.fromEntries(Object.entries(values).map(([key, value]) => [key, base64(value)])),
  }));
}

export function podTemplateOf(workload: Workload): { metadata: object; spec: object } {
  const { plan, attended } = workload;
  const { repository } = plan.pod.seed;
  // A gateway reads its settings once, so new settings must make a new pod.
  const annotations = {
    ...WITHOUT_MESH,
    "kubectl.kubernetes.io/default-container": CONTAINER.sandbox,
    "harness/settings": digestOf(JSON.stringify(configMapOf(workload))),
  };
  const spec = {
    restartPolicy: plan.restart === "always" ? "Always" : "Never",
    terminationGracePeriodSeconds: attended ? 5 : undefined,
    runtimeClassName: plan.isolation,
    hostname: HOSTNAME,
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    nodeSelector: { "kubernetes.io/os": "linux" },
    securityContext: {
      seccompProfile: { type: "RuntimeDefault" },
      fsGroup: SANDBOX_UID,
      fsGroupChangePolicy: "OnRootMismatch",
      // The gateway listens on 53, 80 and 443 with no capability.
      sysctls: [{ name: "net.ipv4.ip_unprivileged_port_start", value: "0" }],
    },
    initContainers: [
      ...(repository && !attended ? [sourceContainer(workload, repository)] : []),
      rulesContainer(workload),
      ...(plan.isolation ? [sealCheckContainer(workload)] : []),
      filesContainer(workload),
      gatewayContainer(workload),
    ],
    containers: [sandboxContainer(workload), ...(attended ? [keeperContainer(workload)] : [])],
    volumes: volumesOf(workload),
  };
  return { metadata: { labels: labelsOf(workload), annotations }, spec };
}

function volumesOf(workload: Workload): object[] {
  const { name, plan } = workload;
  const secret = gatewaySecret(workload);
  const items = Object.keys(secret?.values ?? {}).map((key) => ({ key, path: key }));
  return [
    {
      name: "data",
      ...(plan.restart === "always" ? { persistentVolumeClaim: { claimName: name } } : { emptyDir: {} }),
    },
    ...["tools", "own", "trust"].map((scratch) => ({ name: scratch, emptyDir: {} })),
    // The container runtime's own /dev/shm holds only 64 MiB.
    { name: "shm", emptyDir: { medium: "Memory" } },
    { name: "settings", configMap: { name } },
    ...(secret ? [{ name: "secrets", secret: { secretName: secret.name, items } }] : []),
  ];
}

function configMapOf(workload: Workload): Manifest {
  const files = carriedFiles(workload);
  if (files.reduce((bytes, { content }) => bytes + Buffer.byteLength(content), 0) > MAX_CARRIED_BYTES) {
    throw new HarnessError("unsupported", "The payloads and the prompt come to more than a manifest holds: 150 kB.", {
      fix: "Put large files into spec.source, or into the image.",
    });
  }
  const carried = files.map(({ content }, at) => [`file-${at}`, base64(content)]);
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: metadataOf(workload, workload.name),
    data: { [SETTINGS_FILE]: `${JSON.stringify(settingsOf(workload), null, 2)}\n`, [RESOLV_FILE]: RESOLV_CONF },
    binaryData: carried.length > 0 ? Object.fromEntries(carried) : undefined,
  };
}

/** Fields are picked one by one, so that no secret can come along. */
function settingsOf({ plan }: Workload): PodSettings {
  const { policy, secrets, upstreamProxy: proxy, uploadLimits, filters, extraCa } = plan.network.gateway;
  return {
    v: policy.ceiling || scopesOf(filters).length > 0 ? 2 : 1,
    policy: { ...policy, pool: [], machineAddresses: [] },
    secrets: secrets.map(({ name, placeholder, hosts }) => ({ name, placeholder, hosts })),
    upstreamProxy: proxy && { url: hasLogin(proxy) ? undefined : proxy.url, noProxy: proxy.noProxy },
    uploadLimits,
    filters,
    extraCa,
    mayRestart: plan.restart === "always",
  };
}

function metadataOf(workload: Workload, name: string): Manifest["metadata"] {
  return { name, namespace: workload.plan.target?.namespace, labels: labelsOf(workload) };
}

function labelsOf({ labels }: Workload): Record<string, string> {
  return { "app.kubernetes.io/managed-by": "harness", ...labels };
}

function base64(content: string | Uint8Array): string {
  return Buffer.from(content).toString("base64");
}
