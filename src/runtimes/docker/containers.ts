/** The succession of containers that one sandbox lives in: a kept one, the set-up's, and the main one. */
import type Dockerode from "dockerode";
import type { GatewayControl } from "../../../gateway/protocol/roles.js";
import { once } from "../../host/once.js";
import { obtainImage } from "../../images/obtain.js";
import type { Plan, Program } from "../plan.js";
import { hasShell, withHeadStart } from "./container/head-start.js";
import { type Stage, startContainer } from "./container/run-program.js";
import { furnish, sandboxSettings } from "./container/sandbox-container.js";
import { EngineStore } from "./images/engine-store.js";
import { describeImage, type SandboxImage, snapshot } from "./images/sandbox-image.js";
import { keptContainers, requireFreeName } from "./kept.js";
import { lockKept } from "./kept-lock.js";
import { LABEL, nameInRun, runLabels } from "./labels.js";
import type { Wiring } from "./network/wiring.js";
import { removeContainer, removeSnapshots, removeVolume, stopContainer } from "./remove.js";
import type { Settings, Site } from "./site.js";

/** A session's container waits on a stdin that only this process holds, so it ends when this process does. */
const IDLE: Program = {
  argv: ["/bin/sh", "-c", "read -r _"],
  replacesEntrypoint: true,
  env: {},
  cwd: "/",
  terminal: false,
  stdin: true,
};

/** It idles as another user, so that no command of the session can kill it. */
const IDLE_USER = "65534:65534";

/** What a new container is put into. */
export interface Surroundings {
  wiring: Wiring;
  gateway: Promise<GatewayControl | undefined>;
}

export type Part = "setup" | "main";

export function firstPart(plan: Plan): Part {
  return plan.setup ? "setup" : "main";
}

export class Containers {
  /** The containers of the kept sandbox that this run took up. */
  #predecessors: Dockerode.Container[] = [];
  /** The container that now stands for the kept sandbox. Until there is one, a failure leaves all as it was. */
  #kept: Dockerode.Container | undefined;
  /** They lie one on another, so one call removes them all, in order. */
  readonly #dropSnapshots = once(async () => {
    const { engine, plan } = this.#site;
    if (!this.#kept) await removeSnapshots(engine, (labels) => labels[LABEL.run] === plan.runId);
  });
  readonly #site: Site;

  constructor(site: Site) {
    this.#site = site;
  }

  /** The files of the kept sandbox if there is one, and otherwise the plan's image. */
  async firstImage(): Promise<SandboxImage> {
    const { engine, plan, context, belongings } = this.#site;
    const { keepAs } = plan;
    if (keepAs !== undefined) {
      await belongings.make("last", () => lockKept(engine, keepAs, plan.runId), removeVolume);
      this.#predecessors = (await keptContainers(engine, keepAs)).map(({ Id }) => engine.docker.getContainer(Id));
      if (this.#predecessors[0]) return this.save(this.#predecessors[0], "kept");
      await requireFreeName(engine, keepAs);
    }
    return describeImage(engine, await obtainImage(plan.software, new EngineStore(engine, context), context));
  }

  /** Stops a container, and saves its files for the next one to start from. */
  save(container: Dockerode.Container, stage: string): Promise<SandboxImage> {
    const { engine, plan, belongings } = this.#site;
    return belongings.make(
      "networks",
      async () => {
        await stopContainer(container);
        return snapshot(engine, container, `${plan.runId}-${stage}`, runLabels(plan.runId, plan.keepAs));
      },
      this.#dropSnapshots,
    );
  }

  async create(part: Part, { wiring, gateway }: Surroundings, image: SandboxImage): Promise<Stage> {
    const { plan } = this.#site;
    const program = plan[part] ?? IDLE;
    const settings = sandboxSettings(this.#site, wiring, image, program);
    settings.Labels = { ...settings.Labels, [LABEL.kept]: (part === "main" && plan.keepAs) || "" };
    if (program === IDLE) settings.User = IDLE_USER;

    const gatewayIsStarting = plan.network.kind === "gateway" && part === firstPart(plan);
    const early = gatewayIsStarting && program !== IDLE ? await this.#createForHeadStart(part, settings) : undefined;
    const container = early ?? (await this.#create(part, settings));
    await wiring.spares?.admit(container, "sandbox");
    await furnish(this.#site, image, container, gateway);
    return { container, program, waiting: early && (await startContainer(this.#site, early, true)) };
  }

  /** Makes the main container the kept one, if the plan keeps it. */
  async keep(container: Dockerode.Container): Promise<void> {
    const { plan, belongings } = this.#site;
    if (plan.keepAs === undefined) return;
    await belongings.step(async () => {
      this.#kept = container;
      await Promise.all(this.#predecessors.map(removeContainer));
      await container.rename({ name: plan.keepAs });
    });
  }

  async #createForHeadStart(part: Part, plain: Settings): Promise<Dockerode.Container | undefined> {
    const settings = withHeadStart(plain);
    const container = settings && (await this.#create(part, settings));
    if (!container || (await hasShell(container))) return container;
    await removeContainer(container);
    return undefined;
  }

  #create(part: Part, settings: Settings): Promise<Dockerode.Container> {
    const { engine, plan, belongings } = this.#site;
    return belongings.make(
      "processes",
      () => engine.createContainer(nameInRun(plan.runId, part === "setup" ? part : undefined), settings),
      (created) => (created === this.#kept ? stopContainer(created) : removeContainer(created)),
    );
  }
}
