/** Hands the user's terminal to a program that has a terminal of its own inside a sandbox. */
import { spawnSync } from "node:child_process";
import type { Writable } from "node:stream";
import type { ReadStream, WriteStream } from "node:tty";
import type { ProgramIo, TerminalSize } from "./runtime.js";

export const DEFAULT_TERMINAL_SIZE: TerminalSize = { rows: 24, columns: 80 };

/** Undefined when `output` is no terminal, or one that was never given a size. */
export function terminalSize(output: Writable): TerminalSize | undefined {
  const { rows, columns } = output as Partial<WriteStream>;
  return rows && columns ? { rows, columns } : undefined;
}

export interface LentTerminal {
  /** Puts the terminal back as it was, for good. */
  (): void;
  /** For a program that has stopped: restores the terminal, awaits `io.onSuspend`, and takes it again. Never rejects. */
  suspend(): Promise<void>;
}

/** Passes every key on unread, Ctrl-C included, shows all output unchanged, and reports the size now and after each change. */
export function lendTerminal(io: ProgramIo, resize: (size: TerminalSize) => void): LentTerminal {
  let restore: (() => void) | undefined = takeTerminal(io, resize);
  let ended = false;
  const release = (): void => {
    restore?.();
    restore = undefined;
  };
  const end = (): void => {
    ended = true;
    release();
  };
  const suspend = async (): Promise<void> => {
    if (!restore || !io.onSuspend) return;
    release();
    // The program must be continued whatever became of the caller's part.
    await io.onSuspend().catch(() => {});
    if (!ended) restore = takeTerminal(io, resize);
  };
  return Object.assign(end, { suspend });
}

/** Returns the function that puts the terminal back as it was. */
function takeTerminal(io: ProgramIo, resize: (size: TerminalSize) => void): () => void {
  const keyboard = io.stdin as (Partial<ReadStream> & { fd?: number }) | undefined;
  const wasRaw = keyboard?.isRaw ?? false;
  const setRaw = (raw: boolean, processesOutput: boolean): void => {
    try {
      keyboard?.setRawMode?.(raw);
      if (raw && keyboard?.isTTY) setOutputProcessing(keyboard.fd, processesOutput);
    } catch {
      // The terminal has hung up, so it has no mode left to set.
    }
  };
  const reportSize = (): void => {
    const size = terminalSize(io.stdout);
    if (size) resize(size);
  };
  setRaw(true, false);
  io.stdout.on("resize", reportSize);
  reportSize();
  return () => {
    io.stdout.off("resize", reportSize);
    setRaw(wasRaw, true);
  };
}

/** Node's raw mode still turns LF into CR LF. The program's own terminal has done that already, if it was wanted. */
function setOutputProcessing(terminal: number | undefined, on: boolean): void {
  if (terminal === undefined) return;
  // Not as the child's stdin, which Node would make blocking for this process too.
  spawnSync("/bin/sh", ["-c", `command -p stty ${on ? "opost" : "-opost"} <&3`], {
    stdio: ["ignore", "ignore", "ignore", terminal],
    env: {},
  });
}
