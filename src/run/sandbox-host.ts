import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { EXIT_FAILURE, HarnessError, messageOf } from "../errors.js";
import { createFolder } from "../host/create-folder.js";
import { join } from "../host/loopback.js";
import { realPath } from "../host/paths.js";
import type { Plan, Program, PublishedPort } from "../runtimes/plan.js";
import type { ProgramIo, RunContext, Sandbox } from "../runtimes/runtime.js";
import { type Outcome, RunHost } from "./host.js";
import type { SettledOptions } from "./options.js";
import type { ReadyRun } from "./preflight.js";
import type { Stopper } from "./stopper.js";

const LINGER_MS = 2000;

/** A `ReadyRun` whose plan may have no main program, as a session's has none. */
type SandboxRun = Omit<ReadyRun, "plan"> & { plan: Plan; name?: string };

/** The host of a run that has a sandbox, and so programs. */
export class SandboxHost extends RunHost {
  readonly #run: SandboxRun;
  #sandbox: Sandbox | undefined;

  constructor(run: SandboxRun, options: SettledOptions, stopper?: Stopper) {
    const { name, facts, plan } = run;
    const { network, runtime } = plan;
    const info = { id: plan.runId, name, runtime, workspace: facts.workspace.mount.source, logFile: facts.logFile };
    const gateway = network.kind === "gateway" ? network.gateway : undefined;
    const listFile = facts.egress.list.listFiles[0];
    super({ info, network: network.kind, gateway, listFile, listContext: facts }, options, stopper);
    this.#run = run;
  }

  /** Builds the sandbox and publishes its ports. It starts no program. */
  async openSandbox(): Promise<void> {
    const { plan, facts, runtime } = this.#run;
    // A folder that is not there cannot be made read-only, and the sandbox could then create it.
    const isMounted = (folder: string): boolean =>
      plan.mounts.some((mount) => mount.kind === "bind" && mount.source === realPath(folder));
    for (const folder of facts.git.hookFolders.filter(isMounted)) createFolder(folder);
    const sandbox = await this.open((supervisor) => runtime.open(plan, { ...this.context, supervisor }));
    this.#sandbox = sandbox;
    const { network } = plan;
    for (const port of network.kind === "gateway" || network.kind === "machine-only" ? network.ports : []) {
      this.onClose(await publishPort(port, (inner) => sandbox.dial(inner)));
    }
  }

  /** What a runtime is told of the caller. */
  get context(): Omit<RunContext, "supervisor"> {
    const { env, onNotice: notify, stderr: progress, waitForRemoval } = this.options;
    return { env, notify, progress, waitForRemoval, signal: this.stopper.abortSignal };
  }

  /**
   * Runs a program to its end: set-up, the main one, or a further one with a `stopper` of its own.
   * Rejects as soon as `lost` gives a cause.
   */
  spawn(
    program: "setup" | "main" | Program,
    io: ProgramIo,
    stopper = this.stopper,
    lost = this.failed,
  ): Promise<number> {
    const sandbox = this.#sandbox as Sandbox;
    return stopper.attend(
      () => (typeof program === "string" ? sandbox.start(program, io) : sandbox.exec(program, io)),
      lost,
    );
  }

  /** Runs the plan's set-up, if it has one. Its output goes to stderr, because stdout belongs to the main program. */
  async setUp(): Promise<void> {
    const { stopper, rules, options } = this;
    if (!this.#run.plan.setup) return;
    await rules.beginSetup(this.#run.facts.setupList.rules);
    const exitCode = await this.spawn("setup", { stdout: options.stderr, stderr: options.stderr });
    await rules.endSetup();
    if (stopper.signalled) stopper.end({ status: "cancelled", exitCode: exitCode || EXIT_FAILURE });
    if (exitCode === 0 && !stopper.stop) return;
    throw new HarnessError("setup-failed", `The set-up command failed with exit code ${exitCode}.`, {
      fix: "If it was refused a host, add that host to --setup-egress.",
    });
  }

  override close(outcome: Outcome): Promise<void> {
    return super.close(outcome).finally(() => {
      for (const file of this.#run.facts.git.absentRedirects.filter((path) => existsSync(path))) {
        this.options.onNotice(
          `Warning: ${file} appeared during the run. It points git at other hooks. Remove it before you use git here.`,
        );
      }
    });
  }
}

/**
 * An engine publishes no port of a sealed network, so the run listens itself. Connections only ever go inward.
 * Resolves to the function that stops listening.
 */
async function publishPort(port: PublishedPort, dial: (port: number) => Promise<Duplex>): Promise<() => void> {
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    clients.add(client);
    client.on("close", () => clients.delete(client)).on("error", () => {});
    dial(port.sandboxPort).then(
      (inner) => (client.destroyed ? inner.destroy() : join(client, inner)),
      () => client.destroy(),
    );
  });
  try {
    await once(server.listen({ host: port.hostAddress, port: port.hostPort }), "listening");
  } catch (error) {
    throw new HarnessError("unavailable", `Cannot publish port ${port.hostPort}: ${messageOf(error)}.`, {
      fix: "Choose another port of this machine with --port.",
      cause: error,
    });
  }
  return () => {
    server.close();
    // A client that has stopped reading must not keep this process alive.
    for (const client of clients) client.setTimeout(LINGER_MS, () => client.destroy()).destroySoon();
  };
}
