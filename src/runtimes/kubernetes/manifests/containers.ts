/** The containers of a pod. All but the sandbox run the pod image. */
import { inspectsTls } from "../../../../gateway/protocol/config.js";
import { BUNDLE_FILE, JAVA_STORE_FILE, POD_ADDRESS, POD_PATHS, READY_PATH } from "../../../../gateway/protocol/pod.js";
import { HarnessError } from "../../../errors.js";
import { isWithin } from "../../../host/paths.js";
import {
  CA_BUNDLE,
  gatewayVariables,
  JAVA_OPTIONS,
  JAVA_TRUST_OPTION,
  JAVA_TRUST_STORE,
  needsCaBundle,
} from "../../gateway-access.js";
import type { Repository } from "../../plan.js";
import type { ClusterPlan } from "../supported.js";
import { GATEWAY_UID, HOSTNAME, RULES, SANDBOX_UID, SEAL_CHECK } from "./network.js";
import * as scripts from "./scripts.js";
import { ABANDONED, BUSYBOX, CARRIED, DATA, TOOLS } from "./scripts.js";
import {
  CONTAINER,
  carriedFiles,
  dataFolders,
  gatewaySecret,
  gitSecret,
  INPUT_PATH,
  variablesSecret,
  type Workload,
} from "./workload.js";

interface Container {
  name: string;
  image: string;
  command: string[];
  [field: string]: unknown;
}

export const RESOLV_FILE = "resolv.conf";

/** A liveness probe that fails once the CLI is gone, so that the kubelet ends the sandbox. */
const CLI_IS_ATTACHED = {
  exec: { command: [BUSYBOX, "test", "!", "-e", ABANDONED] },
  periodSeconds: 3,
  timeoutSeconds: 60,
  failureThreshold: 2,
  terminationGracePeriodSeconds: 3,
};

/** The kubelet signals only process 1, the wrapper shell. This hook signals the program. */
const FORWARD_SIGTERM = { preStop: { exec: { command: scripts.signalling("SIGTERM") } } };

export function sandboxContainer(workload: Workload): Container {
  const { plan, images, attended } = workload;
  const container = {
    name: CONTAINER.sandbox,
    image: images.sandbox,
    command: [BUSYBOX, "sh", "-c", trustInJava(plan) + startScript(workload), "harness", ...plan.main.argv],
    workingDir: plan.main.cwd,
    env: variablesOf(workload),
    volumeMounts: mountsOf(workload),
    resources: resourcesOf(plan),
    ...(attended && {
      ...OPEN_STDIN,
      tty: plan.main.terminal,
      livenessProbe: CLI_IS_ATTACHED,
      lifecycle: FORWARD_SIGTERM,
    }),
  };
  return confined(SANDBOX_UID, container, { readOnlyRootFilesystem: false });
}

/** Kubernetes copies a limit into the request, which reserves it on the node and keeps the container out of swap. */
function resourcesOf({ resources = {} }: ClusterPlan): object | undefined {
  const { memoryBytes, cpus } = resources;
  const limits = {
    memory: memoryBytes && String(memoryBytes),
    cpu: cpus && `${Math.max(1, Math.round(cpus * 1000))}m`,
  };
  return memoryBytes || cpus ? { limits } : undefined;
}

/** They win over a program's own variables. */
export function accessVariables(plan: ClusterPlan): Record<string, string> {
  return gatewayVariables({ gateway: POD_ADDRESS, own: [HOSTNAME] }, plan.network.gateway);
}

/** A line of shell, because only the container knows the Java options that its image or a Secret sets. */
export function trustInJava(plan: ClusterPlan): string {
  return inspectsTls(plan.network.gateway) ? `export ${JAVA_OPTIONS}="${JAVA_TRUST_OPTION} $${JAVA_OPTIONS}"\n` : "";
}

function startScript({ attended, plan: { main, pod } }: Workload): string {
  if (attended) return main.terminal ? scripts.START_WHEN_SIZED : scripts.START_WHEN_ATTACHED;
  return pod.input === undefined ? scripts.START : `${scripts.START} <${INPUT_PATH}`;
}

function variablesOf(workload: Workload): object[] {
  const { plan, secretVariables } = workload;
  const secret = variablesSecret(workload);
  const access = accessVariables(plan);
  return Object.entries({ ...plan.main.env, ...access }).map(([name, value]) => {
    const key = Object.hasOwn(secretVariables, name) && !Object.hasOwn(access, name) && secretVariables[name];
    return key && secret ? fromSecret(name, secret.name, key) : { name, value: literal(value) };
  });
}

function mountsOf(workload: Workload): object[] {
  const { plan } = workload;
  const folders = dataFolders(plan);
  const files = (workload.attended ? plan.files : carriedFiles(workload)).map(({ path }) => path);
  const apart = files.filter((path) => !folders.some((folder) => isWithin(folder, path)));
  const trust = { name: "trust", mountPath: CA_BUNDLE, subPath: BUNDLE_FILE, readOnly: true };
  return [
    ...[...folders, ...apart].map((path) => ({ name: "data", mountPath: path, subPath: path.slice(1) })),
    ...(plan.links ?? []).map(({ path, target }) => ({ name: "data", mountPath: path, subPath: target.slice(1) })),
    { name: "shm", mountPath: "/dev/shm" },
    { name: "tools", mountPath: TOOLS, readOnly: true },
    { name: "settings", mountPath: "/etc/resolv.conf", subPath: RESOLV_FILE, readOnly: true },
    ...(needsCaBundle(plan.network.gateway) ? [trust] : []),
    ...(inspectsTls(plan.network.gateway) ? [{ ...trust, mountPath: JAVA_TRUST_STORE, subPath: JAVA_STORE_FILE }] : []),
  ];
}

