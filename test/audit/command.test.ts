import { existsSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { AuditLog } from "../../src/audit/log.js";
import { readJsonLines } from "../support/json-lines.js";
import { Machine } from "../support/machine.js";
import { allow, close, deny, endLog, ORDINARY, start, storeRun, writeLog } from "./logs.js";

function machineWith(entries = ORDINARY) {
  const machine = new Machine();
  const older = storeRun(machine.env, "kb1", { startedAt: "2020-01-01T00:00:00.000Z", name: "nightly" });
  writeLog([start(), allow(1, "old.test")], { file: older, runId: "kb1" });
  const log = writeLog(entries, {
    file: storeRun(machine.env, "kc2", { startedAt: new Date(Date.now() - 1).toISOString() }),
    runId: "kc2",
  });
  const audit = (...args: string[]) => machine.harness(["audit", ...args]);
  const json = async (...args: string[]) => JSON.parse((await audit(...args, "--json")).stdout);
  return { machine, log, audit, json };
}

describe.concurrent("harness audit", () => {
  it("shows the last run by default", async () => {
    const { code, stdout, stderr } = await machineWith().audit();
    expect([code, stderr]).toEqual([0, ""]);
    expect(stdout).toContain("Locked: 3 attempts refused");
    expect(stdout).toMatch(/^a\.test:443 +1 +100 B +2\.0 kB +listed +a\.test$/m);
    expect(stdout).toMatch(/^b\.test:443 +2 +not-listed +allow with b\.test$/m);
  });

  it("finds a run by prefix, name or file, and not by a file that shadows its id", async () => {
    const { machine, log, audit, json } = machineWith();
    machine.write({ kb1: readFileSync(log.file), copy: readFileSync(log.file) });
    const shown = await Promise.all(["KB", "nightly", "kb1", "copy"].map((name) => json(name)));
    expect(shown.map((each) => each.start.run)).toEqual(["kb1", "kb1", "kb1", "kc2"]);
    expect(await audit("k")).toMatchObject({ code: 125, stderr: expect.stringContaining("fits 2 runs") });
    expect(await audit("zz")).toMatchObject({ code: 125, stderr: expect.stringContaining('No run is called "zz"') });
  });

  it("lists runs newest first, past a damaged folder", async () => {
    const { machine, audit, json } = machineWith();
    const live = AuditLog.open({ file: storeRun(machine.env, "live3"), runId: "live3" });
    storeRun(machine.env, "damaged");
    truncateSync(join(machine.runsFolder, "damaged/run.json"), 9);
    storeRun(machine.env, "mistyped", { name: 5 });
    const { code, stdout, stderr } = await audit("list");
    expect([code, stderr.match(/\w+(?=\/run.json is damaged)/g)]).toEqual([0, ["damaged", "mistyped"]]);
    expect(stdout).toContain("nightly");
    expect((await json("list")).map((run) => `${run.id} ${run.state}`)).toEqual([
      "live3 running",
      "kc2 ended",
      "kb1 ended",
    ]);
    live.close();
  });

  it("gives the log's path under one key", async () => {
    const { log, json } = machineWith();
    const [[listed], shown, verified] = await Promise.all([json("list"), json("show"), json("verify")]);
    expect([listed, shown, verified].map(({ logFile }) => logFile)).toEqual([log.file, log.file, log.file]);
  });

  it("tells an allowed host that failed from one that was reached, and hides no bytes sent", async () => {
    const { audit, json } = machineWith([
      ...[start(), allow(1, "down.test"), { ...close(1, 0, 0), error: "ECONNREFUSED" }],
      ...[allow(2, "reset.test"), { ...close(2, 500, 0), error: "ECONNRESET" }],
    ]);
    expect(await json("show")).toMatchObject({
      reached: [{ host: "reset.test", bytesUp: 500 }],
      failed: [{ host: "down.test", port: 443, count: 1, error: "ECONNREFUSED" }, { host: "reset.test" }],
    });
    expect((await audit("show")).stdout).toMatch(/reached 1 destination.*^FAILED.*^down\.test:443 +1 +ECONNREFUSED$/ms);
    expect((await audit("report")).stdout).toMatch(/id="failures".*down\.test:443.*ECONNREFUSED/s);
    expect((await json("show", "--verdict", "deny")).failed).toEqual([]);
  });

  it("shows the built-in agent's tool calls as text, each with its approval and outcome", async () => {
    const call = (call: number, subject: string) => ({ type: "tool-call", call, name: "run", subject });
    const end = (call: number, isError: boolean) => ({ type: "tool-end", call, isError });
    const { audit, json } = machineWith([
      ...[start({ agent: "builtin" }), call(1, "echo <b>\x1b[2J\nx"), call(2, "rm a"), call(3, "x".repeat(9000))],
      ...[{ type: "approval", call: 2, approved: false }, end(2, true)],
      ...[{ type: "approval", call: 1, approved: true }, end(1, false), end(3, true)],
      ...[call(4, "ls"), { type: "approval", call: 4, approved: false, why: "<i>nobody to ask" }],
      ...Array.from({ length: 998 }, (_, index) => call(index + 5, "sleep 9")),
    ]);
    const [shown, report, facts] = await Promise.all([audit("show"), audit("report"), json("show")]);
    const rows = shown.stdout.split(/^CALL.*\n/m)[1].split("\n");
    expect(rows.slice(0, 5).map((row) => row.split(/ {2,}/))).toEqual([
      ["1", "run", "approved", "done", "echo <b>\\u{1b}[2J\\u{a}x"],
      ["2", "run", "denied", "not run", "rm a"],
      ["3", "run", "-", "failed", `${"x".repeat(200)}…`],
      ["4", "run", "withheld", "not run", "ls"],
      ["5", "run", "-", "no end", "sleep 9"],
    ]);
    expect(shown.stdout).toContain("The log has 2 more tool calls.");
    expect(report.stdout).toMatch(/id="tool-calls".*echo &#60;b&#62;.*approved.*&#60;i&#62;nobody.*2 more tool calls/s);
    expect([facts.toolCalls.length, facts.toolCallCount]).toEqual([1000, 1002]);
    expect(facts.toolCalls[1]).toMatchObject({ call: 2, name: "run", subject: "rm a", approved: false, isError: true });
  });

  it("filters by verdict and by host", async () => {
    const { json } = machineWith([...ORDINARY, allow(7, "x.b.test"), allow(8, "ab.test")]);
    const hosts = async (...filter: string[]) => {
      const { reached, refused } = await json("show", ...filter);
      return [reached, refused].map((rows) => rows.map(({ host }) => host));
    };
    expect(await hosts("--host", "B.test.")).toEqual([["x.b.test"], ["b.test"]]);
    expect(await hosts("--verdict", "deny")).toEqual([[], ["b.test", "bücher.test"]]);
  });

  it("opens a log that a crash cut off, and says so", async () => {
    const { log, audit } = machineWith();
    truncateSync(log.file, readFileSync(log.file).length - 40);
    const { code, stdout, stderr } = await audit("show");
    expect([code, stdout.includes("b.test:443")]).toEqual([0, true]);
    expect(stderr).toMatch(/Line 7: this record is incomplete.*\n.*no end record/);
  });

  it("verifies a log, and exits 1 naming the line once it is edited", async () => {
    const { log, audit } = machineWith();
    expect(await audit("verify", "--head", log.head)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(log.head),
    });
    writeFileSync(log.file, readFileSync(log.file, "utf8").replace("b.test", "c.test"));
    expect(await audit("verify")).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("line 3: this record was edited"),
    });
    expect((await audit("show")).stdout).toContain("This log was altered");
  });

  it("follows a log until its writer ends", async () => {
    const { machine } = machineWith();
    const log = AuditLog.open({ file: storeRun(machine.env, "live3"), runId: "live3" });
    log.append([start()]);
    const [text, json] = [machine.start(["audit", "follow"]), machine.start(["audit", "follow", log.file, "--json"])];
    await Promise.all([text.waitFor("run live3"), json.waitFor("live3")]);
    log.append([deny(1, "late.test")]);
    await text.waitFor("REFUSED  late.test:443  not-listed: allow with late.test");
    endLog(log);
    expect(await text.done).toMatchObject({ code: 0, stdout: expect.stringContaining("exit code 0"), stderr: "" });
    expect((await json.done).stdout.trim().split("\n").map(JSON.parse)).toEqual(readJsonLines(log.file));
  });

  it.each(["show", "show --json", "follow", "follow --json", "suggest", "suggest --json", "report"])(
    "%s puts none of the sandbox's control characters on a terminal",
    async (command) => {
      const hostile = "\x1b]0;x\x07\x9b2J\u202e\r";
      const { audit } = machineWith([
        start({ image: hostile }),
        allow(1, hostile),
        deny(2, hostile, { method: hostile }),
      ]);
      const { code, stdout, stderr } = await audit(...command.split(" "));
      expect(code).toBe(0);
      expect(stdout + stderr).not.toMatch(/(?!\n)[\p{Cc}\p{Cf}]/u);
    },
  );

  it("writes a report over an earlier one, but not over a log or through a link", async () => {
    const { machine, log, audit } = machineWith();
    machine.write({ "r.html": "old" });
    symlinkSync(join(machine.home, "target"), join(machine.workspace, "link.html"));
    const results = await Promise.all(["r.html", log.file, "link.html"].map((file) => audit("report", "-o", file)));
    expect(results.map(({ code }) => code)).toEqual([0, 125, 125]);
    expect(machine.read("r.html")).toContain("<!doctype html>");
    expect([readJsonLines(log.file).length, existsSync(join(machine.home, "target"))]).toEqual([7, false]);
  });
});

it("says in a suggestion how many runs had no gateway to learn from", async () => {
  const files = ["open", "gateway"].map((network) => writeLog([start({ network })]).file);
  const { stdout, stderr } = await new Machine().harness(["audit", "suggest", "--json", ...files]);
  expect(JSON.parse(stdout)).toMatchObject({ entries: [], unwatchedRuns: 1 });
  expect(stderr).toMatch(/1 run had no gateway.*--egress-mode learn/);
});
