import { type StdioOptions, spawn } from "node:child_process";
import { once as nextEvent } from "node:events";
import type { HarnessError } from "../../errors.js";
import { once } from "../../host/once.js";
import { deliver } from "../../host/outlet.js";
import { pipeInput } from "../../host/pipe-input.js";
import { exitCodeAfter } from "../../host/signals.js";
import { type Program, SANDBOX_HOME, SANDBOX_USER } from "../plan.js";
import type { ProgramIo, RunningProgram, Sandbox } from "../runtime.js";
import type { ContainerCli } from "./container-cli.js";
import { containerName, passVariables, runArguments } from "./run-arguments.js";
import { RunFolder } from "./run-folder.js";
import { type ApplePlan, unsupported } from "./supported.js";

interface Launch {
  name: string;
  args: string[];
  inherited: Record<string, string>;
  program: Program;
}

export async function openSandbox(cli: ContainerCli, plan: ApplePlan, image: string): Promise<Sandbox> {
  const folder = new RunFolder(cli.env, plan.runId);
  const name = containerName(plan.runId);
  let main: Launch;
  try {
    const volumes = folder.prepare(plan);
    const { envFile, inherited } = passVariables({ HOME: SANDBOX_HOME, USER: SANDBOX_USER, ...plan.main.env });
    const inputs = { image, volumes, envFile: folder.write("env", envFile), inheritedNames: Object.keys(inherited) };
    main = { name, args: runArguments(plan, inputs), inherited, program: plan.main };
  } catch (error) {
    await folder.remove();
    throw error;
  }

  let running: RunningProgram | undefined;
  const close = async (): Promise<void> => {
    await running?.signal("SIGKILL");
    await running?.exited;
    await removeRun(cli, folder);
  };
  return {
    image,
    gateway: undefined,
    // There is no gateway to lose, and `container run` ends when its service does.
    failed: new Promise<HarnessError>(() => {}),
    async start(_stage, io): Promise<RunningProgram> {
      running = await launch(cli, main, io);
      return running;
    },
    exec: () => Promise.reject(unsupported("sessions")),
    dial: () => Promise.reject(unsupported("--egress")),
    close: once(close),
  };
}

/** Removes a run's container, which is normally gone already, and its folder. */
export async function removeRun(cli: ContainerCli, folder: RunFolder): Promise<void> {
  await cli.attempt(["delete", "--force", containerName(folder.runId)]);
  await folder.remove();
}

/** Runs `container run` in the foreground. It owns the terminal, when there is one, and restores it. */
async function launch(
  cli: ContainerCli,
  { name, args, inherited, program }: Launch,
  io: ProgramIo,
): Promise<RunningProgram> {
  const input = program.stdin ? io.stdin : undefined;
  const stdio: StdioOptions = program.terminal
    ? [input ?? "ignore", io.stdout, "pipe"]
    : [input ? "pipe" : "ignore", "pipe", "pipe"];
  // Detached, so that a Ctrl-C reaches the program once, through `signal`.
  const child = spawn(cli.file, args, { env: { ...cli.env, ...inherited }, stdio, detached: !program.terminal });
  await nextEvent(child, "spawn");
  // A program need not read its input.
  child.stdin?.on("error", () => {});
  if (input && child.stdin) pipeInput(input, child.stdin);
  const deliveries = (["stdout", "stderr"] as const).map((name) => child[name] && deliver(child[name], io[name]));

  const exited = Promise.all([nextEvent(child, "close"), ...deliveries]).then(
    ([[code, signal]]) => code ?? exitCodeAfter(signal),
  );
  return {
    exited,
    async signal(signal: NodeJS.Signals): Promise<void> {
      if (child.exitCode !== null || child.signalCode !== null) return;
      const { succeeded } = await cli.attempt(["kill", "--signal", signal.replace("SIG", ""), name]);
      // While the virtual machine boots there is no container to signal.
      if (!succeeded) child.kill(signal);
    },
  };
}
