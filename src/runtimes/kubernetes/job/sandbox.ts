import type { Duplex } from "node:stream";
import { type HarnessError, messageOf } from "../../../errors.js";
import { once } from "../../../host/async.js";
import type { Program } from "../../plan.js";
import type { ProgramIo, RunContext, RunningProgram, Sandbox } from "../../runtime.js";
import { kubectlFailure, type PodLink } from "../kubectl.js";
import { signalling } from "../manifests/scripts.js";
import { CONTAINER, type Workload } from "../manifests/workload.js";
import type { PodWatch } from "../pod-watch.js";
import type { ClusterPlan } from "../supported.js";
import { fetchFiles } from "../workspace/transfer.js";
import { execProgram } from "./exec.js";
import { PodGateway } from "./gateway.js";
import { type JobPod, signalInSandbox, startProgram, wasOomKilled } from "./program.js";

export class JobSandbox implements Sandbox {
  readonly image: string;
  readonly gateway: PodGateway;
  readonly failed: Promise<HarnessError>;
  readonly #plan: ClusterPlan;
  readonly #pod: JobPod;
  readonly #remove: () => Promise<void>;
  readonly #notify: RunContext["notify"];
  readonly #ending = new AbortController();
  #started = false;
  #unstoppable: HarnessError | undefined;

  constructor(workload: Workload, link: PodLink, watch: PodWatch, remove: () => Promise<void>, context: RunContext) {
    this.#plan = workload.plan;
    this.#pod = { link, watch, signal: this.#ending.signal, fail: (fault) => this.#fail(fault) };
    this.#remove = remove;
    this.#notify = context.notify;
    this.image = workload.images.sandbox;
    this.gateway = new PodGateway(link, context.supervisor);
    this.failed = watch.failed;
    void this.gateway.failed.then((fault) => watch.fail(fault));

    // The keeper reads this connection. If this process dies, the keeper sees end of input and the pod shuts down.
    const lease = link.kubectl.start(link.attach(CONTAINER.keeper), this.#ending.signal);
    lease.child.stdout.resume();
    lease.child.stdin.write("\n");
    void lease.ended.then((result) => watch.fail(kubectlFailure("stay attached to the pod", result)));
  }

  start(_stage: "setup" | "main", io: ProgramIo): Promise<RunningProgram> {
    this.#started = true;
    return startProgram(this.#pod, this.#plan.main, io);
  }

  exec(program: Program, io: ProgramIo): Promise<RunningProgram> {
    return execProgram(this.#pod, this.#plan, program, io);
  }

  async ranOutOfMemory(): Promise<boolean> {
    return this.#plan.resources?.memoryBytes !== undefined && wasOomKilled(this.#pod);
  }

  dial(): Promise<Duplex> {
    return this.gateway.dialSandbox();
  }

  readonly close = once(() => this.#close());

  /** A run that is stopping no longer listens to `failed`, so `close` throws the fault as well. */
  #fail(fault: HarnessError): void {
    this.#unstoppable ??= fault;
    this.#pod.watch.fail(fault);
  }

  async #close(): Promise<void> {
    const { link, watch } = this.#pod;
    const hadFailed = watch.fault !== undefined;
    const copyWorkspaceBack = async (): Promise<void> => {
      if (!this.#started) return;
      await signalInSandbox(this.#pod, signalling("SIGKILL"));
      const isHeld = (): boolean => watch.isRunning(CONTAINER.keeper) && !watch.pod?.metadata.deletionTimestamp;
      await fetchFiles({ link, isHeld }, this.#plan, this.#notify);
    };
    const outcomes = await Promise.allSettled([this.gateway.stop(), copyWorkspaceBack()]);
    const removing = this.#remove();
    this.#ending.abort();
    await removing;
    const faults = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : []));
    // A run fails with its first fault. Later ones become notices.
    for (const fault of faults.slice(hadFailed ? 0 : 1)) this.#notify(messageOf(fault));
    if (this.#unstoppable) throw this.#unstoppable;
    if (!hadFailed && faults.length > 0) throw faults[0];
  }
}
