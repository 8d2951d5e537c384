import { type Duplex, PassThrough, Writable } from "node:stream";
import type Dockerode from "dockerode";
import type { GatewayControl } from "../../../gateway/protocol/roles.js";
import { HarnessError } from "../../errors.js";
import { dial } from "../../host/loopback.js";
import { once } from "../../host/once.js";
import type { Plan, Program } from "../plan.js";
import type { ProgramIo, RunningProgram, Sandbox } from "../runtime.js";
import { execProgram } from "./container/exec-program.js";
import { runProgram, type Stage } from "./container/run-program.js";
import { commandLine, environment } from "./container/sandbox-container.js";
import type { Containers, Surroundings } from "./containers.js";
import type { RunningGateway } from "./gateway-container.js";
import type { SandboxImage } from "./images/sandbox-image.js";
import { dismantle, type Site } from "./site.js";

export interface SandboxParts {
  containers: Containers;
  surroundings: Surroundings;
  gateway: RunningGateway | undefined;
  image: SandboxImage;
  /** The container of the set-up if the plan has one, and otherwise the main one. */
  first: Stage;
}

export class DockerSandbox implements Sandbox {
  readonly image: string;
  readonly gateway: GatewayControl | undefined;
  readonly failed: Promise<HarnessError>;
  #fail: (cause: HarnessError) => void = () => {};
  #closed: Promise<void> | undefined;
  readonly #site: Site;
  readonly #parts: SandboxParts;

  constructor(site: Site, parts: SandboxParts) {
    this.#site = site;
    this.#parts = parts;
    this.image = parts.image.origin.reference;
    this.gateway = parts.gateway?.control;
    this.failed = new Promise((resolve) => {
      this.#fail = (cause) => this.#closed ?? resolve(cause);
    });
    parts.gateway?.failed.then(this.#fail);
  }

  start(stage: "setup" | "main", io: ProgramIo): Promise<RunningProgram> {
    return this.#launch(async () => {
      if (!this.#site.plan[stage]) throw new HarnessError("invalid-input", `The plan has no ${stage} program.`);
      const { first, gateway } = this.#parts;
      const program = await runProgram(this.#site, stage === "setup" ? first : await this.mainStage(), io);
      // The engine ends the output well before it reports the exit.
      const confirmed = program.outputEnded.then(() => (this.#closed ? undefined : gateway?.confirm()));
      return { ...program, exited: Promise.all([program.exited, confirmed]).then(([exitCode]) => exitCode) };
    });
  }

  exec(program: Program, io: ProgramIo): Promise<RunningProgram> {
    const { engine, plan } = this.#site;
    const { origin } = this.#parts.image;
    return this.#launch(async () => {
      if (plan.main) throw new HarnessError("invalid-input", "Only a session's sandbox takes further commands.");
      const request = {
        program,
        command: commandLine(origin, program),
        env: environment(origin, this.#parts.surroundings.wiring, program),
        user: `${plan.user.uid}:${plan.user.gid}`,
      };
      return execProgram(engine, await this.idle(), request, io);
    });
  }

  async dial(port: number): Promise<Duplex> {
    if (this.gateway) return this.gateway.dialSandbox(port);
    const { network } = this.#parts.surroundings.wiring;
    if (!network) throw new HarnessError("unsupported", "On this network the engine publishes ports itself.");
    return dial(network.sandbox, port);
  }

  close(): Promise<void> {
    const { context, plan } = this.#site;
    this.#closed ??= dismantle(this.#site, context.waitForRemoval !== false || holdsUserUp(plan));
    return this.#closed;
  }

  /** After a set-up it is a new container with the same files, so no process and no variable carries over. */
  readonly mainStage = once(async (): Promise<Stage> => {
    const { containers, surroundings, first } = this.#parts;
    const saved = this.#site.plan.setup && (await containers.save(first.container, "setup"));
    const stage = saved ? await containers.create("main", surroundings, saved) : first;
    await containers.keep(stage.container);
    return stage;
  });

  /** Starts a session's container. */
  readonly idle = once(async (): Promise<Dockerode.Container> => {
    const stage = await this.mainStage();
    const ignore = new Writable({ write: (_bytes, _encoding, done) => done() });
    const { exited } = await runProgram(this.#site, stage, {
      stdin: new PassThrough(),
      stdout: ignore,
      stderr: ignore,
    });
    exited.then(idleEnded, (error) => this.#site.engine.explain(error, "keep the sandbox running")).then(this.#fail);
    return stage.container;
  });

  /** Words the engine's failures for the user, both at the start and later. */
  async #launch(start: () => Promise<RunningProgram>): Promise<RunningProgram> {
    const { engine } = this.#site;
    const program = await engine.attempt("start the program", start());
    const exited = program.exited.catch(async (error) => {
      const cause = await engine.explain(error, "follow the program");
      this.#fail(cause);
      throw cause;
    });
    // A caller that has learnt of the loss from `failed` need not wait for this too.
    exited.catch(() => {});
    return {
      exited,
      signal: (name) =>
        program.signal(name).catch(async (error) => {
          const cause = await engine.explain(error, "signal the program");
          if (cause.code !== "unavailable") throw cause;
        }),
    };
  }
}

/** Until they are removed, a lock holds the user's kept sandbox, a snapshot the image, and the gateway the network. */
function holdsUserUp({ keepAs, setup, network }: Plan): boolean {
  return [keepAs, setup, network.kind === "gateway" ? network.outerNetwork : undefined].some(Boolean);
}

function idleEnded(exitCode: number): HarnessError {
  const fix = exitCode === 127 ? "A session needs an image with /bin/sh." : undefined;
  return new HarnessError("sandbox-failed", `The sandbox's container stopped with exit code ${exitCode}.`, { fix });
}
