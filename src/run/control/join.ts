/** The client's side of `exec` and `attach`: it lends its streams to a program of a live run. */
import type { Socket } from "node:net";
import { type Readable, Transform, Writable } from "node:stream";
import type { Channel } from "../../../gateway/protocol/channel.js";
import type { StoredRun } from "../../audit/store.js";
import { deferred } from "../../host/async.js";
import type { Folders } from "../../host/environment.js";
import { exitCodeAfter } from "../../host/signals.js";
import { Outlet } from "../../host/streams.js";
import type { ProgramIo, RunningProgram } from "../../runtimes/runtime.js";
import { type LentTerminal, lendTerminal, terminalSize } from "../../runtimes/terminal.js";
import { hasEnded, reach, refuseIfDeployed, refuseIfSuspended, rethrow } from "./client.js";
import { type ClientCalls, channelOn, type ExecRequest, type RunCalls } from "./protocol.js";

/** Ctrl-\, also as terminals send it when a program has turned on the kitty protocol or xterm's modifyOtherKeys. */
const LEAVE_KEYS = [
  "\x1c",
  "\x1b[27;5;92~",
  // Kitty's protocol adds 64 to the modifiers for Caps Lock, and 128 for Num Lock.
  ...[5, 69, 133, 197].flatMap((modifiers) => [`\x1b[92;${modifiers}u`, `\x1b[92;${modifiers}:1u`]),
];
/** Turns off what a program may have turned on: colours, mouse and focus events, bracketed paste and key encodings. */
const RESET_MODES =
  "\x1b[m\x1b[?25h\x1b[?7h\x1b[4l\x1b[?1;9;66;1000;1002;1003;1004;1005;1006;1015;2004;2026l\x1b[<99u\x1b[>4m";
/** Leaves the alternate screen and the scrolling region, and moves below all that was drawn. Each screen has its own key encoding. */
const LEAVE_SCREEN = "\x1b[?1049l\x1b[<99u\x1b[r\x1b[9999B\r\n";

export interface ClientIo extends ProgramIo {
  onNotice(message: string): void;
}

/** Starts a further program in a live run's sandbox. */
export async function execIn(
  folders: Folders,
  run: StoredRun,
  request: ExecRequest,
  io: ClientIo,
): Promise<RunningProgram> {
  refuseIfDeployed(run, "exec");
  refuseIfSuspended(run);
  const link = new Link(await reach(folders, run), run, io);
  const exited = link.channel.call("exec", { ...request, size: terminalSize(io.stdout) }).catch(rethrow);
  link.lend(io.stdin, request.terminal);
  const unread = link.unread.promise.then(() => exitCodeAfter("SIGPIPE"));
  return {
    exited: Promise.race([exited, unread]).finally(() => link.close()),
    signal: (name) => link.channel.call("signalJoined", name).catch(() => {}),
  };
}

/** Shows a detached run's screen. Resolves to true when the user leaves or `signal` aborts, and to false when the run ends. */
export async function attachTo(folders: Folders, run: StoredRun, io: ClientIo, signal?: AbortSignal): Promise<boolean> {
  const restoreScreen = (): unknown => io.stdout.write(RESET_MODES + LEAVE_SCREEN);
  const onSuspend = async (): Promise<void> => {
    restoreScreen();
    await io.onSuspend?.();
  };
  refuseIfSuspended(run);
  const socket = await reach(folders, run);
  const link = new Link(socket, run, { ...io, onSuspend });
  const hasLeft = deferred<boolean>();
  const leave = (): void => hasLeft.resolve(true);
  socket.on("close", () => hasLeft.resolve(false));
  void link.unread.promise.then(leave);
  signal?.addEventListener("abort", leave);
  if (signal?.aborted) leave();
  const keys = untilLeaveKey(leave);
  link.lend(io.stdin?.on("close", leave).pipe(keys, { end: false }), true);
  try {
    await link.channel.call("attach", { size: terminalSize(io.stdout) }).catch(rethrow);
    return await hasLeft.promise;
  } finally {
    signal?.removeEventListener("abort", leave);
    io.stdin?.off("close", leave).unpipe(keys).pause();
    await link.close();
    restoreScreen();
  }
}

/** Passes on what is typed before the key that leaves. Neither that key nor what follows reaches the program. */
export function untilLeaveKey(leave: () => void): Transform {
  return new Transform({
    transform(typed: Buffer, _encoding, done) {
      const found = LEAVE_KEYS.map((key) => typed.indexOf(key)).filter((at) => at >= 0);
      if (found.length === 0) return done(null, typed);
      this.push(typed.subarray(0, Math.min(...found)));
      setImmediate(leave);
    },
  });
}

/** One connection to a run, and the client's streams on it. */
class Link {
  readonly channel: Channel<Omit<ClientCalls, "ask" | "withdraw">, RunCalls>;
  /** Resolves if nobody reads the client's stdout any more. */
  readonly unread = deferred();
  readonly #socket: Socket;
  readonly #io: ClientIo;
  readonly #outlets: Record<"stdout" | "stderr", Outlet>;
  #terminal: LentTerminal | undefined;
  #releaseInput = (): void => {};

  constructor(socket: Socket, run: StoredRun, io: ClientIo) {
    this.#socket = socket;
    this.#io = io;
    this.#outlets = { stdout: new Outlet(io.stdout), stderr: new Outlet(io.stderr) };
    const output: ClientCalls["output"] = async ({ stream, base64 }) => {
      this.#outlets[stream].write(Buffer.from(base64, "base64"));
      if (!(await this.#outlets[stream].flush()) && stream === "stdout") this.unread.resolve();
    };
    const suspend = async (): Promise<void> => this.#terminal?.suspend();
    this.channel = channelOn(socket, { output, suspend, notice: io.onNotice }, () => hasEnded(run));
  }

  /** Sends `input` to the run. With `terminal`, it also sets raw mode and reports each change of size. */
  lend(input: Readable | undefined, terminal: boolean): void {
    const ignore = (): void => {};
    if (terminal)
      this.#terminal = lendTerminal(this.#io, (size) => void this.channel.call("resize", size).catch(ignore));
    const sink = new Writable({
      write: (bytes, _encoding, done) =>
        void this.channel.call("input", bytes.toString("base64")).then(() => done(), ignore),
      final: () => void this.channel.call("input", null).catch(ignore),
    });
    const end = (): unknown => sink.end();
    input?.on("error", end).on("close", end).pipe(sink);
    this.#releaseInput = () => void input?.off("error", end).off("close", end).unpipe(sink).pause();
  }

  async close(): Promise<void> {
    this.#releaseInput();
    this.#socket.destroy();
    await Promise.all([this.#outlets.stdout.flush(), this.#outlets.stderr.flush()]);
    this.#terminal?.();
  }
}
