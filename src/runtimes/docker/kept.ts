/**
 * Kept sandboxes. A container's network, mounts and variables are fixed when it is made, so resuming one
 * means saving its files as a snapshot, and making a new container from that to replace it.
 */

import { setTimeout as sleep } from "node:timers/promises";
import type Dockerode from "dockerode";
import { HarnessError } from "../../errors.js";
import type { KeptSandbox } from "../runtime.js";
import { type Engine, tolerating } from "./engine/engine.js";
import { originOf } from "./images/sandbox-image.js";
import { isAbandoned, LABEL, nameInRun, runLabels } from "./labels.js";
import { removeContainer, removeSnapshots, removeVolume } from "./remove.js";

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

const CONTAINER_NAME = /^[a-zA-Z0-9][\w.-]{1,199}$/;
const MAX_CHECKS = 15;
const PAUSE_MS = 100;

/**
 * Lets one run at a time use a kept sandbox. Each run creates an empty volume as its claim, and has the lock if it then
 * sees no other live claim. Claims have distinct names, so that clearing a dead one can never remove a live one.
 */
export async function lockKept(engine: Engine, name: string, runId: string): Promise<Dockerode.Volume> {
  if (!CONTAINER_NAME.test(name)) {
    throw new HarnessError("invalid-input", `A sandbox cannot be kept under the name "${name}".`, {
      fix: "Use 2 to 200 letters, digits, dots, dashes and underscores, starting with a letter or digit.",
    });
  }
  const claim = engine.docker.getVolume(nameInRun(runId, "lock"));
  await engine.docker.createVolume({ Name: claim.name, Labels: runLabels(runId, name) });
  try {
    await waitForOtherClaims(engine, name, runId);
    return claim;
  } catch (error) {
    await removeVolume(claim);
    throw error;
  }
}

/** When runs claim at once, the lowest id waits for the others to withdraw. A claim that stays is the lock's holder. */
async function waitForOtherClaims(engine: Engine, name: string, runId: string): Promise<void> {
  for (let checks = 1; ; checks++) {
    const [other] = (await claimants(engine, name)).filter((claimant) => claimant !== runId).sort();
    if (other === undefined) return;
    if (other < runId || checks === MAX_CHECKS) {
      throw new HarnessError("unavailable", `The sandbox ${name} is in use by run ${other}.`, {
        fix: "Close it there first, or use another name.",
      });
    }
    await sleep(PAUSE_MS);
  }
}

async function claimants(engine: Engine, name: string): Promise<string[]> {
  const { Volumes } = await engine.docker.listVolumes({ filters: { label: [`${LABEL.kept}=${name}`] } });
  return (Volumes ?? []).filter(({ Labels }) => !isAbandoned(Labels)).map(({ Labels }) => Labels[LABEL.run] ?? "");
}
