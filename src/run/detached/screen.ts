/**
 * The terminal of a detached run. The program draws on an emulated one, so that whoever attaches later can be shown
 * the screen as it is. A viewer never holds the program up: one that falls behind is skipped, and then redrawn.
 */
import { PassThrough, Writable } from "node:stream";
import { SerializeAddon } from "@xterm/addon-serialize";
import type { Terminal } from "@xterm/headless";
import { deferred } from "../../host/async.js";
import type { ProgramIo, TerminalSize } from "../../runtimes/runtime.js";
import { terminalSize } from "../../runtimes/terminal.js";
import { newTerminal, piecesOf, trackModes } from "./emulator.js";
import type { OutputWriter } from "./kept.js";

const SCROLLBACK_LINES = 500;
/** Leaves the alternate screen, resets the colours and the scrolling region, and clears the screen. */
const CLEAR = "\x1b[?1049l\x1b[m\x1b[r\x1b[H\x1b[2J";

export class Screen {
  /** What the program is given. */
  readonly io: ProgramIo;
  readonly #terminal: Terminal;
  readonly #serializer = new SerializeAddon();
  readonly #keyboard = new PassThrough();
  readonly #display: Writable & TerminalSize;
  readonly #kept: OutputWriter;
  readonly #modes: () => string;
  /** Each viewer, with the promise that it has left. The one that typed most recently comes last. */
  readonly #viewers = new Map<ProgramIo, Promise<void>>();
  /** The viewers that have missed output, and are owed a redraw. */
  readonly #behind = new WeakSet<ProgramIo>();

  constructor(size: TerminalSize, kept: OutputWriter) {
    this.#kept = kept;
    this.#terminal = newTerminal(size, SCROLLBACK_LINES);
    this.#terminal.loadAddon(this.#serializer);
    this.#terminal.onData((answer) => this.#answer(answer));
    this.#modes = trackModes(this.#terminal);
    const write = (bytes: Buffer, _encoding: string, done: () => void): void => this.#show(bytes, done);
    this.#display = Object.assign(new Writable({ write }), size);
    this.io = { stdin: this.#keyboard, stdout: this.#display, stderr: this.#display, onSuspend: () => this.#suspend() };
    kept.resize(size);
  }

  /** Shows the screen on `viewer`, and passes its keys and its size on. Returns the function that ends that. */
  attach(viewer: ProgramIo): () => void {
    const left = deferred();
    const catchUp = (): unknown => this.#behind.has(viewer) && this.#redraw(viewer);
    const resize = (): void => this.#resize(terminalSize(viewer.stdout));
    const type = (keys: Buffer): void => {
      this.#viewers.delete(viewer);
      this.#viewers.set(viewer, left.promise);
      resize();
      if (this.#keyboard.write(keys)) return;
      viewer.stdin?.pause();
      this.#keyboard.once("drain", () => viewer.stdin?.resume());
    };
    resize();
    this.#redraw(viewer);
    this.#viewers.set(viewer, left.promise);
    viewer.stdout.on("resize", resize).on("drain", catchUp);
    viewer.stdin?.on("data", type);
    return () => {
      this.#viewers.delete(viewer);
      viewer.stdout.off("resize", resize).off("drain", catchUp);
      viewer.stdin?.off("data", type);
      left.resolve();
    };
  }

  #show(bytes: Buffer, done: () => void): void {
    this.#kept.write("stdout", bytes);
    // Viewers get the bytes only once they are on the emulated screen, so that a redraw neither lacks nor repeats them.
    for (const piece of piecesOf(bytes)) this.#terminal.write(piece, () => this.#pass(piece));
    this.#terminal.write("", done);
  }

  #pass(bytes: Buffer): void {
    for (const viewer of this.#viewers.keys()) {
      if (viewer.stdout.writableNeedDrain) this.#behind.add(viewer);
      else viewer.stdout.write(bytes);
    }
  }

  /** Programs ask their terminal questions, such as where the cursor is. With a viewer, its own terminal answers. */
  #answer(answer: string): void {
    // A program that asks and never reads must not fill this process's memory.
    if (this.#viewers.size === 0 && !this.#keyboard.writableNeedDrain) this.#keyboard.write(answer);
  }

  #resize(size: TerminalSize | undefined): void {
    if (!size || (size.rows === this.#display.rows && size.columns === this.#display.columns)) return;
    this.#terminal.resize(size.columns, size.rows);
    this.#kept.resize(size);
    Object.assign(this.#display, size).emit("resize");
  }

  /** Ctrl-Z suspends the viewer that typed it. With no viewer, the program goes on at once. */
  async #suspend(): Promise<void> {
    const [viewer, left] = [...this.#viewers].at(-1) ?? [];
    await Promise.race([viewer?.onSuspend?.(), left]);
    if (viewer) this.#redraw(viewer);
  }

  #redraw(viewer: ProgramIo): void {
    this.#behind.delete(viewer);
    viewer.stdout.write(CLEAR + this.#serializer.serialize() + this.#modes());
  }
}
