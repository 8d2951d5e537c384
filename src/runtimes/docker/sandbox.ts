import { type Duplex, PassThrough, Writable } from "node:stream";
import type { GatewayControl } from "../../../gateway/protocol/roles.js";
import { EXIT_KILLED, HarnessError } from "../../errors.js";
import { deferred, once } from "../../host/async.js";
import { dial } from "../../host/loopback.js";
import type { Plan, Program } from "../plan.js";
import type { ProgramIo, RunningProgram, Sandbox } from "../runtime.js";
import { Execs } from "./container/exec-program.js";
import { ENDING_SIGNALS } from "./container/job.js";
import { runProgram, type Stage } from "./container/run-program.js";
import { commandLine, environment } from "./container/settings.js";
import type { Containers, Networking } from "./containers.js";
import { tolerating } from "./engine/engine.js";
import type { RunningGateway } from "./gateway-container.js";
import type { SandboxImage } from "./images/sandbox-image.js";
import { type DockerRun, tearDown } from "./run.js";

/** How long a closing sandbox still waits for a reader to take the last output. */
const LAST_OUTPUT_MS = 1000;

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
  /** The containers that have started, in order. Only the last may still run. */
  readonly #started: Stage[] = [];
  /** Present once the main container has started. */
  #execs: Execs | undefined;
  #frozen: Promise<() => Promise<void>> | undefined;
  #sawKilledProgram = false;
  readonly #run: DockerRun;
  readonly #parts: SandboxParts;

  constructor(run: DockerRun, parts: SandboxParts) {
    this.#run = run;
    this.#parts = parts;
    this.image = parts.image.origin.reference;
    this.gateway = parts.gateway?.control;
    parts.gateway?.failed.then(this.#fail);
    parts.networking.wiring.relay?.failed.then(this.#fail);
  }

  start(stage: "setup" | "main", io: ProgramIo): Promise<RunningProgram> {
    return this.#launch(async () => {
      if (!this.#run.plan[stage]) throw new HarnessError("invalid-input", `The plan has no ${stage} program.`);
      const { first, gateway } = this.#parts;
      const program = await this.#runStage(stage === "setup" ? first : await this.mainStage(), io);
      // The engine ends the output well before it reports the exit, so the gateway is checked in between.
      const confirmed = program.outputEnded.then(() => (this.#closed ? undefined : gateway?.confirm()));
      return { ...program, exited: Promise.all([program.exited, confirmed]).then(([exitCode]) => exitCode) };
    });
  }

  exec(program: Program, io: ProgramIo): Promise<RunningProgram> {
    const { image, networking } = this.#parts;
    return this.#launch(async () => {
      if (!this.#run.plan.main) await this.idle();
      if (!this.#execs) throw new HarnessError("invalid-input", "The run's main program has not started.");
      const env = environment(image.origin, networking.wiring, program);
      return this.#execs.start({ program, command: commandLine(image.origin, program), env }, io);
    }, this.#run.plan.main === undefined);
  }

  async ranOutOfMemory(): Promise<boolean> {
    const checks = this.#started.map((stage) => stage.ranOutOfMemory?.(this.#sawKilledProgram));
    return (await Promise.all(checks)).includes(true);
  }

  freeze(): Promise<() => Promise<void>> {
    const { engine } = this.#run;
    const container = this.#started.at(-1)?.container;
    const pause = async (): Promise<() => Promise<void>> => {
      // A container that has stopped has nothing to freeze.
      const isPaused =
        container &&
        (await tolerating(
          [404, 409],
          container.pause().then(() => true),
        ));
      return once(async () => {
        this.#frozen = undefined;
        if (isPaused) await engine.attempt("thaw the sandbox", tolerating([404, 409], container.unpause()));
      });
    };
    this.#frozen ??= engine.attempt("freeze the sandbox", pause()).catch((error) => {
      this.#frozen = undefined;
      throw error;
    });
    return this.#frozen;
  }

  async dial(sandboxPort: number): Promise<Duplex> {
    const { network, relay } = this.#parts.networking.wiring;
    const port = relay?.entrances.get(sandboxPort) ?? sandboxPort;
    if (this.gateway) return this.gateway.dialSandbox(port);
    if (!network) throw new HarnessError("unsupported", "On this network the engine publishes ports itself.");
    return dial(network.sandbox, port);
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    const { context, plan, dropOutput } = this.#run;
    const timer = setTimeout(() => dropOutput.abort(), LAST_OUTPUT_MS);
    if (this.#frozen) await this.#thaw();
    await tearDown(this.#run, context.waitForRemoval !== false || blocksUserResources(plan));
    timer.unref();
  }

  async #thaw(): Promise<void> {
    await this.#frozen?.then((thaw) => thaw()).catch(() => {});
  }

  async #runStage(stage: Stage, io: ProgramIo): ReturnType<typeof runProgram> {
    const program = await runProgram(this.#run, stage, io);
    this.#started.push(stage);
    if (stage.program !== this.#run.plan.setup) this.#execs = new Execs(this.#run, stage);
    if (this.#run.context.expectsExec) this.#execs?.prepareSpare();
    return program;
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
  readonly idle = once(async (): Promise<void> => {
    const stage = await this.mainStage();
    const ignore = new Writable({ write: (_bytes, _encoding, done) => done() });
    const { exited } = await this.#runStage(stage, {
      stdin: new PassThrough(),
      stdout: ignore,
      stderr: ignore,
    });
    exited.then(idleEnded, (error) => this.#run.engine.explain(error, "keep the sandbox running")).then(this.#fail);
  });

  /**
   * Starts a program, and turns the engine's failures, then or later, into errors for the user. Losing track of it
   * fails the whole sandbox if it `isEssential`, which a command beside the main program is not.
   */
  async #launch(start: () => Promise<RunningProgram>, isEssential = true): Promise<RunningProgram> {
    const { engine } = this.#run;
    const program = await engine.attempt("start the program", start());
    const exited = program.exited.catch(async (error) => {
      const cause = await engine.explain(error, "follow the program");
      if (isEssential) this.#fail(cause);
      throw cause;
    });
    // A caller that watches `failed` need not await `exited`, so this rejection may go unheard.
    exited.then(
      (code) => (this.#sawKilledProgram ||= code === EXIT_KILLED),
      () => {},
    );
    return {
      exited,
      signal: async (name) => {
        if (this.#frozen && [...ENDING_SIGNALS, "SIGKILL"].includes(name)) await this.#thaw();
        await program.signal(name).catch(async (error) => {
          const cause = await engine.explain(error, "signal the program");
          if (cause.code !== "unavailable") throw cause;
        });
      },
    };
  }
}

/**
 * Whether a late removal would get in the user's way: a lock blocks their kept sandbox, a snapshot the removal of their
 * image, and the gateway the removal of their network.
 */
function blocksUserResources({ keepAs, setup, network }: Plan): boolean {
  return [keepAs, setup, network.kind === "gateway" ? network.outerNetwork : undefined].some(Boolean);
}

function idleEnded(exitCode: number): HarnessError {
  const fix = exitCode === 127 ? "A session needs an image with /bin/sh." : undefined;
  return new HarnessError("sandbox-failed", `The sandbox's container stopped with exit code ${exitCode}.`, { fix });
}
