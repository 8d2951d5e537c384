/**
 * Runs a program in a session's container. The engine cannot signal an exec, so each runs under an init of its own,
 * which adopts the program's orphans, and a second exec signals through that init.
 */
import { randomUUID } from "node:crypto";
import type { Socket } from "node:net";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type Dockerode from "dockerode";
import { EXIT_KILLED } from "../../../errors.js";
import type { Program } from "../../plan.js";
import type { ProgramIo, RunningProgram } from "../../runtime.js";
import { DETACH_KEYS, type Engine, tolerating } from "../engine/engine.js";
import { confirmOutputEnd } from "./output.js";
import { pipeStreams } from "./program-streams.js";

const POLL_MS = 1;
const MAX_SIGNAL_ATTEMPTS = 20;

/**
 * Takes the init's mark and a signal, and needs no program but the shell. It exits 1 if the init is not there yet.
 * For KILL the init is stopped, so that it stays to adopt each generation as the one before is killed.
 */
const SIGNAL_SCRIPT = `
children_of() {
  for process in /proc/[0-9]*; do
    stat=; while read -r line; do stat=$stat$line; done < $process/stat
    set -- $1 \${stat##*) }
    [ "$3" = $1 ] && [ "$2" != Z ] && echo \${process#/proc/}
  done
}
for pid in $(children_of 0); do
  variables=; while read -r line || [ "$line" ]; do variables=$variables$line; line=; done < /proc/$pid/environ
  case $variables in *$1*) init=$pid ;; esac
done
[ "$init" ] || exit 1
[ $2 = KILL ] || { kill -s $2 $init; exit 0; }
kill -s STOP $init
while children=$(children_of $init); [ "$children" ]; do
  for pid in $children; do kill -9 -$pid; kill -9 $pid; done
done
kill -9 $init
exit 0`;

export interface ExecRequest {
  program: Program;
  command: string[];
  env: string[];
  user: string;
}

export async function execProgram(
  engine: Engine,
  container: Dockerode.Container,
  { program, command, env, user }: ExecRequest,
  io: ProgramIo,
): Promise<RunningProgram> {
  const mark = `HARNESS_EXEC_ID=${randomUUID()}`;
  const init = engine.traits.podman ? ["/run/podman-init", "--"] : ["/sbin/docker-init", "-s", "--"];
  const exec = await container.exec({
    Cmd: [...init, ...command],
    Env: [...env, mark],
    User: user,
    WorkingDir: program.cwd,
    Tty: program.terminal,
    AttachStdin: program.stdin,
    AttachStdout: true,
    AttachStderr: true,
    DetachKeys: DETACH_KEYS,
  });
  const socket = (await exec.start({ hijack: true, Tty: program.terminal })) as Socket;
  const piped = pipeStreams({ socket, resize: (size) => exec.resize(size) }, program, io);
  const sendSignal = async (name: string): Promise<boolean> => {
    const Cmd = ["/bin/sh", "-c", SIGNAL_SCRIPT, "sh", mark, name.replace(/^SIG/, "")];
    const sender = await container.exec({ Cmd, User: user, WorkingDir: "/", AttachStdout: true });
    await finished((await sender.start({ hijack: true })).resume(), { writable: false });
    return (await exitCodeOf(sender)) === 0;
  };
  const exitCode = async (): Promise<number> => {
    await piped;
    const code = await statusOf(exec);
    await confirmOutputEnd(engine, async () => code === undefined);
    return code ?? exitCodeOf(exec);
  };
  return {
    exited: exitCode(),
    async signal(name: NodeJS.Signals): Promise<void> {
      for (let attempt = 0; attempt < MAX_SIGNAL_ATTEMPTS; attempt++) {
        if ((await statusOf(exec)) !== undefined) return;
        if ((await tolerating([404, 409], sendSignal(name))) !== false) return;
      }
      // Something in the sandbox has hidden the init or broken the shell. A kill must still hold.
      if (name === "SIGKILL") await tolerating([404, 409], container.kill());
    },
  };
}

/** The exit code, or undefined until there is one. */
async function statusOf(exec: Dockerode.Exec): Promise<number | undefined> {
  const state = await tolerating([404, 409], exec.inspect());
  if (!state) return EXIT_KILLED;
  return state.Running ? undefined : (state.ExitCode ?? undefined);
}

async function exitCodeOf(exec: Dockerode.Exec): Promise<number> {
  for (let pause = POLL_MS; ; pause = Math.min(pause * 2, 500)) {
    const code = await statusOf(exec);
    if (code !== undefined) return code;
    await sleep(pause);
  }
}
