// The runtime's own contract, as the library and its sessions use it.
import { once } from "node:events";
import { PassThrough, Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, it, vi } from "vitest";
import type { Program } from "../../../src/runtimes/plan.js";
import type { Sandbox } from "../../../src/runtimes/runtime.js";
import { describeUnless, lacksBubblewrap } from "../../support/needs.js";
import { newMarker } from "../../support/received.js";
import { scratchFolder } from "../../support/scratch.js";
import { commandLinesWith, groupOf, idle, processesWith } from "./processes.js";
import { open, shell } from "./sandbox.js";

describeUnless(lacksBubblewrap(), "a bubblewrap session", () => {
  let sandbox: Sandbox;

  async function exec(program: Program, stdin?: Readable) {
    const stdout = new PassThrough();
    const running = await sandbox.exec(program, { stdin, stdout, stderr: stdout });
    return { ...running, stdout };
  }

  async function outputOf(script: string, stdin?: Readable) {
    const { exited, stdout } = await exec(shell(script), stdin);
    return (await Promise.all([text(stdout), exited.then(() => stdout.end())]))[0];
  }

  beforeAll(async () => {
    const source = scratchFolder({ "seen/.env": "KEY=1", "seen/logs/audit": "text" });
    sandbox = await open({
      mounts: [
        { kind: "bind", source: `${source}/seen`, target: "/home/harness/.config/seen", readOnly: false },
        { kind: "hide", target: "/home/harness/.config/seen/.env", isFolder: false },
        { kind: "hide", target: "/home/harness/.config/seen/logs", isFolder: true },
      ],
      files: [
        { path: "/home/harness/.tool/run", content: "#!/bin/sh\necho ran", mode: 0o700 },
        { path: "/data/in/bytes", content: new Uint8Array([104, 105, 10]) },
      ],
    });
  });
  afterAll(() => sandbox.close());

  it("gives its user the plan's files and the folders above them", async () => {
    const script = "~/.tool/run; cat /data/in/bytes; touch ~/.tool/new ~/.config/new /data/in/new && echo writable";
    expect(await outputOf(script)).toBe("ran\nhi\nwritable\n");
  });

  it("shows what is hidden as empty and read-only", async () => {
    expect(await outputOf("cd ~/.config/seen; cat .env; ls logs; test -w .env || test -w logs || echo no")).toBe(
      "no\n",
    );
  });

  it("shares files between commands that run at once", async () => {
    await Promise.all([1, 2, 3, 4].map((n) => outputOf(`cat >/tmp/part${n}`, Readable.from([`${n}`]))));
    expect(await outputOf("cat /tmp/part*")).toBe("1234");
  });

  it("writes all of the output to a slow reader before it reports the end", async () => {
    let received = 0;
    const slow = new Writable({
      write: (chunk, _, done) =>
        setTimeout(() => {
          received += chunk.length;
          done();
        }, 2),
    });
    const { exited } = await sandbox.exec(shell("head -c 3000000 /dev/zero"), { stdout: slow, stderr: slow });
    expect([await exited, received]).toEqual([0, 3_000_000]);
  });

  it("keeps a server that one command started, for the next command and for a published port", async () => {
    const server = `require("net").createServer({ allowHalfOpen: true }, (s) => { console.log("client"); s.write("hello "); s.pipe(s) }).listen(8000)`;
    expect(await outputOf(`node -e '${server}' & echo started`)).toBe("started\n");
    await expect.poll(() => outputOf("bash -c 'head -c 6 </dev/tcp/127.0.0.1/8000'")).toBe("hello ");
    const socket = await sandbox.dial(8000);
    expect(await text(socket.end("again"))).toBe("hello again");
    await expect(sandbox.dial(8001)).rejects.toMatchObject({ code: "ECONNREFUSED" });
  });

  it("kills one command with all that it started, and no other", async () => {
    const [doomed, spared] = [newMarker(), newMarker()];
    await outputOf(`${idle(spared)} &`);
    const command = await exec(shell(`setsid ${idle(doomed)} & echo ready; wait`));
    await once(command.stdout, "data");
    await command.signal("SIGKILL");
    expect(await command.exited).toBe(137);
    expect(commandLinesWith(doomed)).toEqual([]);
    expect(commandLinesWith(spared)).not.toEqual([]);
  });

  it.each([
    ["SIGTERM", 143],
    ["SIGKILL", 137],
  ] as const)("delivers a %s that comes before the program has started", async (name, code) => {
    const command = await exec(shell("exec sleep 600"));
    await command.signal(name);
    expect(await command.exited).toBe(code);
  });

  it("takes 8,900 arguments, and states its limit past that", async () => {
    const words = (count: number) => Array.from({ length: count }, (_, index) => `w${index}`);
    const program = (count: number, more = {}) => ({ ...shell("", more), argv: ["true", ...words(count)] });
    expect(await (await exec(program(8900))).exited).toBe(0);
    const env = Object.fromEntries(words(3100).map((name) => [name, ""]));
    for (const large of [program(9000), program(0, { env })])
      await expect(exec(large)).rejects.toThrow("8,900 arguments");
    const long = { ...program(0, { terminal: true }), argv: ["true", "x".repeat(70_000), "x".repeat(70_000)] };
    await expect(exec(long)).rejects.toThrow("128 KiB of arguments");
  });

  it("refuses a NUL in a variable, which would end bubblewrap's option", async () => {
    await expect(exec(shell("true", { env: { A: "a\0b" } }))).rejects.toMatchObject({ code: "invalid-input" });
  });

  it("ends a command whose folder does not exist with 126 and the cause", async () => {
    const { exited, stdout } = await exec(shell("true", { cwd: "/missing" }));
    expect([await exited, stdout.setEncoding("utf8").read()]).toEqual([126, expect.stringContaining("/missing")]);
  });

  it("ends every process when it is closed", async () => {
    const marker = newMarker();
    const other = await open();
    const stdout = new PassThrough();
    const { exited } = await other.exec(shell(`echo ready; ${idle(marker)}`), { stdout, stderr: stdout });
    await once(stdout, "data");
    await Promise.all([other.close(), other.close()]);
    expect(await exited).toBe(137);
    await expect.poll(() => commandLinesWith(marker)).toEqual([]);
  });

  it("closes, and reports the end, though the caller never takes the output", async () => {
    const other = await open();
    const stalled = new Writable({ write: () => {} });
    const { exited } = await other.exec(shell("yes"), { stdout: stalled, stderr: stalled });
    await expect.poll(() => stalled.writableNeedDrain).toBe(true);
    await other.close();
    expect(await exited).toBe(137);
  });

  it("gives up on a starter that does not answer", async () => {
    const source = scratchFolder();
    const other = await open({ mounts: [{ kind: "bind", source, target: "/workspace", readOnly: true }] });
    process.kill(-groupOf(processesWith(source)[0]), "SIGSTOP");
    vi.useFakeTimers({ toFake: ["setInterval"] });
    const starting = other.exec(shell("true"), { stdout: new PassThrough(), stderr: new PassThrough() });
    vi.advanceTimersByTime(30_000).useRealTimers();
    await expect(starting).rejects.toThrow("did not answer within 30 s (step: start)");
    expect(await other.failed).toMatchObject({ code: "sandbox-failed" });
    await other.close();
    await expect.poll(() => commandLinesWith(source)).toEqual([]);
  });

  it("leaves nothing when it is aborted while it opens", async () => {
    const source = scratchFolder();
    const controller = new AbortController();
    const opening = open(
      { mounts: [{ kind: "bind", source, target: "/workspace", readOnly: true }] },
      controller.signal,
    );
    await expect.poll(() => commandLinesWith(source), { interval: 1 }).not.toEqual([]);
    controller.abort(new Error("cancelled"));
    await opening.then(
      (opened) => opened.close(),
      (error) => expect(error.message).toBe("cancelled"),
    );
    await expect.poll(() => commandLinesWith(source)).toEqual([]);
  });

  it("reports what bubblewrap could not mount", async () => {
    const opening = open({ mounts: [{ kind: "bind", source: "/missing", target: "/data", readOnly: true }] });
    await expect(opening).rejects.toMatchObject({
      code: "sandbox-failed",
      message: expect.stringContaining("/missing"),
    });
  });
});
