/** Builds one sandbox. The starter boots while the gateway's code loads and the filter is compiled. */

import { LOOPBACK_ADDRESSES } from "../../../gateway/protocol/config.js";
import type { GatewayControl } from "../../../gateway/protocol/roles.js";
import { foldersOf } from "../../host/environment.js";
import { realPath } from "../../host/paths.js";
import { needsCaBundle, trustFiles, withGatewayVariables } from "../gateway-access.js";
import { type GatewayNetwork, type Plan, SANDBOX_HOME, SANDBOX_USER, type SandboxFile } from "../plan.js";
import type { RunContext, Sandbox } from "../runtime.js";
import { Scope } from "./cgroup.js";
import { isOutOfFiles, outOfFiles } from "./failure.js";
import { layOutFileSystem, withoutForbidden } from "./file-system.js";
import { loginShell } from "./inner.js";
import type { Machine } from "./machine.js";
import { outerCommand } from "./outer.js";
import { BubblewrapSandbox } from "./sandbox.js";
import { compileFilter } from "./seccomp.js";
import { HOSTNAME, PLACEMENT, settingsFiles, systemRoots, writeSeedFiles } from "./seed-files.js";
import { type FoundSoftware, findSoftware } from "./software.js";
import { StarterProcess } from "./starter-process.js";

/**
 * At most four sandboxes are built at once. Otherwise many half-built ones could use up the descriptors, and all fail.
 * The limit on descriptors is the process's, so this queue is shared by the whole process.
 */
const lanes: Promise<unknown>[] = Array(4).fill(Promise.resolve());

export async function openSandbox(machine: Machine, plan: Plan, context: RunContext): Promise<Sandbox> {
  if (plan.network.kind !== "gateway") throw new Error("The plan gives a bubblewrap sandbox no gateway.");
  const { network } = plan;
  try {
    const software = await findSoftware(plan, context);
    const built = Promise.resolve(lanes.shift()).then(() => build(machine, plan, network, software, context));
    lanes.push(built.then(ignore, ignore));
    return await built;
  } catch (error) {
    throw isOutOfFiles(error) ? outOfFiles() : error;
  }
}

function ignore(): void {}

async function build(
  machine: Machine,
  plan: Plan,
  network: GatewayNetwork,
  software: FoundSoftware,
  context: RunContext,
): Promise<Sandbox> {
  context.signal.throwIfAborted();
  const config = network.gateway;
  const shown = withoutForbidden(software.shown, plan, context.notify);
  const fileSystem = layOutFileSystem(plan, { ...software, shown }, realPath(foldersOf(context.env).state));
  const outer = outerCommand(machine, fileSystem, plan.user.uid === 0);
  const scope = Scope.for(plan.resources);
  const starter = new StarterProcess(scope?.shell(context.env) ?? outer, fileSystem.emptyInputs, scope !== undefined);
  const abort = (): void => void starter.kill();
  context.signal.addEventListener("abort", abort);
  let opening: Promise<GatewayControl> | undefined;
  try {
    if (scope) {
      await scope.enforce(starter);
      starter.exec(outer);
    }
    const filter = compileFilter(machine.architecture);
    const owner = machine.isRoot ? plan.user : undefined;
    const seed = (files: SandboxFile[], folders: string[]) =>
      writeSeedFiles(starter, plan.mounts, { files, folders, owner });
    const seeding = seed(
      [...settingsFiles(plan.user, loginShell()), ...software.files, ...plan.files],
      fileSystem.userFolders,
    );
    opening = openGateway(starter, network, context);
    // If the starter dies, both fail. Seeding fails first, and with bubblewrap's own error.
    const [, gateway] = await Promise.all([seeding, opening]);
    if (needsCaBundle(config)) await seed(trustFiles(config, gateway.caCertificate, systemRoots()), []);
    context.signal.throwIfAborted();
    const addresses = { gateway: PLACEMENT.address, own: [HOSTNAME] };
    const defaults = { ...software.env, HOME: SANDBOX_HOME, USER: SANDBOX_USER, LANG: "C.UTF-8" };
    const environment = (own: Record<string, string>) => {
      const PATH = (own.PATH === undefined ? software.path : [...software.firstOnPath, own.PATH]).join(":");
      return withGatewayVariables({ ...defaults, ...own, PATH }, addresses, config);
    };
    return new BubblewrapSandbox({
      plan,
      starter,
      scope,
      gateway,
      environment,
      isRestricted: machine.isRestricted,
      shared: { bwrap: machine.bwrap, filter, owner },
    });
  } catch (error) {
    await starter.kill();
    await opening?.then((gateway) => gateway.stop(), ignore);
    context.signal.throwIfAborted();
    throw error;
  } finally {
    context.signal.removeEventListener("abort", abort);
  }
}

/** The gateway runs in this process and dials from the machine's network, but listens on the sandbox's. */
async function openGateway(
  starter: StarterProcess,
  { gateway: config, forwards = [] }: GatewayNetwork,
  context: RunContext,
): Promise<GatewayControl> {
  const { startGateway } = await import("../../../gateway/index.js");
  const onLoopback = LOOPBACK_ADDRESSES.flatMap((address) =>
    forwards.map((port) => ({ address, port, machinePort: port })),
  );
  return startGateway({
    config,
    placement: { ...PLACEMENT, forwards: onLoopback },
    supervisor: context.supervisor,
    onMachine: true,
    ownsProcess: context.ownsProcess,
    searchDomains: [],
    sockets: {
      listenTcp: (address, port) => starter.call("listenTcp", { address, port }),
      bindUdp: (address, port) => starter.call("bindUdp", { address, port }),
      dialSandbox: async (port) => Object.assign(await starter.call("dial", port), { allowHalfOpen: true }),
    },
  });
}
