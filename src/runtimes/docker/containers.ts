/** Creates a sandbox's containers, each from the files of the one before: a kept one, the set-up's, the main one. */
import type Dockerode from "dockerode";
import type { GatewayControl } from "../../../gateway/protocol/roles.js";
import { once } from "../../host/async.js";
import { sandboxImage } from "../../images/obtain.js";
import { mountCheck, type ShellStep } from "../mount-check.js";
import type { Program } from "../plan.js";
import { HelperShell } from "./container/helper-shell.js";
import { confirmIsolation } from "./container/isolation.js";
import { confirmLimits, watchMemory } from "./container/limits.js";
import { checkMountsApart } from "./container/mount-check.js";
import { type Stage, startContainer } from "./container/run-program.js";
import { putSeedFiles } from "./container/seed-files.js";
import { sandboxSettings } from "./container/settings.js";
import { afterSteps, hasShell, shellCanRun, umaskStep, WAIT_FOR_LINE } from "./container/shell.js";
import { EngineStore } from "./images/engine-store.js";
import { describeImage, type SandboxImage, snapshot } from "./images/sandbox-image.js";
import { keptContainers, lockKept, requireFreeName } from "./kept.js";
import { LABEL, nameInRun, runLabels } from "./labels.js";
import type { Wiring } from "./network/wiring.js";
import { removeContainer, removeSnapshots, removeVolume, stopContainer } from "./remove.js";
import type { DockerRun, Settings } from "./run.js";

/** A session's container waits on a stdin that only this process holds, so it ends when this process does. */
const IDLE: Program = {
  argv: ["/bin/sh", "-c", "read -r _"],
  replacesEntrypoint: true,
  env: {},
  cwd: "/",
  terminal: false,
  stdin: true,
};

/** Not the sandbox's user, so that no command of the session can kill the idle shell. */
const IDLE_USER = "65534:65534";

const WITHOUT_UMASK =
  "The program has umask 022, not yours: that takes /bin/sh in the image, and variables that a shell passes on unchanged.";

/** The networks and the gateway that a new container uses. */
export interface Networking {
  wiring: Wiring;
  gateway: Promise<GatewayControl | undefined>;
}

type Part = "setup" | "main";

