// Throughput and latency through the gateway and its peers.
import type { RuntimeName } from "../../test/support/needs.js";
import { compare, type Effort, type Ratio } from "../compare.js";
import {
  contendersOf,
  type Driver,
  insideRun,
  type Load,
  MIB,
  NEW_TUNNELS,
  ORIGIN,
  prepareLoad,
  through,
} from "../load/generator.js";
import { cliWithOnread, startGateway, startHaproxy, startSquid, startTinyproxy } from "../peers.js";
import { Servers } from "../servers.js";

interface Workload {
  title: string;
  load: Load;
  /** The least that the gateway must reach, as a multiple of each peer. */
  targets: Record<string, number>;
  /** The same from inside a run on Docker. */
  onDocker?: Record<string, number>;
}

const WORKLOADS: Workload[] = [
  {
    title: "Download, one tunnel (MiB/s)",
    load: { mode: "reuse", clients: 1, down: 64 * MIB },
    targets: { Squid: 1.5, HAProxy: 0.8 },
  },
  {
    title: "Upload, one tunnel (MiB/s)",
    load: { mode: "reuse", clients: 1, up: 64 * MIB, down: 1 },
    targets: { Squid: 1.2 },
  },
  {
    title: "Download, 32 tunnels (MiB/s)",
    load: { mode: "reuse", clients: 32, down: 4 * MIB },
    targets: { Squid: 1.2 },
  },
  { title: "New tunnels a second, 16 clients", load: NEW_TUNNELS, targets: { Squid: 1 }, onDocker: { Squid: 0.9 } },
  { title: "Round trips a second, one tunnel", load: { mode: "reuse", clients: 1, down: 64 }, targets: { Squid: 0.9 } },
];

async function compareAll(drivers: Record<string, Driver>, ours: string[], effort: Effort): Promise<void> {
  for (const { title, load, targets, onDocker } of WORKLOADS) {
    const contenders = contendersOf(drivers, load, effort.seconds);
    // A run adds a hop that the peers are spared, so most of its ratios are shown and not judged.
    const bounds: Record<string, Workload["onDocker"]> = { gateway: targets, "run on docker": onDocker };
    const ratios: Ratio[] = ours.flatMap((of) =>
      Object.keys(targets).map((to) => ({ of, to, atLeast: bounds[of]?.[to] })),
    );
    // Unless this is well above 1, the generator is the limit and the other ratios understate the differences.
    ratios.push({ of: "direct", to: "gateway" });
    if (targets.HAProxy)
      ratios.push({ of: "HAProxy, copying", to: "HAProxy" }, { of: "gateway", to: "HAProxy, copying" });
    await compare({ title, contenders, ratios }, effort.rounds, effort.warmUps);
  }
}

async function measureRelay(runtimes: RuntimeName[], effort: Effort): Promise<void> {
  await using servers = new Servers();
  const cwd = await prepareLoad(servers);
  const peers = {
    direct: through({ address: ORIGIN.address, isProxy: false }, cwd),
    HAProxy: through(await startHaproxy(servers, "splice"), cwd),
    "HAProxy, copying": through(await startHaproxy(servers, "copy"), cwd),
    Squid: through(await startSquid(servers), cwd),
    Tinyproxy: through(await startTinyproxy(servers), cwd),
  };
  const ours = {
    gateway: through(await startGateway(servers), cwd),
    ...Object.fromEntries(
      runtimes.map((runtime) => [`run on ${runtime}`, insideRun(servers, runtime, ["--egress", ORIGIN.name], cwd)]),
    ),
  };
  await compareAll({ ...peers, ...ours }, Object.keys(ours), effort);
}

/** The gateway's use of Node's private TCP handles is worth its risk only while some load is over a fifth faster. */
export async function onread({ rounds, warmUps, seconds }: Effort): Promise<void> {
  await using servers = new Servers();
  const cwd = await prepareLoad(servers);
  const drivers: Record<string, Driver> = {
    handles: through(await startGateway(servers), cwd),
    onread: through(await startGateway(servers, await cliWithOnread()), cwd),
  };
  const ratios: Ratio[] = [{ of: "handles", to: "onread" }];
  const baseline = process.env.BENCH_BASELINE;
  if (baseline) {
    drivers.baseline = through(await startGateway(servers, [process.execPath, `${baseline}/dist/cli.cjs`]), cwd);
    ratios.push({ of: "handles", to: "baseline" });
  }
  for (const { title, load } of WORKLOADS) {
    await compare({ title, contenders: contendersOf(drivers, load, seconds), ratios }, rounds, warmUps);
  }
}

export const gatewayAlone = (effort: Effort): Promise<void> => measureRelay([], effort);
export const withRuns = (effort: Effort): Promise<void> => measureRelay(["docker", "bubblewrap"], effort);
