import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { HarnessError } from "../../errors.js";
import { printable } from "../../host/quoting.js";
import { type Kubectl, kubectlFailure } from "./kubectl.js";
import { PATIENCE_SECONDS } from "./manifests/scripts.js";
import { CONTAINER } from "./manifests/workload.js";

/** An autoscaler scans every ten seconds, so by now it has posted an event if it is adding a node. */
const SCHEDULING_MS = 25_000;
const NODE_IS_COMING = /\b(TriggeredScaleUp|Nominated)\b/;
const CREATION_MS = 90_000;
const RETRIES = 5;
const PULL_FAULTS = /^(ErrImagePull|ImagePullBackOff|ErrImageNeverPull|InvalidImageName)$/;

export interface Termination {
  exitCode: number;
  reason?: string;
  message?: string;
}

interface ContainerStatus {
  name: string;
  image: string;
  state?: { waiting?: { reason?: string; message?: string }; running?: object; terminated?: Termination };
  lastState?: { terminated?: Termination };
}

export interface Pod {
  metadata: { name: string; deletionTimestamp?: string };
  status?: {
    phase?: string;
    reason?: string;
    message?: string;
    conditions?: { type: string; status: string; reason?: string; message?: string }[];
    initContainerStatuses?: ContainerStatus[];
    containerStatuses?: ContainerStatus[];
  };
}

/** Watches the one pod that a selector matches, and reports why it cannot start or has failed. */
export class PodWatch {
  readonly #events = new EventEmitter();
  /** Resolves with the first fault. It never rejects. */
  readonly failed: Promise<HarnessError> = once(this.#events, "fault").then(([fault]) => fault);
  pod: Pod | undefined;
  fault: HarnessError | undefined;
  readonly #kubectl: Kubectl;
  readonly #ending = new AbortController();

  constructor(kubectl: Kubectl, selector: string) {
    this.#kubectl = kubectl;
    // Both reject only when `close` aborts them.
    this.#follow(selector).catch(() => {});
    this.#enforceStartDeadlines(selector).catch(() => {});
  }

  /** Rejects with a fault, or when `signal` aborts. */
  async until(holds: (pod: Pod) => unknown, signal?: AbortSignal): Promise<Pod> {
    for (;;) {
      if (this.pod && holds(this.pod)) return this.pod;
      if (this.fault) throw this.fault;
      await once(this.#events, "change", { signal });
    }
  }

  isRunning(container: string): boolean {
    return this.pod !== undefined && stateOf(this.pod, container).running !== undefined;
  }

  fail(fault: HarnessError): void {
    if (this.fault || this.#ending.signal.aborted) return;
    this.fault = fault;
    this.#events.emit("fault", fault);
    this.#events.emit("change");
  }

  close(): void {
    this.#ending.abort();
  }

  /** The API server closes a watch from time to time, so it is reopened. */
  async #follow(selector: string): Promise<void> {
    const { signal } = this.#ending;
    const args = ["get", "pods", `--selector=${selector}`, "--watch", '--output=jsonpath={@}{"\\n"}'];
    for (let failures = 1; ; failures++) {
      const result = await this.#kubectl.lines(args, signal, (line) => {
        if (this.#take(line)) failures = 0;
      });
      if (failures >= RETRIES) return this.fail(kubectlFailure("follow the pod", result));
      await sleep(1000, undefined, { signal });
    }
  }

  #take(line: string): boolean {
    try {
      this.pod = JSON.parse(line) as Pod;
    } catch {
      // The connection was cut within a line, and the next watch starts with the pod as it is.
      return false;
    }
    const fault = faultOf(this.pod);
    if (fault) this.fail(fault);
    this.#events.emit("change");
    return true;
  }

