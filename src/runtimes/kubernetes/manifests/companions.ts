/** The containers round the sandbox. All run the pod image. */
import { POD_PATHS, READY_PATH } from "../../../../gateway/protocol/pod.js";
import { HarnessError } from "../../../errors.js";
import type { Repository } from "../../plan.js";
import { type Container, confined, fromSecret } from "./container.js";
import { GATEWAY_UID, RULES, SANDBOX_UID } from "./network.js";
import { CARRIED, CLONE, COPY_FILES, DATA, KEEP, RECEIVE_FILES, TOOLS } from "./scripts.js";
import { gatewaySecret, gitSecret } from "./secrets.js";
import { CONTAINER, carriedFiles, dataFolders, type Workload } from "./workload.js";

/** Dockerfile.gateway explains the flag. */
export const GATEWAY_PROGRAM = ["node", "--max-semi-space-size=16", "/gateway.cjs"];

const DATA_MOUNT = { name: "data", mountPath: DATA };
const TOOLS_MOUNT = { name: "tools", mountPath: TOOLS };
const EXPLAINS_ITSELF = { terminationMessagePolicy: "FallbackToLogsOnError" };
const TAKES_INPUT = { stdin: true, stdinOnce: true };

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
    command: ["sh", "-ec", CLONE, "clone", repo, path, ref],
    env: login && Object.keys(login.values).map((key) => fromSecret(key, login.name, key)),
    volumeMounts: [DATA_MOUNT],
    ...EXPLAINS_ITSELF,
  });
}

export function rulesContainer({ images }: Workload): Container {
  const container = { name: "rules", image: images.pod, command: ["nft", RULES], ...EXPLAINS_ITSELF };
  return confined(0, container, { capabilities: { drop: ["ALL"], add: ["NET_ADMIN"] } });
}

export function filesContainer(workload: Workload): Container {
  const { plan, images, attended } = workload;
  const files = carriedFiles(workload).flatMap(({ path, mode = 0o644 }, at) => [`file-${at}`, path, mode.toString(8)]);
  return confined(SANDBOX_UID, {
    name: CONTAINER.files,
    image: images.pod,
    command: ["sh", "-ec", attended ? RECEIVE_FILES : COPY_FILES, "files", ...dataFolders(plan), "--", ...files],
    volumeMounts: [DATA_MOUNT, TOOLS_MOUNT, ...(attended ? [] : [{ name: "settings", mountPath: CARRIED }])],
    ...(attended && TAKES_INPUT),
    ...EXPLAINS_ITSELF,
  });
}

/** A native sidecar: the sandbox starts only once it listens, and it is stopped only after the sandbox. */
export function gatewayContainer(workload: Workload): Container {
  const container = confined(GATEWAY_UID, {
    name: CONTAINER.gateway,
    image: workload.images.pod,
    command: [...GATEWAY_PROGRAM, "pod"],
    restartPolicy: "Always",
    env: [{ name: "NODE_ADDRESS", valueFrom: { fieldRef: { fieldPath: "status.hostIP" } } }],
    // The rules let no probe in from the node.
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
    ...EXPLAINS_ITSELF,
  });
  return { ...container, args: ["$(NODE_ADDRESS)"] };
}

export function keeperContainer({ images }: Workload): Container {
  return confined(SANDBOX_UID, {
    name: CONTAINER.keeper,
    image: images.pod,
    command: ["tini-static", "--", "sh", "-c", KEEP],
    volumeMounts: [DATA_MOUNT, TOOLS_MOUNT],
    ...TAKES_INPUT,
  });
}
