// What a program has outside a sandbox, and would lose on one runtime only.
import { chmodSync, chownSync, mkdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { LAB_USER } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";

const TEAM = 4343;

const SCRIPT = `exec 2>&1
  echo "workdir: $(pwd) $(echo writable > file && cat file)"
  node -e 'http.createServer((_, answer) => answer.end("own ")).listen(8080, () => console.log())' | {
    read up
    echo "servers: $(for host in 0.0.0.0 $(hostname) $(hostname -i) 127.0.0.2; do curl -s $host:8080; done)"
    echo > /workspace/team/main
    echo "shm: $(head -c 134217728 /dev/zero > /dev/shm/large; wc -c < /dev/shm/large)"
    echo "groups: $(id -G) $(id -Gn)"
    echo ready
  } & read end`;

describeEachRuntime("a locked run of a user who has a second group and umask 002", (runtime) => {
  let machine: Machine;
  let stdout: string;
  const modeOf = (name: string) => (statSync(join(machine.workspace, "team", name)).mode & 0o777).toString(8);

  beforeAll(async () => {
    machine = new Machine({ runtime, ordinaryUser: true });
    const team = join(machine.workspace, "team");
    mkdirSync(team);
    chownSync(team, 0, TEAM);
    chmodSync(team, 0o2770);
    // As on a real machine, the engine's group is a further one.
    const { uid, gid: engines } = LAB_USER;
    const user = ["setpriv", `--reuid=${uid}`, "--regid=4444", `--groups=${TEAM},${engines}`];
    machine.cli.unshift(...user, "sh", "-c", 'umask 002; exec "$@"', "sh");
    const asRoot = { uid: 0, gid: 0 };
    const flags = ["--egress", "allowed.test", "--workdir", "/srv/new/app"];
    await using running = machine.start([...machine.runArgs, ...flags, "--", "sh", "-c", SCRIPT], asRoot);
    await running.waitFor("ready");
    await machine.harness(["exec", machine.lastRunId(), "--", "touch", "/workspace/team/exec"], asRoot);
    running.child.stdin.write("\n");
    ({ stdout } = await running.done);
    await machine.sandbox([], "touch team/open", asRoot);
  });

  it("reaches its own server by each of its names, and not through the gateway", () => {
    expect(stdout).toContain("servers: own own own own \n");
    expect(machine.decisions()).toEqual([]);
  });

  it("shares new files with that group, also from an exec and from an unlocked run", () => {
    expect(["main", "exec", "open"].map(modeOf)).toEqual(["664", "664", "664"]);
  });

  it("has a name for each group, and on Docker lacks that of the engine's socket", () => {
    expect(stdout).toContain(
      runtime === "docker" ? `groups: 4444 ${TEAM} harness host-${TEAM}\n` : "groups: 4444 65534",
    );
  });

  it("has room for 128 MiB in /dev/shm", () => {
    expect(stdout).toContain("shm: 134217728\n");
  });

  it("starts in a new folder that it can write, outside the mounts", () => {
    expect(stdout).toContain("workdir: /srv/new/app writable\n");
  });
});

describeEachRuntime("a working folder", (runtime) => {
  it("is created as the user past a link that stays in the workspace", async () => {
    const machine = new Machine({ runtime, ordinaryUser: true, files: { "real/file": "" } });
    symlinkSync("real", join(machine.workspace, "link"));
    const { code, stderr } = await machine.sandbox(["--workdir", "/workspace/link/new"], "touch file");
    expect(code, stderr).toBe(0);
    expect(statSync(join(machine.workspace, "real/new")).uid).toBe(LAB_USER.uid);
  });

  it("stays as it is if the sandbox has it", async () => {
    const machine = new Machine({ runtime, ordinaryUser: true });
    const { stdout } = await machine.sandbox(["--workdir", "/usr/bin"], "test -e env && test ! -w . && pwd");
    expect(stdout).toBe("/usr/bin\n");
  });
});