  async #enforceStartDeadlines(selector: string): Promise<void> {
    const wait = (ms: number): Promise<void> => sleep(ms, undefined, { signal: this.#ending.signal });
    const giveUp = (message: string, fix: string): void => this.fail(new HarnessError("unavailable", message, { fix }));
    const began = Date.now();
    do {
      await wait(SCHEDULING_MS);
      const why = this.pod && whyUnscheduled(this.pod);
      if (why && !NODE_IS_COMING.test(await this.#podEvents("reason"))) {
        return giveUp(`No node can take the pod: ${why}`, "Check the namespace's default requests, and its storage.");
      }
      if (!this.pod && Date.now() - began > CREATION_MS) {
        return giveUp("The cluster has made no pod.", `\`kubectl get events\` says why there is none for ${selector}.`);
      }
      if (this.pod && this.pod.status?.phase !== "Pending") return;
    } while (Date.now() - began < PATIENCE_SECONDS * 1000 - CREATION_MS);
    const last = printable((await this.#podEvents("message")).split("\n").at(-1) ?? "");
    giveUp(`The pod has not started. Its last event: ${last}`, "Check the node, and the size of the image.");
  }

  async #podEvents(field: string): Promise<string> {
    const about = `--field-selector=involvedObject.name=${this.pod?.metadata.name}`;
    const output = `--output=jsonpath={range .items[*]}{.${field}}{"\\n"}{end}`;
    return (await this.#kubectl.attempt(["get", "events", about, output])).stdout.trim();
  }
}

export function stateOf(pod: Pod, container: string): NonNullable<ContainerStatus["state"]> {
  return statusesOf(pod).find(({ name }) => name === container)?.state ?? {};
}

/** Why the scheduler has found no node, if it has tried. */
function whyUnscheduled({ status }: Pod): string | undefined {
  const condition = status?.conditions?.find(({ type }) => type === "PodScheduled");
  return condition?.reason === "Unschedulable" ? excerptOf(condition.message) : undefined;
}

/** What keeps the pod from starting, or has ended it. The sandboxed program's own exit is no fault. */
export function faultOf(pod: Pod): HarnessError | undefined {
  const { metadata, status } = pod;
  if (metadata.deletionTimestamp || (status?.phase === "Failed" && status.reason)) {
    const cause = status?.reason ? `${status.reason}: ${excerptOf(status.message)}` : "it was deleted";
    return new HarnessError("sandbox-failed", `The cluster ended the pod ${metadata.name}: ${cause}`);
  }
  return statusesOf(pod).map(containerFault).find(Boolean);
}

function containerFault({ name, image, state, lastState }: ContainerStatus): HarnessError | undefined {
  const { reason = "", message } = state?.waiting ?? {};
  if (PULL_FAULTS.test(reason)) {
    return new HarnessError("unavailable", `The cluster cannot pull ${printable(image)}: ${excerptOf(message)}`, {
      fix: "Check the name. For a private registry, add a pull secret to the namespace's default service account.",
    });
  }
  const ended = state?.terminated ?? lastState?.terminated;
  if (!ended) return undefined;
  const cause = excerptOf(ended.message ?? `${ended.reason}, exit code ${ended.exitCode}`);
  if (name === CONTAINER.gateway) return new HarnessError("gateway-failed", `The gateway has ended: ${cause}`);
  if (ended.exitCode === 0 || (name === CONTAINER.sandbox && ended.reason !== "StartError")) return undefined;
  const fix =
    name === CONTAINER.rules
      ? "The kernel of the node, or of the pod's runtime class, must have nftables and connection tracking."
      : undefined;
  return new HarnessError("sandbox-failed", `The pod's container "${name}" failed: ${cause}`, { fix });
}

function statusesOf({ status }: Pod): ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

/** A termination message is the tail of the container's log. Drops the gateway's JSON records from it. */
function excerptOf(message = ""): string {
  const lines = message.split("\n").filter((line) => line.trim() !== "" && !line.endsWith("}"));
  return printable(lines.slice(-3).join(" ").slice(0, 600)) || "no reason was given";
}
