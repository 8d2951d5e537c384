/**
 * One run at a time may use a kept sandbox. Each makes an empty volume of its own as a claim, and has the lock if it
 * then sees no other live claim. No run ever removes another's live claim, as it could if all shared one name.
 */
import { setTimeout as sleep } from "node:timers/promises";
import type Dockerode from "dockerode";
import { HarnessError } from "../../errors.js";
import type { Engine } from "./engine/engine.js";
import { isAbandoned, LABEL, nameInRun, runLabels } from "./labels.js";
import { removeVolume } from "./remove.js";

const CONTAINER_NAME = /^[a-zA-Z0-9][\w.-]{1,199}$/;
const MAX_LOOKS = 15;
const PAUSE_MS = 100;

export async function lockKept(engine: Engine, name: string, runId: string): Promise<Dockerode.Volume> {
  if (!CONTAINER_NAME.test(name)) {
    throw new HarnessError("invalid-input", `A sandbox cannot be kept under the name "${name}".`, {
      fix: "Use 2 to 200 letters, digits, dots, dashes and underscores, starting with a letter or digit.",
    });
  }
  const claim = engine.docker.getVolume(nameInRun(runId, "lock"));
  await engine.docker.createVolume({ Name: claim.name, Labels: runLabels(runId, name) });
  try {
    await outlastRivals(engine, name, runId);
    return claim;
  } catch (error) {
    await removeVolume(claim);
    throw error;
  }
}

/** Of runs that claim at once, the one with the lowest id waits and the others give way. A holder never does. */
async function outlastRivals(engine: Engine, name: string, runId: string): Promise<void> {
  for (let looks = 1; ; looks++) {
    const [rival] = (await claimants(engine, name)).filter((claimant) => claimant !== runId).sort();
    if (rival === undefined) return;
    if (rival < runId || looks === MAX_LOOKS) {
      throw new HarnessError("unavailable", `The sandbox ${name} is in use by run ${rival}.`, {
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
