/** Runs ../../mount-check.ts: before the program in its own container, or else in a container with the same mounts. */
import { failedMountCheck, mountCheck } from "../../mount-check.js";
import type { Mount } from "../../plan.js";
import { nameInRun } from "../labels.js";
import { removeContainer } from "../remove.js";
import type { DockerRun, Settings } from "../run.js";
import { BECOME_PROGRAM, SHELL, shellCanRun } from "./head-start.js";
import { readFrames } from "./output.js";
import { startContainer } from "./run-program.js";

/** Undefined if the program could notice the shell. */
export function withMountCheck(mounts: Mount[], settings: Settings): Settings | undefined {
  const { Env = [], Entrypoint = [], Cmd = [] } = settings;
  const command = [Entrypoint, Cmd].flat();
  const check = shellCanRun(command, Env) ? mountCheck(mounts, BECOME_PROGRAM, command) : undefined;
  return check && { ...settings, Entrypoint: [SHELL], Cmd: check };
}

/** For a session, and for a program that cannot start in a shell. `image` must have one. */
export async function checkMountsApart(run: DockerRun, { HostConfig = {} }: Settings, image: string): Promise<void> {
  const { engine, plan, labels, cleanup } = run;
  const { Mounts, Binds, CapDrop, SecurityOpt, LogConfig, Runtime } = HostConfig;
  const settings = {
    Image: image,
    Entrypoint: [SHELL],
    Cmd: mountCheck(plan.mounts),
    User: `${plan.user.uid}:${plan.user.gid}`,
    Labels: labels,
    HostConfig: { Mounts, Binds, CapDrop, SecurityOpt, LogConfig, Runtime, NetworkMode: "none" },
  };
  const create = () => engine.createContainer(nameInRun(plan.runId, "check"), settings);
  const container = await cleanup.make("processes", create, removeContainer);
  let output = "";
  for await (const { bytes } of readFrames(await startContainer(run, container, false))) output += bytes;
  if ((await container.wait()).StatusCode !== 0) throw failedMountCheck(output);
  await removeContainer(container);
}
