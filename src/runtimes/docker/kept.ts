/**
 * Kept sandboxes. A container's network, mounts and variables are fixed when it is made, so taking one up again
 * means saving its files as a snapshot, and making a new container from that to replace it.
 */
import type Dockerode from "dockerode";
import { HarnessError } from "../../errors.js";
import type { KeptSandbox } from "../runtime.js";
import { type Engine, tolerating } from "./engine/engine.js";
import { originOf } from "./images/sandbox-image.js";
import { LABEL, nameInRun } from "./labels.js";
import { removeContainer, removeSnapshots } from "./remove.js";

export async function listKept(engine: Engine): Promise<KeptSandbox[]> {
  const newestLast = (await keptContainers(engine)).reverse();
  const byName = new Map(newestLast.map((container) => [container.Labels[LABEL.kept] ?? "", container]));
  return [...byName].map(([name, { Labels, Created, State }]) => ({
    name,
    image: originOf(Labels).reference,
    createdAt: new Date(Created * 1000).toISOString(),
    running: State === "running",
  }));
}

export async function removeKept(engine: Engine, name: string): Promise<boolean> {
  const containers = await keptContainers(engine, name);
  await Promise.all(containers.map(({ Id }) => removeContainer(engine.docker.getContainer(Id))));
  await removeSnapshots(engine, (labels) => name !== "" && labels[LABEL.kept] === name);
  return containers.length > 0;
}

/** Newest first. A name has two only if a run was killed while it replaced one with the other. */
export async function keptContainers(engine: Engine, name?: string): Promise<Dockerode.ContainerInfo[]> {
  const containers = await engine.docker.listContainers({ all: true, filters: { label: [LABEL.kept] } });
  return containers.filter(({ Labels, Names }) => {
    const kept = Labels[LABEL.kept];
    const isOurs = Names.includes(`/${kept}`) || Names.includes(`/${nameInRun(Labels[LABEL.run] ?? "")}`);
    return kept && isOurs && kept === (name ?? kept);
  });
}

export async function requireFreeName(engine: Engine, name: string): Promise<void> {
  const found = await tolerating([404], engine.docker.getContainer(name).inspect());
  if (found?.Name !== `/${name}`) return;
  throw new HarnessError("invalid-input", `The container ${name} is not a kept sandbox.`, { fix: "Use another name." });
}
