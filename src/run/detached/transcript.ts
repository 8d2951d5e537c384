/** Turns what a program drew on its terminal into lines of plain text, as a person saw them. */
import type { IBuffer } from "@xterm/headless";
import { DEFAULT_TERMINAL_SIZE } from "../../runtimes/terminal.js";
import { newTerminal, PIECE_BYTES, piecesOf } from "./emulator.js";
import type { Frame } from "./kept.js";

/** It holds all the lines that one piece of output can scroll off the screen. */
const SCROLLBACK_LINES = 2 * PIECE_BYTES;

export class Transcript {
  readonly #terminal = newTerminal(DEFAULT_TERMINAL_SIZE, SCROLLBACK_LINES);
  /** For each row of the screen, the text that has been given out already. */
  #given: string[] = [];

  /** Draws the frames, and returns the lines that scrolled off the screen. */
  async draw(frames: Frame[]): Promise<string> {
    let text = "";
    for (const { kind, bytes } of joined(frames)) {
      if (kind === "size") {
        const { columns, rows } = JSON.parse(String(bytes));
        this.#terminal.resize(columns, rows);
      }
      for (const piece of kind === "stdout" ? piecesOf(bytes) : []) {
        await new Promise<void>((resolve) => this.#terminal.write(piece, resolve));
        text += this.#takeScrollback();
      }
    }
    return text;
  }

  /** The new or changed rows above the cursor, for a reader who follows the run. */
  finishedRows(): string {
    const { active } = this.#terminal.buffer;
    return active.type === "normal" ? this.#newRows(active, active.cursorY) : "";
  }

  /** All that is left on the screen. */
  rest(): string {
    const { normal, active } = this.#terminal.buffer;
    const trimmed = (text: string): string => text.trimEnd().replace(/.$/s, "$&\n");
    const text = trimmed(this.#newRows(normal, normal.length));
    this.#given = [];
    return active.type === "normal" ? text : text + trimmed(this.#newRows(active, active.length));
  }

  #takeScrollback(): string {
    const { normal } = this.#terminal.buffer;
    const text = this.#newRows(normal, normal.baseY);
    this.#given.splice(0, normal.baseY);
    // Setting it to nothing drops the lines that were just taken.
    for (const lines of normal.baseY > 0 ? [0, SCROLLBACK_LINES] : []) this.#terminal.options.scrollback = lines;
    return text;
  }

  #newRows(buffer: IBuffer, count: number): string {
    let text = "";
    for (let row = 0; row < count; row++) {
      const wraps = buffer.getLine(row + 1)?.isWrapped === true;
      const line = `${buffer.getLine(row)?.translateToString(true) ?? ""}${wraps ? "" : "\n"}`;
      if (line !== this.#given[row]) text += line;
      this.#given[row] = line;
    }
    return text;
  }
}

/** Joins neighbouring frames of output, since the emulator takes a turn of the event loop for each write. */
function joined(frames: Frame[]): Frame[] {
  const groups: Frame[][] = [];
  for (const frame of frames) {
    const last = groups.at(-1);
    if (frame.kind === "stdout" && last?.[0]?.kind === "stdout") last.push(frame);
    else groups.push([frame]);
  }
  return groups.map((group) => ({
    kind: (group[0] as Frame).kind,
    bytes: Buffer.concat(group.map(({ bytes }) => bytes)),
  }));
}
