import { type StdioOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { deliver } from "../../host/outlet.js";
import { pipeInput } from "../../host/pipe-input.js";
import { exitCodeAfter } from "../../host/signals.js";
import type { Program } from "../plan.js";
import type { ProgramIo, RunningProgram } from "../runtime.js";
import type { ContainerCli } from "./container-cli.js";

export interface Launch {
  name: string;
  args: string[];
  inherited: Record<string, string>;
  program: Program;
}

/** Runs `container run` in the foreground. It owns the terminal, when there is one, and restores it. */
export async function launch(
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
  await once(child, "spawn");
  // A program need not read its input.
  child.stdin?.on("error", () => {});
  if (input && child.stdin) pipeInput(input, child.stdin);
  const deliveries = (["stdout", "stderr"] as const).map((name) => child[name] && deliver(child[name], io[name]));

  const exited = Promise.all([once(child, "close"), ...deliveries]).then(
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
