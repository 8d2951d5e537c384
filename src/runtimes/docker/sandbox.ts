import { type Duplex, PassThrough, Writable } from "node:stream";
import type Dockerode from "dockerode";
import type { GatewayControl } from "../../../gateway/protocol/roles.js";
import { HarnessError } from "../../errors.js";
import { deferred } from "../../host/deferred.js";
import { dial } from "../../host/loopback.js";
import { once } from "../../host/once.js";
import type { Plan, Program } from "../plan.js";
import type { ProgramIo, RunningProgram, Sandbox } from "../runtime.js";
import { execProgram } from "./container/exec-program.js";
import { runProgram, type Stage } from "./container/run-program.js";
import { commandLine, environment } from "./container/settings.js";
import type { Containers, Networking } from "./containers.js";
import type { RunningGateway } from "./gateway-container.js";
import type { SandboxImage } from "./images/sandbox-image.js";
import { type DockerRun, tearDown } from "./run.js";

export interface SandboxParts {
  containers: Containers;
  networking: Networking;
  gateway: RunningGateway | undefined;
  image: SandboxImage;
  /** The container of the set-up if the plan has one, and otherwise the main one. */
  first: Stage;
}

export class DockerSandbox implements Sandbox {
  readonly image: string;
  readonly gateway: GatewayControl | undefined;
  readonly #failure = deferred<HarnessError>();
  readonly failed = this.#failure.promise;
  readonly #fail = (cause: HarnessError): unknown => this.#closed ?? this.#failure.resolve(cause);
  #closed: Promise<void> | undefined;
  readonly #run: DockerRun;
  readonly #parts: SandboxParts;

  constructor(run: DockerRun, parts: SandboxParts) {
    this.#run = run;
    this.#parts = parts;
    this.image = parts.image.origin.reference;
    this.gateway = parts.gateway?.control;
    parts.gateway?.failed.then(this.#fail);
  }

  start(stage: "setup" | "main", io: ProgramIo): Promise<RunningProgram> {
    return this.#launch(async () => {
      if (!this.#run.plan[stage]) throw new HarnessError("invalid-input", `The plan has no ${stage} program.`);
      const { first, gateway } = this.#parts;
      const program = await runProgram(this.#run, stage === "setup" ? first : await this.mainStage(), io);
      // The engine ends the output well before it reports the exit.
      const confirmed = program.outputEnded.then(() => (this.#closed ? undefined : gateway?.confirm()));
      return { ...program, exited: Promise.all([program.exited, confirmed]).then(([exitCode]) => exitCode) };
    });
  }

  exec(program: Program, io: ProgramIo): Promise<RunningProgram> {
    const { engine, plan } = this.#run;
    const { origin } = this.#parts.image;
    return this.#launch(async () => {
      if (plan.main) throw new HarnessError("invalid-input", "Only a session's sandbox takes further commands.");
      const request = {
        program,
        command: commandLine(origin, program),
        env: environment(origin, this.#parts.networking.wiring, program),
        user: `${plan.user.uid}:${plan.user.gid}`,
      };
      return execProgram(engine, await this.idle(), request, io);
    });
  }

  async dial(port: number): Promise<Duplex> {
    if (this.gateway) return this.gateway.dialSandbox(port);
    const { network } = this.#parts.networking.wiring;
    if (!network) throw new HarnessError("unsupported", "On this network the engine publishes ports itself.");
    return dial(network.sandbox, port);
  }

  close(): Promise<void> {
    const { context, plan } = this.#run;
    this.#closed ??= tearDown(this.#run, context.waitForRemoval !== false || blocksUserResources(plan));
    return this.#closed;
  }

  /** After a set-up it is a new container with the same files, so no process and no variable carries over. */
  readonly mainStage = once(async (): Promise<Stage> => {
    const { containers, networking, first } = this.#parts;
    const saved = this.#run.plan.setup && (await containers.save(first.container, "setup"));
    const stage = saved ? await containers.create("main", networking, saved) : first;
    await containers.keep(stage.container);
    return stage;
  });

  /** Starts a session's container. */
  readonly idle = once(async (): Promise<Dockerode.Container> => {
    const stage = await this.mainStage();
    const ignore = new Writable({ write: (_bytes, _encoding, done) => done() });
    const { exited } = await runProgram(this.#run, stage, {
      stdin: new PassThrough(),
      stdout: ignore,
      stderr: ignore,
    });
    exited.then(idleEnded, (error) => this.#run.engine.explain(error, "keep the sandbox running")).then(this.#fail);
    return stage.container;
  });

  /** Starts a program, and turns the engine's failures, then or later, into errors for the user. */
  async #launch(start: () => Promise<RunningProgram>): Promise<RunningProgram> {
    const { engine } = this.#run;
    const program = await engine.attempt("start the program", start());
    const exited = program.exited.catch(async (error) => {
      const cause = await engine.explain(error, "follow the program");
      this.#fail(cause);
      throw cause;
    });
    // A caller that watches `failed` need not await `exited`, so this rejection may go unheard.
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

/** Whether leftovers would block the user: a lock their kept sandbox, a snapshot their image, the gateway their network. */
function blocksUserResources({ keepAs, setup, network }: Plan): boolean {
  return [keepAs, setup, network.kind === "gateway" ? network.outerNetwork : undefined].some(Boolean);
}

function idleEnded(exitCode: number): HarnessError {
  const fix = exitCode === 127 ? "A session needs an image with /bin/sh." : undefined;
  return new HarnessError("sandbox-failed", `The sandbox's container stopped with exit code ${exitCode}.`, { fix });
}
