import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { schemaFaults } from "../audit/logs.js";
import { detach, ownerOf, stopWithTest, untilExists } from "../support/detached.js";
import { leftovers } from "../support/engine.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { run } from "../support/process.js";
import { isAlive, processesWith } from "../support/processes.js";
import { newMarker, originsReceived } from "../support/received.js";
import { openShell } from "../support/terminal.js";

/** Draws once, and again only for a new size or a key. So whatever a later viewer sees was redrawn by harness. */
const FULL_SCREEN = String.raw`
const out = process.stdout;
let keys = "";
const draw = () => out.write("\x1b[?1049h\x1b[2J\x1b[3;5Hsize " + out.columns + "x" + out.rows + "\x1b[5;1Hkeys " + keys + ".");
process.stdin.setRawMode(true).on("data", (key) => {
  if (key[0] === 26) return process.kill(0, "SIGTSTP");
  if (key[0] === 113) process.exit(7);
  keys += key;
  draw();
});
out.on("resize", draw);
draw();`;

describeEachRuntime("a detached run", (runtime) => {
  it("is listed, joined under its own policy and log, and keeps its output and exit code", async () => {
    const [machine, marker] = [
      new Machine({ runtime, ordinaryUser: true, files: { ".env": "WHO=main" } }),
      newMarker(),
    ];
    const server = `node -e 'http.createServer((_, r) => r.end("served")).listen(8123, () => console.log("out"))' ${marker}`;
    const script = `echo private >/tmp/note; echo err >&2; ${server} & ${untilExists("done")}; exit 3`;
    const id = await detach(machine, ["--egress", "allowed.test", "--name", "job", "-e", ".env"], script);
    const exec = (line: string, options?) => machine.harness(["exec", "job", "--", "sh", "-c", line], options);

    const listed = JSON.parse((await machine.harness(["ps", "--json"])).stdout);
    expect(listed).toMatchObject([{ id, name: "job", state: "running", detached: true, runtime, program: "sh" }]);
    await using following = machine.start(["logs", "-f", id]);
    await following.waitFor("out");

    const look = `cat - /tmp/note; echo $WHO; curl -s localhost:8123; grep -al ${marker.slice(1)} /proc/[0-9]*/cmdline | wc -l >&2; exit 5`;
    const seen = await exec(look, { input: "piped\n" });
    expect(seen).toMatchObject({ code: 5, stdout: "piped\nprivate\nmain\nserved" });
    // The main shell and its server, besides this command's own shell.
    expect(Number(seen.stderr)).toBeGreaterThanOrEqual(3);

    const fetchBoth = (step: string) =>
      exec(`curl -s https://allowed.test/${marker}/${step} https://other.test/${marker}/${step}`);
    await fetchBoth("before");
    await machine.harness(["allow", id, "other.test"]);
    await fetchBoth("after");
    expect(originsReceived(marker).map(({ host, url }) => `${host} ${url?.split("/")[2]}`)).toEqual([
      "allowed.test before",
      "allowed.test after",
      "other.test after",
    ]);

    await using waiting = machine.start(["wait", id]);
    await using lingering = machine.start(["exec", id, "--", "sh", "-c", "touch done; sleep 600"]);
    expect([(await waiting.done).code, (await lingering.done).code]).toEqual([3, 137]);
    for (const logs of [await following.done, await machine.harness(["logs", "job"])]) {
      expect(logs).toEqual({ code: 0, stdout: "out\n", stderr: "err\n" });
    }
    expect(await machine.harness(["wait", "job"])).toEqual({ code: 3, stdout: "", stderr: "" });
    expect(await exec("true")).toMatchObject({ code: 125, stderr: expect.stringContaining("has ended") });

    const records = machine.auditLog();
    expect(records.find(({ type }) => type === "exec")).toMatchObject({ exec: 1, command: ["sh", "-c", look] });
    expect(records.filter(({ type }) => type === "exec-end").map(({ exitCode }) => exitCode)).toEqual([5, 56, 0, 137]);
    expect(schemaFaults(records)).toEqual([]);
    expect((await machine.harness(["audit", "verify", id])).code).toBe(0);
    expect(isAlive(ownerOf(machine, id))).toBe(false);
  });

  it("outlives its terminal, and is redrawn, resized, suspended and left from others", async () => {
    const machine = stopWithTest(new Machine({ runtime, files: { "app.js": FULL_SCREEN } }));
    {
      await using first = await openShell(machine);
      await first.type(`harness ${machine.runArgs.join(" ")} -d --name app -- node app.js && harness attach app`);
      await first.shows("size 200x100");
      await first.press("a");
      await first.shows("keys a.");
    }
    await using shell = await openShell(machine);
    await shell.type("harness attach app");
    await shell.shows(/^size 200x100\n\nkeys a\./);
    await shell.resize(90, 30);
    await shell.shows("size 90x30");

    await shell.press("C-z");
    await shell.shows(/Stopped.*attach app/);
    await shell.type("fg");
    await shell.shows(/^size 90x30/);
    await shell.press("b");
    await shell.shows("keys ab.");

    await shell.press("C-\\");
    await shell.shows("The run goes on");
    await shell.type("clear; harness exec app; echo shell=$?");
    await expect.poll(() => machine.auditLog().at(-1).type).toBe("exec");
    await shell.type("stty size; exit 4");
    await shell.shows(/30 90.*shell=4/s);

    await shell.type("harness attach app; echo app=$?");
    await shell.shows("keys ab.");
    await shell.press("q");
    await shell.shows("app=7");
    expect((await machine.harness(["logs", "app"])).stdout).toBe("\n\n    size 90x30\n\nkeys ab.\n");
  });

  it("is out of reach of other users and of sandboxes, and takes its sandbox along when it is killed", async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    const id = await detach(machine, ["--egress", "allowed.test"], `echo secret; sleep 600; : ${marker}`);
    const folder = join(machine.runsFolder, id);
    await expect.poll(() => readdirSync(folder)).toContain("output-v1.1");
    const modes = ["", "control.sock", "output-v1.1"].map((name) => statSync(join(folder, name)).mode & 0o777);
    expect(modes).toEqual([0o700, 0o600, 0o600]);
    const tryBoth = (path: string) =>
      `cat ${path}/output-v1.1; socat -u /dev/null UNIX:${path}/control.sock && echo connected`;
    expect((await run(["sh", "-c", tryBoth(folder)])).stdout).toMatch(/secret\nconnected\n/);
    expect((await run(["sh", "-c", tryBoth(folder)], { uid: 4242, gid: 4242, cwd: "/" })).stdout).toBe("");
    const inside = await machine.sandbox(
      ["-v", `${machine.home}:/host`],
      `ls -A /host; ${tryBoth(`/host/.local/state/harness/runs/${id}`)}`,
    );
    expect(inside.stdout).toMatch(/^(\.\w+\n)*\.local\n$/);

    process.kill(ownerOf(machine, id), "SIGKILL");
    await expect.poll(() => processesWith(marker)).toEqual([]);
    await expect.poll(() => leftovers(id)).toEqual([]);
    expect(await machine.harness(["wait", id])).toMatchObject({
      code: 125,
      stderr: expect.stringContaining("was killed"),
    });
    expect((await machine.harness(["logs", id])).stdout).toBe("secret\n");
    expect(JSON.parse((await machine.harness(["ps", "-a", "--json"])).stdout)).toMatchObject([{ id, state: "killed" }]);
  });
});

