import type { Duplex } from "node:stream";
import { HarnessError, messageOf } from "../../../errors.js";
import type { ProgramIo, RunContext, RunningProgram, Sandbox } from "../../runtime.js";
import { kubectlFailure } from "../kubectl.js";
import { CONTAINER, type Workload } from "../manifests/workload.js";
import type { PodLink } from "../pod-link.js";
import { stateOf } from "../pod-status.js";
import type { PodWatch } from "../pod-watch.js";
import { fetchFiles } from "../workspace/transfer.js";
import { PodGateway } from "./gateway.js";
import { type Site, signalProgram, startProgram } from "./program.js";

interface Job {
  workload: Workload;
  link: PodLink;
  watch: PodWatch;
  remove(): Promise<void>;
}

export class JobSandbox implements Sandbox {
  readonly image: string;
  readonly gateway: PodGateway;
  readonly failed: Promise<HarnessError>;
  readonly #job: Job;
  readonly #site: Site;
  readonly #notify: RunContext["notify"];
  readonly #ending = new AbortController();
  #started = false;
  #unstoppable: HarnessError | undefined;
  #closing: Promise<void> | undefined;

  constructor(job: Job, { supervisor, notify }: RunContext) {
    const { workload, link, watch } = job;
    this.#job = job;
    this.#site = { link, watch, signal: this.#ending.signal, fail: (fault) => this.#fail(fault) };
    this.#notify = notify;
    this.image = workload.images.sandbox;
    this.gateway = new PodGateway(link, supervisor);
    this.failed = watch.failed;
    void this.gateway.failed.then((fault) => watch.fail(fault));

    // However this process ends, the keeper's input ends with it, and then the pod does.
    const lease = link.kubectl.start(link.attach(CONTAINER.keeper), this.#ending.signal);
    lease.child.stdout.resume();
    lease.child.stdin.write("\n");
    void lease.ended.then((result) => watch.fail(kubectlFailure("stay attached to the pod", result)));
  }

  start(_stage: "setup" | "main", io: ProgramIo): Promise<RunningProgram> {
    this.#started = true;
    return startProgram(this.#site, this.#job.workload.plan.main, io);
  }

  exec(): Promise<RunningProgram> {
    return Promise.reject(new HarnessError("unsupported", "Kubernetes does not support sessions."));
  }

  dial(): Promise<Duplex> {
    return this.gateway.dialSandbox();
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  /** A run that is being stopped takes no notice of faults but those of `close`. */
  #fail(fault: HarnessError): void {
    this.#unstoppable ??= fault;
    this.#job.watch.fail(fault);
  }

  async #close(): Promise<void> {
    const { workload, link, watch, remove } = this.#job;
    const hadFailed = watch.fault !== undefined;
    const bringFilesHome = async (): Promise<void> => {
      if (!this.#started) return;
      await signalProgram(this.#site, "SIGKILL");
      await fetchFiles({ link, isHeld: () => holdsFiles(watch) }, workload.plan, this.#notify);
    };
    const outcomes = await Promise.allSettled([this.gateway.stop(), bringFilesHome()]);
    const removing = remove();
    this.#ending.abort();
    await removing;
    const faults = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : []));
    // The first fault of a run is the one that it fails with.
    for (const fault of faults.slice(hadFailed ? 0 : 1)) this.#notify(messageOf(fault));
    if (this.#unstoppable) throw this.#unstoppable;
    if (!hadFailed && faults.length > 0) throw faults[0];
  }
}

function holdsFiles({ pod }: PodWatch): boolean {
  return !!pod && !pod.metadata.deletionTimestamp && stateOf(pod, CONTAINER.keeper).running !== undefined;
}
