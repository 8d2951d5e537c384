/** Builds one sandbox. The starter boots while the gateway's code loads and the filter is compiled. */

import type { Duplex } from "node:stream";
import type { GatewayConfig } from "../../../gateway/protocol/config.js";
import type { GatewayControl } from "../../../gateway/protocol/roles.js";
import { HarnessError } from "../../errors.js";

import { foldersOf } from "../../host/environment.js";
import { realPath } from "../../host/paths.js";
import { caBundle, gatewayVariables, needsCaBundle } from "../gateway-access.js";
import { type Plan, type Program, SANDBOX_HOME, SANDBOX_USER, type SandboxFile } from "../plan.js";
import type { ProgramIo, RunContext, RunningProgram, Sandbox } from "../runtime.js";
import { terminalSize } from "../terminal.js";
import { layOutFileSystem } from "./file-system.js";
import { innerCommand, loginShell } from "./inner.js";
import type { Machine } from "./machine.js";
import { outerCommand } from "./outer.js";
import { startProgram } from "./program.js";
import type { StartRequest } from "./protocol.js";
import { compileFilter } from "./seccomp.js";
import { PLACEMENT, settingsFiles, systemRoots, writeSeedFiles } from "./seed-files.js";
import { StarterProcess } from "./starter-process.js";
import { findSoftware } from "./tools.js";

export async function openSandbox(machine: Machine, plan: Plan, context: RunContext): Promise<Sandbox> {
  if (plan.network.kind !== "gateway") throw new Error("The plan gives a bubblewrap sandbox no gateway.");
  const config = plan.network.gateway;
  const software = await findSoftware(plan, context);
  context.signal.throwIfAborted();
  const fileSystem = layOutFileSystem(plan, software.shown, realPath(foldersOf(context.env).state));
  const starter = new StarterProcess(outerCommand(machine, fileSystem, plan.user.uid === 0), fileSystem.emptyInputs);
  const abort = (): void => void starter.kill();
  context.signal.addEventListener("abort", abort);
  let opening: Promise<GatewayControl> | undefined;
  try {
    const filter = compileFilter(machine.architecture);
    const owner = machine.isRoot ? plan.user : undefined;
    const seed = (files: SandboxFile[], folders: string[]) =>
      writeSeedFiles(starter, plan.mounts, { files, folders, owner });
    const seeding = seed([...settingsFiles(plan.user, loginShell()), ...plan.files], fileSystem.userFolders);
    opening = openGateway(starter, config, context);
    // If the starter dies, both fail. Seeding fails first, and with bubblewrap's own error.
    const [, gateway] = await Promise.all([seeding, opening]);
    if (needsCaBundle(config)) await seed([caBundle(config, gateway.caCertificate, systemRoots())], []);
    context.signal.throwIfAborted();
    const defaults = { PATH: software.path.join(":"), HOME: SANDBOX_HOME, USER: SANDBOX_USER, LANG: "C.UTF-8" };
    const environment = (own: object) => ({ ...defaults, ...own, ...gatewayVariables(PLACEMENT.address, config) });
    return new BubblewrapSandbox({
      plan,
      starter,
      gateway,
      environment,
      shared: { bwrap: machine.bwrap, filter, owner },
    });
  } catch (error) {
    await starter.kill();
    await opening?.then(
      (gateway) => gateway.stop(),
      () => {},
    );
    context.signal.throwIfAborted();
    throw error;
  } finally {
    context.signal.removeEventListener("abort", abort);
  }
}

/** The gateway runs in this process and dials from the machine's network, but listens on the sandbox's. */
async function openGateway(
  starter: StarterProcess,
  config: GatewayConfig,
  context: RunContext,
): Promise<GatewayControl> {
  const { startGateway } = await import("../../../gateway/index.js");
  return startGateway({
    config,
    placement: PLACEMENT,
    supervisor: context.supervisor,
    onMachine: true,
    searchDomains: [],
    sockets: {
      listenTcp: (address, port) => starter.call("listenTcp", { address, port }),
      bindUdp: (address, port) => starter.call("bindUdp", { address, port }),
      dialSandbox: async (port) => Object.assign(await starter.call("dial", port), { allowHalfOpen: true }),
    },
  });
}

interface SandboxParts {
  plan: Plan;
  starter: StarterProcess;
  gateway: GatewayControl;
  /** The same for every program. */
  shared: Pick<StartRequest, "bwrap" | "filter" | "owner">;
  /** Completes a program's own variables. */
  environment(own: Program["env"]): Program["env"];
}

class BubblewrapSandbox implements Sandbox {
  readonly image = undefined;
  readonly gateway: GatewayControl;
  readonly failed: Promise<HarnessError>;
  readonly #parts: SandboxParts;
  #closing: Promise<void> | undefined;

  constructor(parts: SandboxParts) {
    this.#parts = parts;
    this.gateway = parts.gateway;
    this.failed = new Promise((resolve) => {
      parts.starter.ended.then((cause) => this.#closing ?? resolve(cause));
      parts.gateway.failed.then((cause) => {
        resolve(new HarnessError("gateway-failed", `The gateway failed: ${cause.message}`, { cause }));
      });
    });
  }

  async start(stage: "setup" | "main", io: ProgramIo): Promise<RunningProgram> {
    const program = this.#parts.plan[stage];
    if (!program) throw new Error(`the plan has no ${stage} program`);
    return this.#run(program, io, { leavesProcesses: false });
  }

  exec(program: Program, io: ProgramIo): Promise<RunningProgram> {
    return this.#run(program, io, { leavesProcesses: true });
  }

  dial(port: number): Promise<Duplex> {
    return this.gateway.dialSandbox(port);
  }

  close(): Promise<void> {
    this.#closing ??= this.#parts.starter.kill().then(() => this.gateway.stop());
    return this.#closing;
  }

  async #run(
    program: Program,
    io: ProgramIo,
    lifetime: Pick<StartRequest, "leavesProcesses">,
  ): Promise<RunningProgram> {
    const { plan, starter, environment, shared } = this.#parts;
    const inner = innerCommand({ ...program, env: environment(program.env) }, plan.user, terminalSize(io.stdout));
    const request = { ...shared, ...inner, ...lifetime, terminal: program.terminal };
    return startProgram(starter, request, { ...io, stdin: program.stdin ? io.stdin : undefined });
  }
}