export class Containers {
  /** The containers of the kept sandbox that this run resumes. */
  #predecessors: Dockerode.Container[] = [];
  /** The container that replaces them. Until there is one, a failure leaves the kept sandbox unchanged. */
  #kept: Dockerode.Container | undefined;
  /** Each snapshot is built on the one before, so a single call removes them all, newest first. */
  readonly #dropSnapshots = once(async () => {
    const { engine, plan } = this.#run;
    if (!this.#kept) await removeSnapshots(engine, (labels) => labels[LABEL.run] === plan.runId);
  });
  readonly #run: DockerRun;
  readonly #limits: Dockerode.HostConfig;
  /** Only on an engine that is not trusted to keep every mount. */
  readonly #mountCheck: ShellStep | undefined;

  constructor(run: DockerRun, limits: Dockerode.HostConfig) {
    this.#run = run;
    this.#limits = limits;
    this.#mountCheck = run.engine.traits.untested === undefined ? undefined : mountCheck(run.plan.mounts);
  }

  /** The files of the kept sandbox if there is one, and otherwise the plan's image. */
  async firstImage(): Promise<SandboxImage> {
    const { engine, plan, context, cleanup } = this.#run;
    const { keepAs } = plan;
    if (keepAs !== undefined) {
      await cleanup.make("last", () => lockKept(engine, keepAs, plan.runId), removeVolume);
      this.#predecessors = (await keptContainers(engine, keepAs)).map(({ Id }) => engine.docker.getContainer(Id));
      if (this.#predecessors[0]) return this.save(this.#predecessors[0], "kept");
      await requireFreeName(engine, keepAs);
    }
    return describeImage(engine, await sandboxImage(plan, new EngineStore(engine, context), context));
  }

  /** Stops a container, and saves its files for the next one to start from. */
  save(container: Dockerode.Container, stage: string): Promise<SandboxImage> {
    const { engine, plan, cleanup } = this.#run;
    return cleanup.make(
      "networks",
      async () => {
        await stopContainer(container);
        return snapshot(engine, container, `${plan.runId}-${stage}`, runLabels(plan.runId, plan.keepAs));
      },
      this.#dropSnapshots,
    );
  }

  async create(part: Part, { wiring, gateway }: Networking, image: SandboxImage): Promise<Stage> {
    const { plan, umask, context } = this.#run;
    const program = plan[part] ?? IDLE;
    const settings = sandboxSettings(this.#run, wiring, image, program);
    settings.Labels = { ...settings.Labels, [LABEL.kept]: (part === "main" && plan.keepAs) || "" };
    settings.HostConfig = { ...settings.HostConfig, ...this.#limits };
    if (program === IDLE) settings.User = IDLE_USER;

    const gatewayIsStarting = plan.network.kind === "gateway" && (part === "setup" || !plan.setup);
    const waits = gatewayIsStarting && !program.terminal;
    const wrapped = program === IDLE ? undefined : await this.#createWrapped(part, settings, waits);
    const container = wrapped ?? (await this.#create(part, settings));
    if (!wrapped && umask && program === plan.main) context.notify(WITHOUT_UMASK);
    if (!wrapped || !this.#checksInside) await this.#checkApart(container, settings, image);
    if (!wiring.relay) await wiring.spares?.admit(container, "sandbox");
    await putSeedFiles(this.#run, image, container, gateway);
    return {
      container,
      program,
      env: settings.Env ?? [],
      shell: new HelperShell(container, `${plan.user.uid}:${plan.user.gid}`, this.#run.allowsExec),
      ranOutOfMemory: plan.resources?.memoryBytes === undefined ? undefined : await watchMemory(this.#run, container),
      waiting: wrapped && waits ? await startContainer(this.#run, container, true) : undefined,
    };
  }

  /** Makes the main container the kept one, if the plan keeps it. */
  async keep(container: Dockerode.Container): Promise<void> {
    const { plan, cleanup } = this.#run;
    if (plan.keepAs === undefined) return;
    await cleanup.step(async () => {
      this.#kept = container;
      await Promise.all(this.#predecessors.map(removeContainer));
      await container.rename({ name: plan.keepAs });
    });
  }

  /** The check of the mounts needs to know which mount serves a descriptor, and gVisor's /proc does not say. */
  get #checksInside(): boolean {
    return !this.#run.isolation?.isGvisor;
  }

  async #checkApart(container: Dockerode.Container, settings: Settings, image: SandboxImage): Promise<void> {
    if (!this.#mountCheck) return;
    const withShell = (await hasShell(container)) ? image.id : await this.#run.gatewayImage();
    await checkMountsApart(this.#run, this.#mountCheck, settings, withShell);
  }

  /** A container whose program starts in a shell. Undefined if the run needs none, or the image or the program allows none. */
  async #createWrapped(part: Part, settings: Settings, waits: boolean): Promise<Dockerode.Container | undefined> {
    const { umask } = this.#run;
    const { Env = [], Entrypoint = [], Cmd = [] } = settings;
    const command = [Entrypoint, Cmd].flat();
    const steps = [
      waits ? WAIT_FOR_LINE : [],
      (this.#checksInside && this.#mountCheck) || [],
      umask ? umaskStep(umask) : [],
    ].flat();
    if (steps.length === 0 || !shellCanRun(command, Env)) return undefined;
    const [shell = "", ...args] = afterSteps(steps, command);
    const stdin = waits && { OpenStdin: true, StdinOnce: true };
    const container = await this.#create(part, { ...settings, ...stdin, Entrypoint: [shell], Cmd: args });
    if (await hasShell(container)) return container;
    await removeContainer(container);
    return undefined;
  }

  async #create(part: Part, settings: Settings): Promise<Dockerode.Container> {
    const { engine, plan, cleanup, isolation } = this.#run;
    const container = await cleanup.make(
      "processes",
      () => engine.createContainer(nameInRun(plan.runId, part === "setup" ? part : undefined), settings),
      (created) => (created === this.#kept ? stopContainer(created) : removeContainer(created)),
    );
    if (isolation) await confirmIsolation(isolation, container);
    await confirmLimits(this.#run, container, container.warnings);
    return container;
  }
}
