import { HarnessError } from "../../errors.js";
import { once } from "../../host/async.js";
import { checkAlone, failedMountCheck, mountCheck } from "../mount-check.js";
import { type Program, SANDBOX_HOME, SANDBOX_USER } from "../plan.js";
import type { RunContext, RunningProgram, Sandbox } from "../runtime.js";
import { complaintOf } from "../tool.js";
import type { ContainerCli } from "./container-cli.js";
import { Programs } from "./programs.js";
import {
  checkArguments,
  containerName,
  execArguments,
  type Invocation,
  passVariables,
  runArguments,
  type Volume,
} from "./run-arguments.js";
import { RunFolder } from "./run-folder.js";
import { type ApplePlan, unsupported } from "./supported.js";

const RESTART = "Run `container system stop` and `container system start`, then `harness prune`.";

export async function openSandbox(
  cli: ContainerCli,
  plan: ApplePlan,
  image: string,
  context: RunContext,
): Promise<Sandbox> {
  const folder = new RunFolder(cli.env, plan.runId);
  const name = containerName(plan.runId);
  const writeVariables = ({ env }: Program, file: string) => {
    const { envFile, inherited } = passVariables({ HOME: SANDBOX_HOME, USER: SANDBOX_USER, ...env });
    return { envFile: folder.write(file, envFile), inheritedNames: Object.keys(inherited), inherited };
  };
  let main: Invocation;
  try {
    const volumes = folder.prepare(plan);
    const { inherited, ...variables } = writeVariables(plan.main, "env");
    main = { args: runArguments(plan, { image, volumes, ...variables }), inherited };
    await checkMounts(cli, plan, image, volumes, context);
  } catch (error) {
    await folder.remove();
    throw error;
  }

  const programs = new Programs(cli, name);
  let execCount = 0;
  let isClosed = false;
  return {
    image,
    gateway: undefined,
    // There is no gateway to lose, and `container run` ends when its service does.
    failed: new Promise<HarnessError>(() => {}),
    start: (_stage, io) => programs.run(main, plan.main, io),
    async exec(program, io): Promise<RunningProgram> {
      if (isClosed) throw new HarnessError("sandbox-failed", "The sandbox is closed.");
      if (program.terminal) {
        const message =
          "harness cannot give a further program a terminal here. Pipe its input or output, or use `container`.";
        throw new HarnessError("unsupported", message, { fix: `container exec -it ${name} sh` });
      }
      const { inherited, ...variables } = writeVariables(program, `env-${++execCount}`);
      return programs.exec({ args: execArguments(name, program, variables), inherited }, program, io);
    },
    dial: () => Promise.reject(unsupported("--egress")),
    close: once(async () => {
      isClosed = true;
      await programs.end();
      await removeRun(cli, folder);
    }),
  };
}

/** In a machine of its own, since the image's entry point is not known here and so cannot follow the check. */
async function checkMounts(
  cli: ContainerCli,
  plan: ApplePlan,
  image: string,
  volumes: Volume[],
  { signal, notify }: RunContext,
): Promise<void> {
  const check = mountCheck(plan.mounts);
  if (!check) return;
  const result = await cli.attempt(checkArguments(plan, image, volumes, checkAlone(check)), { signal });
  if (result.succeeded) return;
  const verdict = result.stderr.match(/^harness: .*/m)?.[0];
  if (verdict) throw failedMountCheck(verdict);
  if (result.timedOut) {
    throw new HarnessError("unavailable", `Cannot check the sandbox's mounts: ${result.stderr}`, { fix: RESTART });
  }
  notify(`The guards were not checked, for which the image needs /bin/sh: ${complaintOf(result)}`);
}

/** Removes a run's container, which is normally gone already, and its folder. */
export async function removeRun(cli: ContainerCli, folder: RunFolder): Promise<void> {
  const result = await cli.attempt(["delete", "--force", containerName(folder.runId)]);
  // The container may still run. Its folder stays, because that is how `prune` finds it.
  if (result.timedOut) {
    throw new HarnessError("unavailable", `Cannot remove ${containerName(folder.runId)}: ${result.stderr}`, {
      fix: RESTART,
    });
  }
  await folder.remove();
}
