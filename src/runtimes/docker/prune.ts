import type Dockerode from "dockerode";
import type { Leftover } from "../runtime.js";
import type { Engine } from "./engine/engine.js";
import { isAbandoned, LABEL, nameInRun } from "./labels.js";
import {
  findSnapshots,
  removeContainer,
  removeNetwork,
  removeSnapshot,
  removeVolume,
  stopContainer,
} from "./remove.js";

interface Leftovers {
  containers: Dockerode.ContainerInfo[];
  networks: Dockerode.NetworkInspectInfo[];
  locks: Dockerode.VolumeInspectInfo[];
  snapshots: string[];
}

/** Removes what dead runs left, and lists each thing. One that will not go is reported after the rest have gone. */
export async function prune(engine: Engine, isDead = isAbandoned): Promise<Leftover[]> {
  const { docker } = engine;
  const { containers, networks, locks, snapshots } = await findLeftovers(engine, isDead);
  const removed: Leftover[] = [];
  const errors: unknown[] = [];
  const attempt = async (kind: Leftover["kind"], name: string, removal: Promise<void>): Promise<unknown> =>
    removal.then(
      () => removed.push({ kind, name }),
      (error) => errors.push(error),
    );

  await Promise.all(
    containers.map(({ Id, Labels, Names }) => {
      const kept = Labels[LABEL.kept];
      return kept
        ? attempt("processes", kept, stopContainer(docker.getContainer(Id)))
        : attempt("container", Names[0]?.slice(1) ?? Id, removeContainer(docker.getContainer(Id)));
    }),
  );
  await Promise.all([
    ...networks.map(({ Id, Name }) => attempt("network", Name, removeNetwork(docker.getNetwork(Id)))),
    ...locks.map(({ Name }) => attempt("lock", Name, removeVolume(docker.getVolume(Name)))),
  ]);
  for (const tag of snapshots) await attempt("image", tag, removeSnapshot(engine, tag));
  if (errors.length > 0) throw errors[0];
  return removed;
}

/** Containers are judged last. A run may die meanwhile, and nothing of it can go while its containers stay. */
async function findLeftovers(engine: Engine, isDead: typeof isAbandoned): Promise<Leftovers> {
  const { docker } = engine;
  const filters = { label: [LABEL.owner] };
  const [allNetworks, { Volumes }, snapshots] = await Promise.all([
    docker.listNetworks({ filters }),
    docker.listVolumes({ filters }),
    findSnapshots(engine, (labels) => !labels[LABEL.kept] && isDead(labels)),
  ]);
  const networks = allNetworks.filter(({ Labels }) => isDead(Labels));
  const locks = (Volumes ?? []).filter(({ Labels }) => isDead(Labels));
  const containers = (await docker.listContainers({ all: true, filters })).filter(
    (container) => needsRemoval(container) && isDead(container.Labels),
  );
  return { containers, networks, locks, snapshots };
}

function needsRemoval({ Labels, Names, State }: Dockerode.ContainerInfo): boolean {
  // The labels alone do not prove it ours: a user may commit a sandbox and run containers from that image.
  const kept = Labels[LABEL.kept];
  const isOurs = Names.some((name) => name === `/${kept}` || name.startsWith(`/${nameInRun(Labels[LABEL.run] ?? "")}`));
  return isOurs && (!kept || State === "running");
}
