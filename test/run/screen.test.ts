// The emulated terminal of a detached run reads whatever a sandbox prints.
import { type PassThrough, Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { untilLeaveKey } from "../../src/run/control/join.js";
import { newTerminal } from "../../src/run/detached/emulator.js";
import { OutputWriter } from "../../src/run/detached/kept.js";
import { Screen } from "../../src/run/detached/screen.js";
import { Transcript } from "../../src/run/detached/transcript.js";
import { scratchFolder } from "../support/scratch.js";

const SIZE = { rows: 24, columns: 80 };
const newScreen = () => new Screen(SIZE, new OutputWriter(scratchFolder()));
const show = (screen: Screen, text: string) => new Promise((resolve) => screen.io.stdout.write(text, resolve));

/** A viewer that takes each write only when the test lets it. */
function slowViewer() {
  const [writes, waiting] = [[] as string[], [] as (() => void)[]];
  const write = (bytes: Buffer, _: string, done: () => void) => void [writes.push(String(bytes)), waiting.push(done)];
  const stdout = new Writable({ highWaterMark: 1, write });
  const take = async () => {
    waiting.shift()?.();
    await setImmediate();
  };
  return { io: { stdout, stderr: stdout }, writes, take };
}

describe("the emulated terminal", () => {
  it.each([
    ["S", " end\n"],
    ["T", " end\n"],
    ["L", "end\n"],
    ["M", "end\n"],
    ["I", `a${" ".repeat(78)}end\n`],
    ["Z", "end\n"],
    ["b", `${"a".repeat(81)}end\n`],
  ])("cuts the count of CSI %s to the screen's size", async (final, text) => {
    const transcript = new Transcript();
    const drawn = await transcript.draw([{ kind: "stdout", bytes: Buffer.from(`a\x1b[2147483647${final}end`) }]);
    expect(drawn + transcript.rest()).toBe(text);
  });

  it("does not let one cell or one line grow without end", async () => {
    const terminal = newTerminal(SIZE, 0);
    const link = "\x1b]8;;https://example.com\x07x\x1b]8;;\x07\r";
    await new Promise<void>((resolve) => terminal.write(`e${"\u0301".repeat(100)}\r\n${link.repeat(100)}`, resolve));
    expect(terminal.buffer.active.getLine(0)?.getCell(0)?.getChars()).toBe(`e${"\u0301".repeat(16)}`);
    expect(terminal.markers).toEqual([]);
  });

  it("drops its answers to a program that reads none", async () => {
    const screen = newScreen();
    await show(screen, "\x1b[c".repeat(100_000));
    const keyboard = screen.io.stdin as PassThrough;
    expect(keyboard.writableLength).toBeLessThan(2 * keyboard.writableHighWaterMark);
    expect(String(keyboard.read(7))).toBe("\x1b[?1;2c");
  });

  it("gives a later viewer the modes that the program has set, key encodings too", async () => {
    const [screen, viewer] = [newScreen(), slowViewer()];
    await show(screen, "\x1b[?25l\x1b[>4;2m\x1b[>1u\x1b[>7u\x1b[<u");
    screen.attach(viewer.io);
    expect(viewer.writes[0]?.split("\x1b[").slice(-4)).toEqual(["?25l", ">4;2m", "<16u", ">1u"]);
  });

  it("redraws a slow viewer once, and only if it has missed output", async () => {
    const [screen, viewer] = [newScreen(), slowViewer()];
    screen.attach(viewer.io);
    await viewer.take();
    expect(viewer.writes).toHaveLength(1);

    for (const text of ["seen ", "missed"]) await show(screen, text);
    for (let turn = 0; turn < 3; turn++) await viewer.take();
    expect(viewer.writes.slice(1)).toEqual(["seen ", expect.stringContaining("seen missed")]);
  });
});

it.each(["\x1c", "\x1b[27;5;92~", "\x1b[92;5u", "\x1b[92;133u", "\x1b[92;69:1u"])(
  "attach is left by %j",
  async (key) => {
    const keys = untilLeaveKey(() => keys.push(null));
    keys.write(`before${key}after`);
    expect((await keys.toArray()).join("")).toBe("before");
  },
);
