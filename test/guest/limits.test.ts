// Limits on bubblewrap, on a machine with systemd and cgroup v2. One boot of the guest runs every probe.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { CHECKOUT } from "../support/lab.js";
import { copyPackage } from "../support/machine.js";
import { outputOf } from "../support/process.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";

/** `tail` holds a line in memory until it ends. */
const hog = (mebibytes: number) => `head -c ${mebibytes}M /dev/zero | tail -n 1 >/dev/null`;
const SCOPE = "$(find /sys/fs/cgroup -name 'harness-*.scope')";

const PROBES = {
  memory: `harness run --memory 32m --egress allowed.test -- bash -c 'true </dev/tcp/denied.test/443; exec tail /dev/zero'
    echo "exit $?"; cat ~/.local/state/harness/runs/*/audit.jsonl`,
  // The starter alone is bigger than this, and has more threads.
  small: `harness run --memory 16m --max-processes 3 -- sh -c '${hog(4)}; echo fits; exit 7'; echo "exit $?"`,
  processes: `harness run --max-processes 5 -- sh -c 'for n in 1 2 3 4 5 6; do sleep 600 & echo "child $n"; done'`,
  files: `mkfifo go; harness run --memory 64m --cpus 0.25 -- sh -c ': >ready; read -r _ <go' &
    until [ -e ready ]; do sleep 1; done
    cd ${SCOPE}/programs; cat memory.max memory.swap.max cpu.max; ps -o comm= -p "$(paste -sd, cgroup.procs)" | sort | xargs
    cd - >/dev/null; echo >go; wait; sleep 2; echo "left: ${SCOPE}"`,
  refused: `harness run --cpus 1 -- touch ran; echo "exit $?"; ls`,
};

/** `full` and `partial` log in. `nologin` has no systemd of its own, and that of `partial` has no cpu controller. */
const RUN = `
  printf '#!/bin/sh\\nHARNESS_CONTAINER_RUNTIME=bubblewrap exec node /test/package/dist/cli.cjs "$@"\\n' >/usr/local/bin/harness
  chmod -R a+rX /test; chmod 755 /usr/local/bin/harness
  fallocate -l 256M /swap; chmod 600 /swap; mkswap -q /swap; swapon /swap
  for user in full partial nologin; do useradd -m $user; done
  drop_in=/etc/systemd/system/user@$(id -u partial).service.d
  mkdir $drop_in; printf '[Service]\\nDelegate=\\nDelegate=memory pids\\n' >$drop_in/less.conf; systemctl daemon-reload
  probe() { echo "cd \\$(mktemp -d); timeout 600 sh /test/$2.sh >/test/out/$1-$2 2>&1"; }
  for name in memory small processes files; do runuser -l full -c "$(probe full $name)"; done
  runuser -l partial -c "$(probe partial refused)"
  runuser -u nologin -- sh -c "$(probe nologin refused)"
  HOME=/root sh -c "$(probe root memory)"`;

describe("limits on bubblewrap", () => {
  let folder: string;
  const seen = (user: string, probe: keyof typeof PROBES) => readFileSync(join(folder, `out/${user}-${probe}`), "utf8");

  beforeAll(async () => {
    folder = scratchFolder({ "run.sh": RUN });
    writeFiles(folder, Object.fromEntries(Object.entries(PROBES).map(([name, text]) => [`${name}.sh`, text])));
    copyPackage(join(folder, "package"));
    await outputOf([join(CHECKOUT, "test/lab/guest"), folder]);
  }, 3_600_000);

  it.each(["full", "root"])("kills a program at its memory limit, says so, and finishes the log (%s)", (user) => {
    const output = seen(user, "memory");
    expect(output).toMatch(/memory.*exit 137/s);
    const records = output.match(/^\{.*/gm).map((line) => JSON.parse(line));
    expect(records).toContainEqual(expect.objectContaining({ type: "decision", host: "denied.test" }));
    expect(records.at(-1)).toMatchObject({ exitCode: 137 });
  });

  it("leaves the whole allowance to the program", () => {
    expect(seen("full", "small")).toMatch(/^fits$.*^exit 7$/ms);
    expect(seen("full", "small")).not.toContain("memory");
  });

  it("counts the program and its children", () => {
    expect(seen("full", "processes").match(/^child \d/gm)).toEqual(["child 1", "child 2", "child 3", "child 4"]);
  });

  it("sets the cgroup's files, keeps Node out of it, and leaves no scope behind", () => {
    expect(seen("full", "files")).toMatch(/^67108864\n0\n25000 100000\nbwrap bwrap sh\n.*^left: \n/ms);
  });

  it.each([
    ["partial", /does not delegate the cpu controller.*Delegate=/s],
    ["nologin", /no scope.*enable-linger/s],
  ])("stops the run with the cause and the fix where the limit cannot hold (%s)", (user, message) => {
    expect(seen(user, "refused")).toMatch(message);
    expect(seen(user, "refused")).toMatch(/exit 125\n$/);
  });
});
