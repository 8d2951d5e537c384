// What a detached run does on any runtime. test/contract/detached.test.ts has the rest.
import { existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { findRun, ps, run as runToEnd, startRun } from "../../dist/index.js";
import { detach, stopWithTest, untilExists } from "../support/detached.js";
import { CHECKOUT } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeOnOneRuntime } from "../support/needs.js";
import { outputOf, run } from "../support/process.js";
import { processesWith } from "../support/processes.js";
import { newMarker, originsReceived } from "../support/received.js";
import { openShell } from "../support/terminal.js";
import { workflow } from "../workflow/files.js";

describeOnOneRuntime("a detached run", (runtime) => {
  const newMachine = (files = {}) => stopWithTest(new Machine({ runtime, files }));

  it.each([
    [["--egress", "a..b", "--", "true"], 125, /a\.\.b/],
    [["--setup", "echo preparing; exit 9", "--", "true"], 125, /^preparing\n.*failed with exit code 9/s],
    [["--audit-log", "/dev/stdout", "--", "true"], 125, /cannot write its audit log to \/dev\/stdout/],
    [["--", "no-such-program"], 127, /no-such-program/],
  ])("reports a fault before its program starts, and prints no id: %j", async (args, code, message) => {
    expect(await newMachine().harness(["run", "-d", ...args])).toEqual({
      code,
      stdout: "",
      stderr: expect.stringMatching(message),
    });
  });

  it.each(["SIGINT", "SIGKILL"] as const)("ends if the command that starts it gets %s first", async (signal) => {
    const machine = newMachine();
    await using starting = machine.start([
      "run",
      "-d",
      "--setup",
      "echo preparing; exec sleep 600",
      "--",
      "touch",
      "ran",
    ]);
    await starting.waitFor("preparing");
    expect((await machine.harness(["exec", machine.lastRunId(), "--", "true"])).stderr).toContain("still starting");
    expect((await starting.stop(signal)).stdout).toBe("");
    expect((await machine.harness(["wait", machine.lastRunId()])).code).toBe(signal === "SIGINT" ? 130 : 143);
    expect(existsSync(join(machine.workspace, "ran"))).toBe(false);
  });

  it("takes over piped input and a shell's <(...), and writes its result file before wait returns", async () => {
    const machine = newMachine();
    const line = `id=$(echo piped | "$@" run -d -e <(echo A=b) --result-file result.json -- sh -c 'cat; echo $A')
      "$@" wait $id --json && cat result.json && "$@" logs $id`;
    const printed = await outputOf(["bash", "-c", line, "bash", ...machine.cli], machine.spawnOptions());
    expect(printed).toMatch(/"exitCode": 0\n}\n.*"status": "succeeded".*}\npiped\nb$/s);
  });

  it("keeps only its newest output, and says so", async () => {
    const machine = newMachine();
    const id = await detach(machine, [], "seq 3500000");
    await machine.harness(["wait", id]);
    const { stdout, stderr } = await machine.harness(["logs", id]);
    const numbers = stdout.split("\n").slice(1, -1).map(Number);
    expect(numbers.every((number, at) => number === 3_500_001 - numbers.length + at)).toBe(true);
    expect(stdout.length).toBeGreaterThan(8_000_000);
    expect(stderr).toContain("only its last 8 to 16 MiB");
    const folder = join(machine.runsFolder, id);
    const sizes = readdirSync(folder)
      .filter((name) => name.startsWith("output"))
      .map((name) => statSync(join(folder, name)).size);
    expect(sizes.reduce((sum, size) => sum + size)).toBeLessThanOrEqual(16 * 2 ** 20);
  });

  it("is stopped by `stop` or by its time limit, and says which", async () => {
    const machine = newMachine();
    const stopped = await detach(machine, [], "sleep 600");
    expect(await machine.harness(["stop", stopped, "nobody"])).toMatchObject({ code: 125 });
    expect(ps({ env: machine.env })).toMatchObject([{ id: stopped, state: "running" }]);
    expect(await machine.harness(["stop", stopped])).toMatchObject({ code: 0 });
    const limited = await detach(machine, ["--timeout", "1"], "sleep 600");
    expect(await machine.harness(["attach", limited])).toMatchObject({
      code: 124,
      stderr: expect.stringContaining("time limit of 1 s"),
    });
    expect(await machine.harness(["wait", limited])).toEqual({
      code: 124,
      stdout: "",
      stderr: "harness: The run reached its time limit of 1 s.\n",
    });
    expect((await machine.harness(["ps", "-a"])).stdout).toMatch(
      new RegExp(`${limited} .*exited 124.*\n${stopped} .*exited 143`),
    );

    // A power cut can leave the outcome empty. The audit log still has the exit code.
    writeFileSync(join(machine.runsFolder, limited, "outcome.json"), "");
    expect(ps({ env: machine.env, all: true }).map(({ id }) => id)).toContain(limited);
    expect(await machine.harness(["wait", limited])).toMatchObject({ code: 124 });
  });

  it("gives a further program variables but no secret's value, and lists it in the audit", async () => {
    const machine = newMachine();
    const env = { TOKEN: "real-value-of-the-token", OWN: "mine" };
    const id = await detach(machine, ["--env", "TOKEN", "--secret", "TOKEN@allowed.test"], "sleep 600", { env });
    const exec = (...flags: string[]) =>
      machine.harness(["exec", id, ...flags, "--", "sh", "-c", "echo $A $OWN"], { env });
    expect(await exec("--env", "A=b=c", "--env", "OWN")).toEqual({ code: 0, stdout: "b=c mine\n", stderr: "" });
    expect(await exec("--env", "TOKEN")).toMatchObject({ code: 125, stderr: expect.stringContaining("is a secret") });
    expect(JSON.stringify(machine.auditLog())).not.toMatch(/b=c|real-value/);

    await machine.harness(["exec", id, "--", "sh", "-c", "exit 4", "<b>\x1b[2J", "x".repeat(300)]);
    const [shown, report] = await Promise.all(["show", "report"].map((view) => machine.harness(["audit", view, id])));
    expect(shown.stdout).toMatch(/EXEC.*\n.* 0 +sh -c echo \$A \$OWN\n.* 4 +sh -c exit 4 <b>\\u\{1b\}\[2J x{179}…\n/);
    expect(report.stdout).toMatch(/Run with exec.*sh -c exit 4 &[^;]+;b&/s);
  });

  it("ends a further program whose client is killed, and goes on", async () => {
    const [machine, marker] = [newMachine(), newMarker()];
    const id = await detach(machine, [], "sleep 600");
    await using client = machine.start([
      "exec",
      id,
      "--",
      "sh",
      "-c",
      `trap '' HUP TERM; echo up; sleep 600; : ${marker}`,
    ]);
    await client.waitFor("up");
    await client.stop("SIGKILL");
    await expect.poll(() => processesWith(marker)).toEqual([]);
    const head = await run(
      ["sh", "-c", '"$@" -- yes | head -n 1', "sh", ...machine.cli, "exec", id],
      machine.spawnOptions(),
    );
    expect(head).toEqual({ code: 0, stdout: "y\n", stderr: "" });
  });

  it("puts its questions to whoever attaches, and shows old output on a terminal as text", async () => {
    const [machine, marker] = [newMachine(), newMarker()];
    const script = String.raw`printf '\033[31mred\033[2J\033c\n'; curl -s http://other.test/${marker}`;
    const id = await detach(machine, ["--egress", "allowed.test", "--egress-mode", "ask"], script);
    await using shell = await openShell(machine);
    await shell.type(`harness attach ${id}; echo code=$?`);
    await shell.shows(/harness attach.*\nred.*wants to reach other.test:80|wants to reach other.test:80.*red/s);
    expect(originsReceived(marker)).toEqual([]);
    // What is typed sooner counts as typed ahead.
    await sleep(400);
    await shell.type("o");
    await shell.shows(/harness attach.*hello from other.test.*code=0/s);
  });

  it("answers a program's questions to its terminal while nobody is attached", async () => {
    const machine = newMachine();
    const script = String.raw`stty -icanon -echo; printf 'ab\033[6n'; head -c 6 | tail -c 4; seq 100`;
    const stdout = new PassThrough().setEncoding("utf8");
    await runToEnd(
      { detach: true, command: ["sh", "-c", script] },
      { cwd: machine.workspace, env: machine.env, terminal: true, stdout },
    );
    expect(stdout.read()).toBe(`ab1;3R${Array.from({ length: 100 }, (_, at) => `${at + 1}\n`).join("")}`);
  });

  it("starts from harness.yaml, with its variables still out of the messages", async () => {
    const spec = {
      detach: true,
      command: "echo $WORD",
      env: { WORD: `\${WORD}` },
      sandbox: { volumes: [`\${FOLDER}:/data`] },
    };
    const machine = newMachine({ "harness.yaml": workflow(spec) });
    const apply = (FOLDER: string) =>
      machine.harness(["apply", "-f", "harness.yaml"], { env: { WORD: "hello", FOLDER } });
    expect((await apply("/no/such/secret-folder")).stderr).toContain(`Cannot mount \${FOLDER}`);
    const { stdout } = await apply(".");
    expect((await machine.harness(["logs", "-f", stdout.trim()])).stdout).toBe("hello\n");
  });

  it("outlives the program that starts it through the library, and is found again there", async () => {
    const [machine, marker] = [newMachine(), newMarker()];
    const { workspace: cwd, env } = machine;
    const spec = { detach: true, egress: [], command: ["sh", "-c", `${untilExists("done")}; echo bye; exit 6`] };
    const starter = `import { startRun } from ${JSON.stringify(join(CHECKOUT, "dist/index.js"))};
      const run = startRun(${JSON.stringify(spec)});
      console.log(await run.started(), run.detached, run.id);`;
    const printed = await outputOf([process.execPath, "--input-type=module", "-e", starter], machine.spawnOptions());
    expect(printed).toBe(`true true ${machine.lastRunId()}`);

    const found = findRun(machine.lastRunId(), { env });
    await found.allow("other.test");
    expect(await found.exec(`curl -s https://other.test/${marker}`)).toBe(0);
    expect(originsReceived(marker)).toHaveLength(1);
    expect(machine.auditLog().find(({ type }) => type === "policy")).toMatchObject({ by: "library" });
    machine.write({ done: "" });
    const stdout = new PassThrough().setEncoding("utf8");
    expect([await found.attach({ stdout }), await found.wait(), stdout.read()]).toEqual([6, 6, "bye\n"]);

    await expect(startRun(spec, { cwd, env, onRecord() {} }).started()).rejects.toThrow("cannot use this onRecord");
    await expect(runToEnd(spec, { cwd, env, stdin: new PassThrough() })).rejects.toThrow("cannot use this stdin");
  });
});
