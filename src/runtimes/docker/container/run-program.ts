import type { Socket } from "node:net";
import type Dockerode from "dockerode";
import { EXIT_KILLED } from "../../../errors.js";
import type { Program } from "../../plan.js";
import type { ProgramIo, RunningProgram } from "../../runtime.js";
import { tolerating } from "../engine/engine.js";
import type { DockerRun } from "../run.js";
import type { HelperShell } from "./helper-shell.js";
import { ENDING_SIGNALS, Job } from "./job.js";
import type { MemoryCheck } from "./limits.js";
import { confirmOutputEnd } from "./output.js";
import { pipeStreams } from "./program-streams.js";

/** A container, and the program that it is made for. */
export interface Stage {
  container: Dockerode.Container;
  program: Program;
  /** The container's variables, which every exec inherits. */
  env: string[];
  shell: HelperShell;
  /** Only under a memory limit. */
  ranOutOfMemory?: MemoryCheck;
  /** The streams of a container that started early, and waits for a line on stdin (see `WAIT_FOR_LINE`). */
  waiting?: Socket;
}

export async function startContainer(
  { engine, cleanup }: DockerRun,
  container: Dockerode.Container,
  stdin: boolean,
): Promise<Socket> {
  const socket = await cleanup.make(
    "last",
    () => engine.attach(container, stdin),
    (attached) => attached.destroy(),
  );
  await cleanup.step(() => container.start());
  return socket;
}

/** When the program ends, the kernel kills every other process in its container. */
export async function runProgram(
  run: DockerRun,
  { container, program, shell, waiting }: Stage,
  io: ProgramIo,
): Promise<RunningProgram & { outputEnded: Promise<void> }> {
  const socket = waiting ?? (await startContainer(run, container, program.stdin));
  if (program.stdin) waiting?.write("\n");
  else waiting?.end("\n");
  const job = new Job(shell);
  const dropOutput = run.dropOutput.signal;
  const piped = pipeStreams({ socket, job, dropOutput, resize: (size) => container.resize(size) }, program, io);
  const status = tolerating<{ StatusCode: number }>([404], container.wait());
  const exitCode = async (): Promise<number> => {
    const code = (await status)?.StatusCode ?? EXIT_KILLED;
    // An engine that shuts down stops listening, and then stops its containers: that exit is not the program's own.
    const loss = await run.engine.loss();
    if (loss) throw loss;
    return code;
  };
  const exited = exitCode();
  // Its failure is reported once the output is written and the terminal restored.
  exited.catch(() => {});
  const isRunning = async (): Promise<boolean> =>
    (await tolerating([404], container.inspect()))?.State.Running === true;
  return {
    outputEnded: piped,
    exited: piped.then(() => confirmOutputEnd(run.engine, isRunning)).then(() => exited),
    async signal(signal: NodeJS.Signals): Promise<void> {
      await tolerating([404, 409], container.kill({ signal }));
      // This fails if the signal has already ended the program.
      if (ENDING_SIGNALS.includes(signal)) await job.resume().catch(() => {});
    },
  };
}
