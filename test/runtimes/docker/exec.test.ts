import { Writable } from "node:stream";
import { expect, it, onTestFinished } from "vitest";
import { docker, leftovers } from "../../support/engine.js";
import { LAB_IMAGE } from "../../support/lab.js";
import { describeInLab } from "../../support/needs.js";
import { scratchFolder } from "../../support/scratch.js";
import { newId, onTerminal, openSandbox, shell } from "./direct.js";

const TERMINAL = { terminal: true, stdin: true };

describeInLab("a program beside a run's main one", () => {
  it("sees main's files, servers and processes, runs alike in a spare shell, and ends with the sandbox", async () => {
    await using box = await openSandbox({ main: shell("echo hi >note; httpd -p 8000; echo up; sleep 600") });
    const main = box.start("main");
    await expect.poll(() => main.output.stdout).toBe("up\n");
    const processes = () => docker("top", `harness-${box.runId}`);
    expect(await processes()).not.toContain("harness-spare");

    const script = 'cat; env | grep -v "^HARNESS_EXEC_ID" | sort; pwd; printf "[%s]" "$@"; echo oops >&2; exit 3';
    const argv = ["sh", "-c", script, "sh", "it's\n$HOME\\", ""];
    const probe = shell("", { argv, env: { A: "a 'b'\n$1" }, cwd: "/tmp", stdin: true });
    const afresh = await box.exec(probe, "in\n");
    expect(afresh).toMatchObject({
      code: 3,
      stderr: "oops\n",
      stdout: expect.stringMatching(/^in\n.*\/tmp\n\[it's\n\$HOME\\]\[]$/s),
    });
    await expect.poll(processes).toContain("harness-spare");
    expect(await box.exec(probe, "in\n")).toEqual(afresh);

    const seen = await box.exec(shell("cat note; curl -s 127.0.0.1:8000/note; ps -o args | grep ^sleep"));
    expect(seen.stdout).toBe("hi\nhi\nsleep 600\n");
    expect(await box.exec(shell("", { argv: ["absent"] }))).toMatchObject({
      code: 127,
      stderr: expect.stringContaining("not found"),
    });
    expect(await box.exec(shell("", { cwd: "/absent" }))).toMatchObject({
      code: 126,
      stderr: expect.stringContaining("cannot enter"),
    });
    expect((await box.exec(shell("", { argv: ["env"], env: { "app.mode": "é" } }))).stdout).toContain("app.mode=é");
    for (const signal of ["KILL", "STOP"]) {
      await expect.poll(processes).toContain("harness-spare");
      await docker(
        "exec",
        `harness-${box.runId}`,
        "sh",
        "-c",
        `kill -${signal} $(ps -o pid,args | awk '/[h]arness-spare/ { print $1 }')`,
      );
      expect(await box.exec(shell("echo ran"))).toEqual({ code: 0, stdout: "ran\n", stderr: "" });
    }

    const last = box.exec(shell("echo up; sleep 600"));
    await expect.poll(() => last.output.stdout).toBe("up\n");
    await (await main.program).signal("SIGKILL");
    expect((await last).code).toBe(137);
  });

  it("has a sized terminal and its own job control, and a hang-up or a kill ends its jobs too", async () => {
    await using box = await openSandbox({ main: shell("sleep 600") });
    await box.start("main").program;
    const open = (program) => onTerminal((io) => box.sandbox.exec(program, io));
    const sized = await open(shell("", { ...TERMINAL, argv: ["stty", "size"] }));
    expect([await sized.exited, sized.text]).toEqual([0, "31 97\r\n"]);

    for (const [signal, code] of [
      ["SIGHUP", 129],
      ["SIGKILL", 137],
    ] as const) {
      const user = await open(shell("", { ...TERMINAL, argv: ["sh"] }));
      user.type("sleep 701 &\nsh -c 'echo wait$((1+1)); sleep 702'\n");
      await expect.poll(() => user.text).toContain("wait2");
      user.type("\x1a");
      await expect.poll(() => user.text).toContain("Stopped");
      Object.assign(user.stdout, { rows: 20, columns: 90 }).emit("resize");
      await expect.poll(() => user.type("stty size\n") && user.text).toContain("20 90");
      await user.signal(signal);
      expect([await user.exited, user.suspensions]).toEqual([code, 0]);
      await expect.poll(() => docker("top", `harness-${box.runId}`)).not.toMatch(/sleep 70/);
    }
  });
});

describeInLab("a program with a terminal that stops", () => {
  const SCRIPT =
    "trap 'exit 42' TERM; echo up; head -n1 | tr a-z A-Z; sleep 1; kill -STOP $$; stty size; kill -TSTP 0; sleep 600";

  it.each(["main", "exec"])("as %s is suspended each time, goes on with its group, and can be ended", async (kind) => {
    const program = shell(SCRIPT, TERMINAL);
    await using box = await openSandbox(kind === "main" ? { main: program } : {});
    const user = await onTerminal((io) =>
      kind === "main" ? box.sandbox.start("main", io) : box.sandbox.exec(program, io),
    );
    const state = () => docker("inspect", "-f", "{{.State.Status}}", `harness-${box.runId}`);
    await expect.poll(() => docker("top", `harness-${box.runId}`)).toMatch(/\d +tr a-z/);
    user.type("\x1a");
    await expect.poll(() => user.suspensions).toBe(1);
    const thaw = await box.sandbox.freeze();
    expect(await state()).toBe("paused");
    await thaw();
    user.resume();
    user.type("typed\n");
    await expect.poll(() => user.suspensions).toBe(2);
    expect(user.text).toContain("TYPED");
    Object.assign(user.stdout, { rows: 20, columns: 90 });
    user.resume();
    await expect.poll(() => user.suspensions).toBe(3);
    expect(user.text).toContain("20 90");
    await box.sandbox.freeze();
    await user.signal("SIGTERM");
    expect(await user.exited).toBe(42);
  });

  it("is noticed in an image without a shell, where exec still works", async () => {
    const image = newId();
    await docker("build", "--tag", image, scratchFolder({ Dockerfile: `FROM ${LAB_IMAGE}\nRUN ["rm", "/bin/sh"]` }));
    onTestFinished(() => docker("rmi", image));
    const main = shell("", { ...TERMINAL, argv: ["ash", "-c", "kill -STOP $$; read line; exit 5"] });
    await using box = await openSandbox({ software: { kind: "image", image }, main }, { expectsExec: true });
    const user = await onTerminal((io) => box.sandbox.start("main", io));
    expect(await box.exec(shell("", { argv: ["echo", "ran"] }))).toEqual({ code: 0, stdout: "ran\n", stderr: "" });
    const sleeper = box.exec(shell("", { argv: ["sleep", "600"] }));
    await expect((await sleeper.program).signal("SIGKILL")).rejects.toMatchObject({ code: "unsupported" });
    await expect.poll(() => user.suspensions).toBe(1);
    user.resume();
    user.type("\n");
    expect([await user.exited, (await sleeper).code]).toEqual([5, 137]);
  });
});

describeInLab("a sandbox whose output nobody reads", () => {
  it("closes all the same, even while it is frozen", async () => {
    await using box = await openSandbox({ main: shell("yes") });
    const [first, second] = [1, 2].map(() => new Writable({ write() {} }));
    const programs = [
      await box.sandbox.start("main", { stdout: first, stderr: first }),
      await box.sandbox.exec(shell("yes"), { stdout: second, stderr: second }),
    ];
    await expect.poll(() => first.writableLength * second.writableLength).toBeGreaterThan(0);
    await box.sandbox.freeze();
    await box.sandbox.close();
    expect(await Promise.all(programs.map(({ exited }) => exited))).toEqual([137, 137]);
    expect(await leftovers(box.runId)).toEqual([]);
  });
});
