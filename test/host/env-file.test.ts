import { execFileSync, spawn } from "node:child_process";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { readEnvFiles } from "../../src/host/env-file.js";
import { scratchFolder } from "../support/scratch.js";

function read(...contents: (string | Uint8Array)[]) {
  const folder = scratchFolder({ ...contents });
  return readEnvFiles(
    contents.map((_, index) => join(folder, String(index))),
    { FROM_HOST: "host's" },
  );
}

function noticesOn(content: string) {
  const [folder, notices] = [scratchFolder({ ".env": content }), []];
  readEnvFiles([join(folder, ".env")], {}, (notice) => notices.push(notice.slice(folder.length + 1)));
  return notices;
}

describe("an env file", () => {
  it.each([
    ["A=b", "b"],
    ["A=", ""],
    ["A=b=c", "b=c"],
    ["A=b # stays, as in Docker", "b # stays, as in Docker"],
    ["A=$HOME", "$HOME"],
    ['A=say "hi"', 'say "hi"'],
    ['A="one" "two"', '"one" "two"'],
    ['A="unclosed', '"unclosed'],
    ["export A=b", "b"],
    ["  A = b \t", "b"],
    ['A=" b "', " b "],
    ["A='b' # a comment", "b"],
    ['A="a \\"b\\" \\n"', 'a "b" \\n'],
    ["A=   # optional", ""],
    ["A= #optional", ""],
    ["A = # optional", ""],
    ["A=#fff", "#fff"],
    ["A = #fff", "#fff"],
    ["A=b= # c", "b= # c"],
    [
      'A="-----BEGIN KEY-----\r\n# b=\r\n\r\n-----END KEY-----" # ours',
      "-----BEGIN KEY-----\n# b=\n\n-----END KEY-----",
    ],
    ["A='b\n\"c\\'", 'b\n"c\\'],
  ])("reads %j", (line, value) => {
    expect(read(line)).toEqual({ A: value });
  });

  it("copies a bare name from the host, if it is set there", () => {
    expect(read("FROM_HOST\nUNSET\nconstructor\n# note\n\n")).toEqual({ FROM_HOST: "host's" });
  });

  it("does not join lines for a quote that is never closed", () => {
    expect(read('A="b\nB="c"\nC=\n')).toEqual({ A: '"b', B: "c", C: "" });
    expect(() => read('A="b\nc"\n\nno value')).toThrow("line 4: this is not NAME=value");
  });

  it("names the lines that other tools would read differently, and quotes none", () => {
    const braces = ["$", "{USER}"].join("");
    const lines = ["PORT=5432 # hush", `URL="db://${braces}@hush"`, "B=$HOME", 'C="a\\nhush"', "D='hush"];
    expect(noticesOn(lines.join("\n"))).toEqual([
      expect.stringMatching(/^.env, line 1: the text after # is part of the value/),
      expect.stringMatching(/^.env, line 5: the quote is never closed/),
      expect.stringMatching(/^.env, lines 2, 3: nothing after \$ is expanded/),
      expect.stringMatching(/^.env, line 4: \\n stays two characters/),
    ]);
    expect(noticesOn(lines.join("\n")).join()).not.toContain("hush");
    expect(noticesOn("A=b # c\n".repeat(9))).toEqual([expect.stringContaining("lines 1, 2, 3, 4, 5 and 4 more:")]);
    expect(noticesOn(`A="b # c" # d\nB='${braces}'\nC=pa$$w0rd#1\nD= # none`)).toEqual([]);
  });

  it("names the line of a Latin-1 value, and ignores a Latin-1 comment", () => {
    expect(read(Buffer.from("# café\nA='b' # café", "latin1"))).toEqual({ A: "b" });
    expect(() => read(Buffer.from("A=b\nB=café", "latin1"))).toThrow("line 2: a character here is not valid UTF-8");
  });

  it("reads a quoted value of 12 MB", () => {
    expect(read(`A="${"x".repeat(12_000_000)}"`).A).toHaveLength(12_000_000);
  });

  it("is overridden by a later one", () => {
    expect(read("A=1\nB=1", "B=2")).toEqual({ A: "1", B: "2" });
  });

  const windows = "\uFEFFA=é\r\nB=2\r\n";
  it.each([
    ["UTF-8", Buffer.from(windows)],
    ["UTF-16LE", Buffer.from(windows, "utf16le")],
    ["UTF-16BE", Buffer.from(windows, "utf16le").swap16()],
  ])("may be %s with a BOM and CRLF", (_, bytes) => {
    expect(read(bytes)).toEqual({ A: "é", B: "2" });
  });

  it("may be a named pipe, but is refused if no writer comes", () => {
    const pipe = join(scratchFolder(), "pipe");
    execFileSync("mkfifo", [pipe]);
    spawn("sh", ["-c", '{ echo A=b; sleep 0.05; echo B=c; } >"$0"', pipe]);
    expect(readEnvFiles([pipe], {})).toEqual({ A: "b", B: "c" });
    const wait = vi.spyOn(Atomics, "wait").mockReturnValue("timed-out");
    onTestFinished(() => wait.mockRestore());
    expect(() => readEnvFiles([pipe], {})).toThrow("nothing wrote to it for 30 s");
  });

  it("is refused past 16 MB, even when it has no end", () => {
    expect(() => readEnvFiles(["/dev/zero"], {})).toThrow(/larger than 16 MB/);
  });
});