describeEachRuntime("a run in the foreground", (runtime) => {
  it("is suspended with its sandbox, resumed, joined, and ends as usual when its terminal closes", async () => {
    const machine = stopWithTest(new Machine({ runtime, files: { "app.js": FULL_SCREEN, ticks: "" } }));
    {
      await using shell = await openShell(machine);
      const ticking = "while sleep 0.02; do echo >>ticks; done & exec node app.js";
      // This shell outlives the hang-up, to say how harness ended.
      machine.write({ "watch.sh": `trap : HUP; "$@" 2>errors; echo $? >code` });
      await shell.type(
        `sh watch.sh ${[...machine.cli, ...machine.runArgs].join(" ")} -q --name app -- sh -c '${ticking}'`,
      );
      await shell.shows("size 200x100");
      await shell.press("C-z");
      await shell.shows("Stopped");
      const ticks = machine.read("ticks");
      await shell.type("sleep 0.3; echo back$?");
      await shell.shows("back0");
      expect(machine.read("ticks")).toBe(ticks);
      expect((await machine.harness(["ps"])).stdout).toMatch(/app +suspended/);
      for (const command of ["exec", "stop"]) {
        expect((await machine.harness([command, "app"])).stderr).toMatch(/is suspended.*`fg`/s);
      }

      await shell.type("fg");
      await expect.poll(() => machine.read("ticks")).not.toBe(ticks);
      await shell.press("a");
      await shell.shows("keys a.");
      expect(await machine.harness(["exec", "app", "--", "pwd"])).toMatchObject({ code: 0, stdout: "/workspace\n" });
      expect((await machine.harness(["attach", "app"])).stderr).toMatch(/not detached.*harness exec/s);
    }
    await expect.poll(() => machine.read("code")).toBe("129\n");
    expect(machine.read("errors")).toBe("");
    expect((await machine.harness(["wait", "app"])).code).toBe(129);
  });

  it("ends at `kill` while it is suspended", async () => {
    const machine = new Machine({ runtime });
    await using shell = await openShell(machine);
    await shell.type(`set -b; harness ${machine.runArgs.join(" ")} -- sh -c 'echo up$?; exec sleep 600'`);
    await shell.shows("up0");
    await shell.press("C-z");
    await shell.shows("Stopped");
    await shell.type("kill %1");
    await shell.shows("Terminated");
    expect(machine.auditLog().at(-1)).toMatchObject({ type: "end", exitCode: 143 });
  });
});
