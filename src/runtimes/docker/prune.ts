import type Dockerode from "dockerode";
import type { Leftover } from "../runtime.js";
import type { Engine } from "./engine/engine.js";
import { isAbandoned, LABEL, nameInRun } from "./labels.js";
import { removeContainer, removeNetwork, removeSnapshots, removeVolume, stopContainer } from "./remove.js";

/** Removes what dead runs left, and lists each thing. One that will not go is reported after the rest have gone. */
export async function prune(engine: Engine, isDead = isAbandoned): Promise<Leftover[]> {
  const { docker } = engine;
  const filters = { label: [LABEL.owner] };
  const removed: Leftover[] = [];
  const errors: unknown[] = [];
  const attempt = async (kind: Leftover["kind"], name: string, removal: Promise<void>): Promise<unknown> =>
    removal.then(
      () => removed.push({ kind, name }),
      (error) => errors.push(error),
    );

  const containers = (await docker.listContainers({ all: true, filters })).filter(
    (container) => needsRemoval(container) && isDead(container.Labels),
  );
  await Promise.all(
    containers.map(({ Id, Labels, Names }) => {
      const kept = Labels[LABEL.kept];
      return kept
        ? attempt("processes", kept, stopContainer(docker.getContainer(Id)))
        : attempt("container", Names[0]?.slice(1) ?? Id, removeContainer(docker.getContainer(Id)));
    }),
  );

  const [networks, { Volumes }] = await Promise.all([
    docker.listNetworks({ filters }),
    docker.listVolumes({ filters }),
  ]);
  await Promise.all([
    ...networks
      .filter(({ Labels }) => isDead(Labels))
      .map(({ Id, Name }) => attempt("network", Name, removeNetwork(docker.getNetwork(Id)))),
    ...(Volumes ?? [])
      .filter(({ Labels }) => isDead(Labels))
      .map(({ Name }) => attempt("lock", Name, removeVolume(docker.getVolume(Name)))),
  ]);
  const snapshots = await removeSnapshots(engine, (labels) => !labels[LABEL.kept] && isDead(labels));
  if (errors.length > 0) throw errors[0];
  return [...removed, ...snapshots.map((name): Leftover => ({ kind: "image", name }))];
}

function needsRemoval({ Labels, Names, State }: Dockerode.ContainerInfo): boolean {
  // The labels alone do not prove it ours: a user may commit a sandbox and run containers from that image.
  const kept = Labels[LABEL.kept];
  const isOurs = Names.some((name) => name === `/${kept}` || name.startsWith(`/${nameInRun(Labels[LABEL.run] ?? "")}`));
  return isOurs && (!kept || State === "running");
}