/** Dockerfile.gateway explains the flag. */
export const GATEWAY_PROGRAM = ["node", "--max-semi-space-size=16", "/gateway.cjs"];

const DATA_MOUNT = { name: "data", mountPath: DATA };
const TOOLS_MOUNT = { name: "tools", mountPath: TOOLS };
const LOG_AS_ERROR_MESSAGE = { terminationMessagePolicy: "FallbackToLogsOnError" };
const NODE_ADDRESS = { name: "NODE_ADDRESS", valueFrom: { fieldRef: { fieldPath: "status.hostIP" } } };
const OPEN_STDIN = { stdin: true, stdinOnce: true };

export function sourceContainer(workload: Workload, { repo, path, ref = "HEAD" }: Repository): Container {
  if (!/^(https?|git):\/\//.test(repo)) {
    throw new HarnessError("unsupported", "A pod that runs by itself can clone only from an https, http or git URL.", {
      fix: "Put such a URL in spec.source.repo, or run it as a Job with `harness apply`, which clones here.",
    });
  }
  const login = gitSecret(workload);
  return confined(SANDBOX_UID, {
    name: "source",
    image: workload.images.pod,
    command: ["sh", "-ec", scripts.CLONE, "clone", repo, path, ref],
    env: login && Object.keys(login.values).map((key) => fromSecret(key, login.name, key)),
    volumeMounts: [DATA_MOUNT],
    ...LOG_AS_ERROR_MESSAGE,
  });
}

export function rulesContainer({ images }: Workload): Container {
  const container = { name: CONTAINER.rules, image: images.pod, command: ["nft", RULES], ...LOG_AS_ERROR_MESSAGE };
  return confined(0, container, { capabilities: { drop: ["ALL"], add: ["NET_ADMIN"] } });
}

export function sealCheckContainer({ images }: Workload): Container {
  return confined(SANDBOX_UID, {
    name: "seal-check",
    image: images.pod,
    command: ["node", "-e", SEAL_CHECK],
    env: [NODE_ADDRESS],
    ...LOG_AS_ERROR_MESSAGE,
  });
}

export function filesContainer(workload: Workload): Container {
  const { plan, images, attended } = workload;
  const files = carriedFiles(workload).flatMap(({ path, mode = 0o644 }, at) => [`file-${at}`, path, mode.toString(8)]);
  return confined(SANDBOX_UID, {
    name: CONTAINER.files,
    image: images.pod,
    command: [
      "sh",
      "-ec",
      attended ? scripts.RECEIVE_FILES : scripts.COPY_FILES,
      "files",
      ...dataFolders(plan),
      "--",
      ...files,
    ],
    volumeMounts: [DATA_MOUNT, TOOLS_MOUNT, ...(attended ? [] : [{ name: "settings", mountPath: CARRIED }])],
    ...(attended && OPEN_STDIN),
    ...LOG_AS_ERROR_MESSAGE,
  });
}

/** A native sidecar: the sandbox starts only once it listens, and it is stopped only after the sandbox. */
export function gatewayContainer(workload: Workload): Container {
  const container = confined(GATEWAY_UID, {
    name: CONTAINER.gateway,
    image: workload.images.pod,
    command: [...GATEWAY_PROGRAM, "pod"],
    restartPolicy: "Always",
    env: [NODE_ADDRESS],
    // An HTTP or TCP probe would be dropped by the pod's firewall rules.
    startupProbe: {
      exec: { command: ["test", "-e", READY_PATH] },
      periodSeconds: 1,
      timeoutSeconds: 10,
      failureThreshold: 120,
    },
    volumeMounts: [
      { name: "settings", mountPath: POD_PATHS.settings, readOnly: true },
      { name: "own", mountPath: POD_PATHS.own },
      { name: "trust", mountPath: POD_PATHS.trust },
      ...(gatewaySecret(workload) ? [{ name: "secrets", mountPath: POD_PATHS.secrets, readOnly: true }] : []),
    ],
    ...LOG_AS_ERROR_MESSAGE,
  });
  return { ...container, args: ["$(NODE_ADDRESS)"] };
}

export function keeperContainer({ images }: Workload): Container {
  return confined(SANDBOX_UID, {
    name: CONTAINER.keeper,
    image: images.pod,
    command: ["tini-static", "--", "sh", "-c", scripts.KEEP],
    volumeMounts: [DATA_MOUNT, TOOLS_MOUNT],
    ...OPEN_STDIN,
  });
}

/** Escapes text for a container's command or variable, where Kubernetes expands `$(NAME)` and reads `$$` as `$`. */
export function literal(text: string): string {
  return text.replace(/\$(?=[$(])/g, "$$$$");
}

function fromSecret(name: string, secret: string, key: string): object {
  return { name, valueFrom: { secretKeyRef: { name: secret, key } } };
}

/** Adds the restrictions that all containers share. `security` overrides them. */
function confined(uid: number, container: Container, security: object = {}): Container {
  return {
    ...container,
    command: container.command.map(literal),
    imagePullPolicy: "IfNotPresent",
    securityContext: {
      runAsUser: uid,
      runAsGroup: uid,
      runAsNonRoot: uid !== 0,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
      ...security,
    },
  };
}
