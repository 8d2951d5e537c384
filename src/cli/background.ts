/** The background process of a detached run. It owns that one run, keeps its output, and ends with it. */
import { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { Channel, type Message } from "../../gateway/protocol/channel.js";
import { runFolder } from "../audit/store.js";
import { explained, HarnessError, messageOf } from "../errors.js";
import { deferred } from "../host/async.js";
import { foldersOf } from "../host/environment.js";
import { type KeptOutcome, OutputWriter, readOutput, writeOutcome } from "../run/detached/kept.js";
import type { BackgroundCalls, BackgroundRequest, LauncherCalls } from "../run/detached/launch.js";
import type { Background, HostOptions, Run } from "../run/options.js";
import { startRunFrom } from "../run/run.js";
import type { ProgramIo } from "../runtimes/runtime.js";
import { formatError, formatMessage } from "./output.js";
import { closedIfSilent } from "./stdin.js";

/** A command that is missing or cannot be run fails at once, with these codes. That is reported in place of an id. */
const CANNOT_START = [126, 127];
const CANNOT_START_MS = 300;
/** An engine may report the exit much later than the complaint, which is then a reason to wait for it. */
const COMPLAINT = /not found|No such file|Permission denied/;
const SLOW_EXIT_MS = 5000;

let run: Run | undefined;
let hasAnswered = false;

const calls: BackgroundCalls = { run: start, signal: (name) => run?.signal(name), cancel: () => run?.cancel() };
const launcher = new Channel<BackgroundCalls, LauncherCalls>((message) => process.send?.(message, () => {}), calls);
process.on("message", (message: Message) => launcher.receive(message));
// Nobody has been told the run's id, so nobody would ever stop it.
process.on("disconnect", () => hasAnswered || run?.cancel());
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => run?.cancel());

async function start(request: BackgroundRequest): Promise<KeptOutcome | null> {
  const { id, cwd, env, size, spec, workflow } = request;
  const folder = runFolder(foldersOf(env), id);
  const kept = new OutputWriter(folder);
  const screen = size && new (await import("../run/detached/screen.js")).Screen(size, kept);
  const announced = deferred<null>();
  let hasStarted = false;
  const keep = (text: string): unknown => io.stderr.write(screen ? `\r\n${text.replaceAll("\n", "\r\n")}` : text);
  const onNotice = (message: string): void =>
    void (hasStarted ? keep(formatMessage(message)) : launcher.call("notice", message));
  const io: ProgramIo = screen?.io ?? {
    stdin: request.stdin ? (spec.agent ? closedIfSilent(process.stdin, onNotice) : process.stdin) : undefined,
    stdout: sink((bytes) => kept.write("stdout", bytes)),
    stderr: sink((bytes) => kept.write("stderr", bytes)),
  };
  const background: Background = {
    io,
    attach: screen && ((viewer) => screen.attach(viewer)),
    async onStart(exited) {
      hasStarted = true;
      const complaint = await failureToStart(
        exited.catch(() => 0),
        folder,
      );
      if (complaint === undefined) announced.resolve(null);
      else progress.write(complaint);
    },
  };
  const progress = sink((bytes) => void launcher.call("progress", bytes));
  const options: HostOptions = {
    cwd,
    env,
    onNotice,
    stdin: io.stdin,
    stderr: progress,
    terminal: !!screen,
    waitForRemoval: false,
    ownsProcess: true,
  };
  run = workflow
    ? (await import("../workflow/apply.js")).resumeWorkflow(id, workflow, { ...options, background })
    : startRunFrom({ resultFile: spec.resultFile, load: async () => spec }, { ...options, background }, id);
  if (!process.connected) run.cancel();
  const ended = outcomeOf(run, kept).then((outcome) => {
    if (hasStarted && "error" in outcome) keep(formatMessage(formatError(outcome.error)));
    finish(folder, outcome, io.stderr);
    return outcome;
  });
  return Promise.race([announced.promise, ended]).finally(() => {
    hasAnswered = true;
  });
}

/** What the program printed, if it could not be started. */
async function failureToStart(exited: Promise<number>, folder: string): Promise<Buffer | undefined> {
  const printed = async (): Promise<Buffer> => {
    for await (const frames of readOutput(folder, () => false)) {
      return Buffer.concat(frames.filter(({ kind }) => kind !== "size").map(({ bytes }) => bytes));
    }
    return Buffer.alloc(0);
  };
  let exitCode = await Promise.race([exited, sleep(CANNOT_START_MS, -1)]);
  if (exitCode < 0 && COMPLAINT.test(String(await printed())))
    exitCode = await Promise.race([exited, sleep(SLOW_EXIT_MS, -1)]);
  return CANNOT_START.includes(exitCode) ? printed() : undefined;
}

async function outcomeOf(run: Run, kept: OutputWriter): Promise<KeptOutcome> {
  const ending = await run.result.then(
    (result) => ({ result }),
    (thrown: unknown) => {
      const error = explained(thrown);
      const { code, fix } = error instanceof HarnessError ? error : ({} as Partial<HarnessError>);
      return { error: { code, message: messageOf(error), fix } };
    },
  );
  return { ...ending, summary: [run.summary(), kept.fault].filter(Boolean).join("\n") };
}

/** Stores the outcome, and exits once the launcher and the kept output have what they are owed. */
function finish(folder: string, outcome: KeptOutcome, output: Writable): void {
  try {
    writeOutcome(folder, outcome);
  } catch {
    // A run that failed early has no folder, and the launcher reports it. On a full disk, `wait` reads the audit log.
  }
  const exit = (): unknown => output.write("", () => process.exit());
  if (process.connected) process.on("disconnect", exit);
  else exit();
}

function sink(take: (bytes: Buffer) => void): Writable {
  return new Writable({
    write(bytes: Buffer, _encoding, done) {
      take(bytes);
      done();
    },
  });
}
