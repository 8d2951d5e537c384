/** Removal that is safe when another process is removing the same thing. Each resolves once the thing is gone. */
import type Dockerode from "dockerode";
import { type Engine, statusOf, tolerating } from "./engine/engine.js";
import { SNAPSHOTS } from "./images/sandbox-image.js";
import { LABEL, type Labels } from "./labels.js";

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

/** The tags of the chosen snapshots, in the order of removal: the newest first, as each lies on the one before. */
export async function findSnapshots(engine: Engine, chosen: (labels: Labels) => boolean): Promise<string[]> {
  const images = await engine.docker.listImages({ filters: { label: [LABEL.savedAt] } });
  return images
    .filter((image) => chosen(image.Labels))
    .sort((one, other) => Number(other.Labels[LABEL.savedAt]) - Number(one.Labels[LABEL.savedAt]))
    .flatMap((image) => image.RepoTags ?? [])
    .filter((tag) => tag.replace(/^(localhost|docker\.io\/library)\//, "").startsWith(`${SNAPSHOTS}:`));
}

export async function removeSnapshot(engine: Engine, tag: string): Promise<void> {
  await tolerating([404], engine.docker.getImage(tag).remove({ noprune: true }));
}

export async function removeSnapshots(engine: Engine, chosen: (labels: Labels) => boolean): Promise<void> {
  for (const tag of await findSnapshots(engine, chosen)) await removeSnapshot(engine, tag);
}
