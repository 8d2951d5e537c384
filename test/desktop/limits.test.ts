// Limits on bubblewrap, on a machine with systemd and cgroup v2.
import { describe, expect, it } from "vitest";
import { shellWord } from "../../src/host/quoting.js";
import { asRoot, inWorkspace, printed, recordsIn, USER } from "./guest.js";

/** `tail` holds a line in memory until it ends. */
const hog = (mebibytes: number) => `head -c ${mebibytes}M /dev/zero | tail -n 1 >/dev/null`;
const SCOPE = "$(find /sys/fs/cgroup -name 'harness-*.scope')";

const PROBES = {
  memory: `harness run --memory 32m --egress allowed.test -- bash -c 'true </dev/tcp/denied.test/443; exec tail /dev/zero'
    echo "exit $?"; log`,
  // The starter alone is bigger than this, and has more threads.
  small: `harness run --memory 16m --max-processes 3 -- sh -c '${hog(4)}; echo fits; exit 7'; echo "exit $?"`,
  processes: `harness run --max-processes 5 -- sh -c 'for n in 1 2 3 4 5 6; do sleep 600 & echo "child $n"; done'`,
  files: `mkfifo go; harness run --memory 64m --cpus 0.25 -- sh -c ': >ready; read -r _ <go' &
    until [ -e ready ]; do sleep 1; done
    cd ${SCOPE}/programs; cat memory.max memory.swap.max cpu.max; ps -o comm= -p "$(paste -sd, cgroup.procs)" | sort | xargs
    cd - >/dev/null; echo >go; wait; sleep 2; echo "left: ${SCOPE}"`,
  refused: `harness run --cpus 1 -- touch ran; echo "exit $?"; ls`,
};

const seen = (user: string, probe: keyof typeof PROBES) =>
  user === "nologin"
    ? asRoot(
        `runuser -u nologin -- env -u XDG_RUNTIME_DIR -u DBUS_SESSION_BUS_ADDRESS bash -c ${shellWord(inWorkspace("bubblewrap", PROBES[probe]))} 2>&1`,
      )
    : printed("bubblewrap", PROBES[probe], user);

describe("limits on bubblewrap", () => {
  it.each([USER, "root"])("kills a program at its memory limit, says so, and finishes the log (%s)", async (user) => {
    const output = await seen(user, "memory");
    expect(output).toMatch(/memory.*exit 137/s);
    const records = recordsIn(output);
    expect(records).toContainEqual(expect.objectContaining({ type: "decision", host: "denied.test" }));
    expect(records.at(-1)).toMatchObject({ exitCode: 137 });
  });

  it("leaves the whole allowance to the program", async () => {
    const output = await seen(USER, "small");
    expect(output).toMatch(/^fits$.*^exit 7$/ms);
    expect(output).not.toContain("memory");
  });

  it("counts the program and its children", async () => {
    expect((await seen(USER, "processes")).match(/^child \d/gm)).toEqual(["child 1", "child 2", "child 3", "child 4"]);
  });

  it("sets the cgroup's files, keeps Node out of it, and leaves no scope behind", async () => {
    expect(await seen(USER, "files")).toMatch(/^67108864\n0\n25000 100000\nbwrap bwrap sh\n.*^left: \n/ms);
  });

  it.each([
    ["partial", /does not delegate the cpu controller.*Delegate=/s],
    ["nologin", /no scope.*enable-linger/s],
  ])("stops the run with the cause and the fix where the limit cannot hold (%s)", async (user, message) => {
    const output = await seen(user, "refused");
    expect(output).toMatch(message);
    expect(output.trim()).toMatch(/exit 125$/);
  });
});
