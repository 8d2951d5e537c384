/**
 * The terminal emulator behind `attach` and `logs`. It reads a sandbox's output in the process that enforces the run's
 * limits, so no output may make it spend time or memory out of proportion to its size. xterm.js has no such bounds.
 */
import { Terminal } from "@xterm/headless";
import type { TerminalSize } from "../../runtimes/runtime.js";

/** xterm.js lets timers and signals in only between writes, so output is written in pieces. */
export const PIECE_BYTES = 4096;
/** The sequences that repeat a step as often as they are told, and what bounds a count that is of any use. */
const REPEATING = { S: "rows", T: "rows", L: "rows", M: "rows", I: "cols", Z: "cols", b: "cols" } as const;
const HYPERLINK = 8;
/** How many combining characters one cell takes. */
const MAX_COMBINING = 16;
/** Private modes that xterm.js does not serialize: the cursor's visibility, and how mouse events are encoded. */
const UNSERIALIZED_MODES = [25, 1005, 1006, 1015];
const MODIFY_OTHER_KEYS = 4;
const MAX_KEYBOARD_MODES = 16;

/** The public interface can drop a sequence, but not change it. */
interface Core {
  registerCsiHandler(id: { final: string }, handle: (sequence: { params: Int32Array }) => boolean): unknown;
  /** The lowest bit of the result says that the character joins the preceding cell. */
  unicodeService: { charProperties(codePoint: number, preceding: number): number };
}

export function newTerminal({ rows, columns }: TerminalSize, scrollback: number): Terminal {
  const terminal = new Terminal({ rows, cols: columns, scrollback, allowProposedApi: true, logLevel: "off" });
  const core = (terminal as unknown as { _core: Core })._core;
  for (const [final, bound] of Object.entries(REPEATING)) {
    core.registerCsiHandler({ final }, ({ params }) => {
      params[0] = Math.min(params[0] ?? 0, terminal[bound]);
      // The emulator's own handler comes next.
      return false;
    });
  }
  // Every link would be remembered until its line scrolls away, and neither a redraw nor a transcript shows links.
  terminal.parser.registerOscHandler(HYPERLINK, () => true);
  limitCombining(core);
  return terminal;
}

/**
 * Follows the modes that a redraw would lose. Among them are the key encodings by which an agent tells Shift-Enter from
 * Enter: kitty's stack, and xterm's modifyOtherKeys. Returns a function that gives the sequences that set them again.
 */
export function trackModes({ parser }: Terminal): () => string {
  const modes = new Map<number | "otherKeys", string>();
  let keyboard: string[] = [];
  const watch = (prefix: string, final: string, note: (params: number[]) => unknown): unknown =>
    parser.registerCsiHandler({ prefix, final }, (params) => {
      note(params.flat());
      return false;
    });
  for (const final of ["h", "l"]) {
    watch("?", final, (params) => {
      for (const mode of UNSERIALIZED_MODES) if (params.includes(mode)) modes.set(mode, `\x1b[?${mode}${final}`);
    });
  }
  watch(">", "m", ([resource, level = 0]) => {
    if (resource === MODIFY_OTHER_KEYS) modes.set("otherKeys", `\x1b[>${resource};${level}m`);
  });
  watch(">", "u", ([flags]) => {
    keyboard = [...keyboard, `\x1b[>${flags}u`].slice(-MAX_KEYBOARD_MODES);
  });
  watch("<", "u", ([count]) => keyboard.splice(-(count || 1)));
  // A viewer that is redrawn may have the stack already, so it is emptied first.
  return () => [...modes.values(), `\x1b[<${MAX_KEYBOARD_MODES}u`, ...keyboard].join("");
}

export function* piecesOf(bytes: Buffer): Generator<Buffer> {
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.subarray(at, at + PIECE_BYTES);
}

/** A combining character beyond the limit starts a cell of its own. */
function limitCombining({ unicodeService }: Core): void {
  const propertiesOf = unicodeService.charProperties.bind(unicodeService);
  let joined = 0;
  unicodeService.charProperties = (codePoint, preceding) => {
    const properties = propertiesOf(codePoint, joined < MAX_COMBINING ? preceding : 0);
    joined = properties & 1 ? joined + 1 : 0;
    return properties;
  };
}
