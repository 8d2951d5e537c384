import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { lockKept } from "../../../src/runtimes/docker/kept.js";

/** The volumes of an engine that takes `ms` for each call. */
function slowEngine(ms: number) {
  const volumes = new Map();
  const docker = {
    createVolume: (volume) => sleep(ms).then(() => volumes.set(volume.Name, volume)),
    listVolumes: () => sleep(ms).then(() => ({ Volumes: [...volumes.values()] })),
    getVolume: (name) => ({ name, remove: () => sleep(ms).then(() => volumes.delete(name)) }),
  };
  return { docker, claims: () => [...volumes.keys()] };
}

describe.concurrent("the lock of a kept sandbox", () => {
  it.for([0, 50, 400])("goes to one of the runs that claim at once, at %i ms a call", async (ms) => {
    const engine = slowEngine(ms);
    const outcomes = await Promise.allSettled(["b", "a", "c"].map((id) => lockKept(engine, "kept", id)));
    expect(outcomes.map(({ status }) => status)).toEqual(["rejected", "fulfilled", "rejected"]);
    expect(engine.claims()).toEqual(["harness-a-lock"]);
  });

  it.for(["a", "c"])("stays with its holder b when %s claims it", async (id) => {
    const engine = slowEngine(0);
    await lockKept(engine, "kept", "b");
    await expect(lockKept(engine, "kept", id)).rejects.toThrow("in use by run b");
    expect(engine.claims()).toEqual(["harness-b-lock"]);
  });
});
