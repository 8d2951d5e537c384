/** What a sandbox's container starts from: an image as it came, or a snapshot of an earlier container. */
import type Dockerode from "dockerode";
import type { Engine } from "../engine/engine.js";
import { LABEL, type Labels } from "../labels.js";

export const SNAPSHOTS = "harness-snapshot";

/** Each snapshot adds a layer, and the engine's limit is about 125. */
const MAX_LAYERS = 100;

export interface SandboxImage {
  id: string;
  origin: Origin;
  isSnapshot?: true;
}

/** The settings of the original image. A snapshot's own settings are those of an earlier program, so they are not used. */
export interface Origin {
  reference: string;
  entrypoint: string[];
  command: string[];
  env: string[];
}

export async function describeImage(engine: Engine, reference: string): Promise<SandboxImage> {
  const { Id, Config } = await engine.docker.getImage(reference).inspect();
  const entrypoint = [Config?.Entrypoint ?? []].flat();
  return { id: Id, origin: { reference, entrypoint, command: Config?.Cmd ?? [], env: Config?.Env ?? [] } };
}

export function originOf(labels: Labels): Origin {
  return JSON.parse(labels[LABEL.origin] ?? "");
}

/** Saves the files of a stopped container as the image `tag`, without the container's variables. */
export async function snapshot(
  engine: Engine,
  container: Dockerode.Container,
  tag: string,
  labels: Labels,
): Promise<SandboxImage> {
  const { Config, Image } = await container.inspect();
  const { RootFS } = await engine.docker.getImage(Image).inspect();
  const allLabels = { ...labels, [LABEL.savedAt]: String(Date.now()) };
  if ((RootFS.Layers?.length ?? 0) < MAX_LAYERS) {
    // The engine copies in each variable that is not named here, and a bare name stands for one that is unset.
    const settings = { Env: Config.Env.map((variable) => variable.split("=")[0]), Labels: allLabels };
    await engine.post("/commit", settings, { container: container.id, repo: SNAPSHOTS, tag });
  } else {
    const changes = Object.entries(allLabels).map(([name, value]) => `LABEL ${name}=${JSON.stringify(value)}`);
    const progress = await engine.docker.importImage(await container.export(), { repo: SNAPSHOTS, tag, changes });
    for await (const _ of progress);
  }
  const { Id } = await engine.docker.getImage(`${SNAPSHOTS}:${tag}`).inspect();
  return { id: Id, origin: originOf(Config.Labels), isSnapshot: true };
}
