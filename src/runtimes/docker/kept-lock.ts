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
/** Two runs that claim at once both step back, each for a random time. */
const ATTEMPTS = 6;
const STEP_BACK_MS = 200;

export async function lockKept(engine: Engine, name: string, runId: string): Promise<Dockerode.Volume> {
  if (!CONTAINER_NAME.test(name)) {
    throw new HarnessError("invalid-input", `A sandbox cannot be kept under the name "${name}".`, {
      fix: "Use 2 to 200 letters, digits, dots, dashes and underscores, starting with a letter or digit.",
    });
  }
  const claim = engine.docker.getVolume(nameInRun(runId, "lock"));
  let rival: string | undefined;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    await sleep(attempt && Math.random() * STEP_BACK_MS);
    await engine.docker.createVolume({ Name: claim.name, Labels: runLabels(runId, name) });
    let isWon = false;
    try {
      rival = (await claimants(engine, name)).find((claimant) => claimant !== runId);
      isWon = rival === undefined;
    } finally {
      if (!isWon) await removeVolume(claim);
    }
    if (isWon) return claim;
  }
  throw new HarnessError("unavailable", `The sandbox ${name} is in use by run ${rival}.`, {
    fix: "Close it there first, or use another name.",
  });
}

async function claimants(engine: Engine, name: string): Promise<(string | undefined)[]> {
  const { Volumes } = await engine.docker.listVolumes({ filters: { label: [`${LABEL.kept}=${name}`] } });
  return (Volumes ?? []).filter(({ Labels }) => !isAbandoned(Labels)).map(({ Labels }) => Labels[LABEL.run]);
}
