/**
 * Before March 2026, gVisor gave an exec no seccomp profile. The engine does not tell its version, so an exec is tried.
 * That happens in a container of harness's own, because the sandbox could forge the answer or take the exec over.
 */
import type { Socket } from "node:net";
import { nameInRun } from "../labels.js";
import { removeContainer } from "../remove.js";
import type { DockerRun } from "../run.js";
import { readFrames } from "./output.js";
import { hardening } from "./settings.js";

/** Whether an exec is confined as the container's program is. */
export async function confinesExecs(run: DockerRun): Promise<boolean> {
  const { engine, plan, labels, cleanup, isolation } = run;
  if (!isolation?.isGvisor) return true;
  const settings = {
    Image: await run.gatewayImage(),
    Entrypoint: ["sleep", "60"],
    Labels: labels,
    HostConfig: { ...hardening(engine.traits, isolation), Runtime: isolation.runtime, NetworkMode: "none" },
  };
  const create = () => engine.createContainer(nameInRun(plan.runId, "exec-probe"), settings);
  const container = await cleanup.make("processes", create, removeContainer);
  await cleanup.step(() => container.start());
  const exec = await container.exec({ Cmd: ["cat", "/proc/self/status"], AttachStdout: true });
  let status = "";
  for await (const { bytes } of readFrames((await exec.start({ hijack: true })) as Socket)) status += bytes;
  await removeContainer(container);
  return /^Seccomp:\s+2$/m.test(status);
}
