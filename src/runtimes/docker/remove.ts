/** Removes a run's resources, and what dead runs left. Another process may be removing the same ones at once. */
import type Dockerode from "dockerode";
import type { Leftover } from "../runtime.js";
import { type Engine, tolerating } from "./engine/engine.js";
import { statusOf } from "./engine/modem.js";
import { SNAPSHOTS } from "./images/sandbox-image.js";
import { isAbandoned, LABEL, type Labels, nameInRun } from "./labels.js";

/** Removes what dead runs left, and lists each thing. If one removal fails, the rest are still tried. */
export async function prune(engine: Engine, isDead = isAbandoned): Promise<Leftover[]> {
  const { docker } = engine;
  const filters = { label: [LABEL.owner] };
  const [allNetworks, { Volumes }, snapshots] = await Promise.all([
    docker.listNetworks({ filters }),
    docker.listVolumes({ filters }),
    findSnapshots(engine, (labels) => !labels[LABEL.kept] && isDead(labels)),
  ]);
  const networks = allNetworks.filter(({ Labels }) => isDead(Labels));
  const locks = (Volumes ?? []).filter(({ Labels }) => isDead(Labels));
  // Containers are checked last: if a run dies in between, its networks cannot be removed without its containers.
  const containers = (await docker.listContainers({ all: true, filters })).filter(
    (container) => needsRemoval(container) && isDead(container.Labels),
  );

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

function needsRemoval({ Labels, Names, State }: Dockerode.ContainerInfo): boolean {
  // The labels alone do not prove it ours: a user may commit a sandbox and run containers from that image.
  const kept = Labels[LABEL.kept];
  const isOurs = Names.some((name) => name === `/${kept}` || name.startsWith(`/${nameInRun(Labels[LABEL.run] ?? "")}`));
  return isOurs && (!kept || State === "running");
}

export async function removeContainer(container: Dockerode.Container): Promise<void> {
  try {
    await tolerating([404], container.remove({ force: true, v: true }));
  } catch (error) {
    if (statusOf(error) !== 409) throw error;
    await tolerating([404], container.wait({ condition: "removed" }));
  }
}

export async function stopContainer(container: Dockerode.Container): Promise<void> {
  await tolerating([304, 404], container.stop({ t: 0 }));
}

export async function removeNetwork(network: Dockerode.Network): Promise<void> {
  try {
    await network.remove();
  } catch (error) {
    // The loser of a race to remove a network gets one of several errors.
    if (await tolerating([404], network.inspect())) throw error;
  }
}

export async function removeVolume(volume: Dockerode.Volume): Promise<void> {
  await tolerating([404], volume.remove());
}

/** The tags of the chosen snapshots, in the order of removal: the newest first, because each is built on the one before. */
async function findSnapshots(engine: Engine, chosen: (labels: Labels) => boolean): Promise<string[]> {
  const images = await engine.docker.listImages({ filters: { label: [LABEL.savedAt] } });
  return images
    .filter((image) => chosen(image.Labels))
    .sort((one, other) => Number(other.Labels[LABEL.savedAt]) - Number(one.Labels[LABEL.savedAt]))
    .flatMap((image) => image.RepoTags ?? [])
    .filter((tag) => tag.replace(/^(localhost|docker\.io\/library)\//, "").startsWith(`${SNAPSHOTS}:`));
}

async function removeSnapshot(engine: Engine, tag: string): Promise<void> {
  await tolerating([404], engine.docker.getImage(tag).remove({ noprune: true }));
}

export async function removeSnapshots(engine: Engine, chosen: (labels: Labels) => boolean): Promise<void> {
  for (const tag of await findSnapshots(engine, chosen)) await removeSnapshot(engine, tag);
}
