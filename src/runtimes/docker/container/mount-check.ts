import { checkAlone, failedMountCheck, type ShellStep } from "../../mount-check.js";
import { nameInRun } from "../labels.js";
import { removeContainer } from "../remove.js";
import type { DockerRun, Settings } from "../run.js";
import { readFrames } from "./output.js";
import { startContainer } from "./run-program.js";
import { SHELL } from "./shell.js";

/**
 * Runs the check in a second container with the same mounts: for a session, under gVisor, and for a program that cannot
 * start in a shell. It has the engine's default runtime. `image` must have a shell.
 */
export async function checkMountsApart(
  run: DockerRun,
  check: ShellStep,
  { HostConfig = {} }: Settings,
  image: string,
): Promise<void> {
  const { engine, plan, labels, cleanup } = run;
  const { Mounts, Binds, CapDrop, SecurityOpt, LogConfig } = HostConfig;
  const settings = {
    Image: image,
    Entrypoint: [SHELL],
    Cmd: checkAlone(check),
    User: `${plan.user.uid}:${plan.user.gid}`,
    Labels: labels,
    HostConfig: { Mounts, Binds, CapDrop, SecurityOpt, LogConfig, NetworkMode: "none" },
  };
  const create = () => engine.createContainer(nameInRun(plan.runId, "check"), settings);
  const container = await cleanup.make("processes", create, removeContainer);
  let output = "";
  for await (const { bytes } of readFrames(await startContainer(run, container, false))) output += bytes;
  if ((await container.wait()).StatusCode !== 0) throw failedMountCheck(output);
  await removeContainer(container);
}
