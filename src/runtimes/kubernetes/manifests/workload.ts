/** What the manifests are made from. Everything in this folder is pure. */
import { createHash } from "node:crypto";
import type { UpstreamProxy } from "../../../../gateway/protocol/config.js";
import { PROXY_FILE } from "../../../../gateway/protocol/pod.js";
import { isWithin } from "../../../host/paths.js";
import { type BindMount, SANDBOX_HOME, type SandboxFile } from "../../plan.js";
import type { ClusterPlan, Images } from "../supported.js";

export interface Workload {
  plan: ClusterPlan;
  images: Images;
  /** The name of the Job or Deployment. The other objects' names start with it. */
  name: string;
  /** On every object, and enough to select them. */
  labels: Record<string, string>;
  /** Whether the CLI stays with the pod: it then sends the files, holds the streams and takes the workspace back. */
  attended: boolean;
  /** The variables whose values come from a Secret, each with its key there. */
  secretVariables: Record<string, string>;
}

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; [field: string]: unknown };
  [field: string]: unknown;
}

export const LABEL = { run: "harness/run", name: "harness/name" } as const;
export const CONTAINER = {
  rules: "rules",
  files: "files",
  gateway: "gateway",
  sandbox: "sandbox",
  keeper: "keeper",
} as const;

/** The Job of one `apply`, named after the run. */
export function attendedWorkload(plan: ClusterPlan, images: Images): Workload {
  const labels = { [LABEL.run]: plan.runId };
  return { plan, images, name: `harness-${plan.runId}`, labels, attended: true, secretVariables: everyVariable(plan) };
}

/** A Deployment or a printed Job, which runs without the CLI and is named after the workflow. */
export function namedWorkload(plan: ClusterPlan, images: Images, secretVariables = everyVariable(plan)): Workload {
  const { name } = plan.pod;
  return { plan, images, name: objectName(name), labels: { [LABEL.name]: name }, attended: false, secretVariables };
}

export function selectorOf(labels: Record<string, string>): string {
  return Object.entries(labels)
    .map((pair) => pair.join("="))
    .join(",");
}

/** The writable mounts that lie in no other. The pod gets a copy of each. */
export function copiedMounts({ mounts }: ClusterPlan): BindMount[] {
  const writable = mounts.filter((mount): mount is BindMount => mount.kind === "bind" && !mount.readOnly);
  return writable.filter((mount) => !writable.some((outer) => outer !== mount && isWithin(outer.target, mount.target)));
}

/** The folders of the sandbox that lie on the pod's data volume. */
export function dataFolders(plan: ClusterPlan): string[] {
  const copied = copiedMounts(plan).map(({ target }) => target);
  return [SANDBOX_HOME, ...copied.filter((target) => !isWithin(SANDBOX_HOME, target))];
}

export const INPUT_PATH = "/etc/harness/input";

/** The files that travel in a ConfigMap, when there is no CLI to send them. */
export function carriedFiles({ plan: { files, pod }, attended }: Workload): SandboxFile[] {
  if (attended) return [];
  return [...files, ...pod.seed.files, ...(pod.input === undefined ? [] : [{ path: INPUT_PATH, content: pod.input }])];
}

export function digestOf(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 10);
}

function everyVariable({ main }: ClusterPlan): Record<string, string> {
  return Object.fromEntries(Object.keys(main.env).map((name) => [name, name]));
}

/** Kubernetes allows fewer names than a workflow does. A name that must be changed gets a hash, to stay unique. */
function objectName(name: string): string {
  const plain = name.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  return plain === name && name.length <= 40 ? `harness-${name}` : `harness-${plain.slice(0, 30)}-${digestOf(name)}`;
}

/** A Secret of the workload. Each is given to one container only. */
interface SecretValues {
  name: string;
  values: Record<string, string>;
}

export function secretsOf(workload: Workload): SecretValues[] {
  return [gatewaySecret(workload), variablesSecret(workload), gitSecret(workload)].flatMap((secret) => secret ?? []);
}

export function gatewaySecret({ name, plan }: Workload): SecretValues | undefined {
  const { secrets, upstreamProxy: proxy } = plan.network.gateway;
  return secretOf(`${name}-gateway`, [
    ...secrets.map((secret) => [secret.name, secret.value]),
    ...(proxy && hasLogin(proxy) ? [[PROXY_FILE, proxy.url]] : []),
  ]);
}

export function gitSecret({ name, plan, attended }: Workload): SecretValues | undefined {
  const login = plan.pod.seed.repository?.login;
  if (attended || !login) return undefined;
  return { name: `${name}-git`, values: { GIT_USERNAME: login.username, GIT_PASSWORD: login.password } };
}

export function hasLogin({ url }: UpstreamProxy): boolean {
  const { username, password } = new URL(url);
  return username + password !== "";
}

export function variablesSecret(workload: Workload): SecretValues | undefined {
  const { env } = workload.plan.main;
  const entries = Object.entries(workload.secretVariables).map(([variable, key]) => [key, env[variable] ?? ""]);
  return secretOf(`${workload.name}-env`, entries);
}

function secretOf(name: string, entries: string[][]): SecretValues | undefined {
  return entries.length > 0 ? { name, values: Object.fromEntries(entries) } : undefined;
}
