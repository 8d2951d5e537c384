import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { readJsonLines } from "../support/json-lines.js";
import { Machine } from "../support/machine.js";
import type { RuntimeName } from "../support/needs.js";
import { run, start } from "../support/process.js";
import { dnsReceived, newMarker } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";
import { expectAllLogged, expectNextRunToCleanUp, leftOnEngine, requests, WILDCARD } from "./rig.js";

const DISK_BYTES = 256 * 1024;
const PAGE_BYTES = 4096;
const NO_SPACE = { code: 125, stderr: expect.stringMatching(/^harness: Cannot .*(no space left|disk is full)/im) };

/** A small tmpfs that exists only in a mount namespace of its own. */
async function smallDisk(machine: Machine) {
  const folder = scratchFolder();
  const mount = `mount -t tmpfs -o size=${DISK_BYTES} disk "$0" && echo mounted && exec cat`;
  const holder = start(["unshare", "--mount", "sh", "-c", mount, folder]);
  await holder.waitFor("mounted");
  const fromOutside = (name: string) => join(`/proc/${holder.child.pid}/root`, folder, name);
  const enter = ["nsenter", `--target=${holder.child.pid}`, "--mount", `--wd=${machine.workspace}`];
  return {
    folder,
    fromOutside,
    leaveFree: (pages: number) => writeFileSync(fromOutside("ballast"), Buffer.alloc(DISK_BYTES - pages * PAGE_BYTES)),
    empty: () => rmSync(fromOutside("ballast")),
    run: (argv: string[], env = {}) => run([...enter, ...argv], machine.spawnOptions({ env })),
    [Symbol.asyncDispose]: holder[Symbol.asyncDispose],
  };
}

const command = (machine: Machine, flags: string[], script: string) => [
  ...[...machine.cli, ...machine.runArgs, ...WILDCARD, ...flags],
  ...["--", "sh", "-c", script],
];

export function fullDisk(runtime: RuntimeName): void {
  it("under the log stops the traffic and the run, and a later run carries the log on", async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    await using disk = await smallDisk(machine);
    const log = ["--audit-log", join(disk.folder, "audit.jsonl")];
    disk.leaveFree(3);
    expect(await disk.run(command(machine, log, `${requests(marker, 200)}; sleep 600`))).toMatchObject(NO_SPACE);
    expect(expectAllLogged(marker, readJsonLines(disk.fromOutside("audit.jsonl"))).length).toBeGreaterThan(3);
    await expect.poll(() => leftOnEngine(machine)).toEqual([]);

    disk.empty();
    expect(await disk.run(command(machine, log, requests(marker, 1)))).toMatchObject({ code: 0 });
  });

  it.each([0, 1, 2, 3])("under the state folder, with %i pages free, gives the cause", async (pages) => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    await using disk = await smallDisk(machine);
    const env = { XDG_STATE_HOME: disk.folder, XDG_CACHE_HOME: disk.folder };
    disk.leaveFree(pages);
    expect(await disk.run(command(machine, [], requests(marker, 200)), env)).toMatchObject(NO_SPACE);

    disk.empty();
    const logs = await disk.run(["sh", "-c", 'cat "$0"/harness/runs/*/audit.jsonl', disk.folder]);
    expectAllLogged(
      marker,
      logs.stdout
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    );
    expect(await disk.run([...machine.cli, "audit", "list"], env)).toMatchObject({ code: 0 });
    expect(await disk.run(command(machine, [], "true"), env)).toMatchObject({ code: 0 });
  });

  it("under the result file gives the cause before anything runs", async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    await using disk = await smallDisk(machine);
    disk.leaveFree(0);
    const flags = ["--result-file", join(disk.folder, "result.json")];
    expect(await disk.run(command(machine, flags, requests(marker, 1)))).toMatchObject(NO_SPACE);
    expect(dnsReceived(marker)).toEqual([]);
  });

  it("under stdout ends the run with the cause", async () => {
    const machine = new Machine({ runtime });
    await using disk = await smallDisk(machine);
    const redirected = ["sh", "-c", 'exec "$@" >"$0"/output', disk.folder];
    const result = await disk.run([...redirected, ...command(machine, [], "seq 1000000; sleep 600")]);
    expect(result).toMatchObject(NO_SPACE);
    await expectNextRunToCleanUp(machine);
  });
}
