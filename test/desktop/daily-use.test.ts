// What a user does all day, on each runtime that a desktop offers without root.
import { describe, expect, it } from "vitest";
import { newMarker, originsReceived } from "../support/received.js";
import { printed, RUNTIMES, recordsIn } from "./guest.js";

const CONFINEMENT = "grep -E '^(CapEff|CapPrm|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2 | xargs";
const CONFINED = "0000000000000000 0000000000000000 1 2";

describe.each(Object.keys(RUNTIMES))("on %s", (runtime) => {
  it("writes the user's own files, guards git's, hides a key, and says that a limit killed the program", async () => {
    const marker = newMarker();
    const output = await printed(
      runtime,
      `git init -q; echo TOKEN=real-${marker} >.env
      cat >job <<'END'
        echo work >made; echo planted >>.git/config; cat .env; ${CONFINEMENT}
        cat /sys/fs/cgroup/memory.swap.max /sys/fs/cgroup/cpu.max /sys/fs/cgroup/pids.max 2>/dev/null | xargs
        curl -s -H "Authorization: Bearer $TOKEN" https://allowed.test/${marker}
        exec tail /dev/zero
END
      NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \\
        harness run $IMAGE --memory 64m --cpus 1 --max-processes 50 -e .env --secret TOKEN@allowed.test -- sh job
      echo "exit $? owner $(stat -c %U made) planted $(grep -c planted .git/config)"; log`,
    );
    expect(output).toContain(CONFINED);
    // bubblewrap shows no /sys, and limits.test.ts reads its cgroup from outside.
    if (runtime !== "bubblewrap") expect(output).toContain("\n0 100000 100000 50\n");
    expect(output).not.toContain(`real-${marker}`);
    expect(originsReceived(marker)).toMatchObject([{ headers: { authorization: `Bearer real-${marker}` } }]);
    expect(output).toMatch(/memory.*exit 137 owner desk planted 0/s);
    expect(recordsIn(output).at(-1)).toMatchObject({ type: "end", exitCode: 137 });
  });

  it("runs a draft in the background, joins it on a terminal, and accepts its change", async () => {
    const output = await printed(
      runtime,
      `export XDG_DATA_HOME=$PWD.data; git init -q; echo old >file
      id=$(harness run -d --draft $IMAGE --egress allowed.test -- sh -c 'until [ -e /tmp/go ]; do sleep 1; done')
      cat >$PWD.exec <<'END'
        harness exec "$1" -- sh -c "tty; ${CONFINEMENT}; echo new >file"
END
      sleep 600 | (script -qec "sh $PWD.exec $id" /dev/null; pkill -xf 'sleep 600')
      harness exec $id -- touch /tmp/go; harness wait $id; echo "exit $? $(cat file)"
      harness diff; harness accept; echo "now $(cat file)"`,
    );
    expect(output).toMatch(new RegExp(`/dev/pts/\\d.*${CONFINED}.*exit 0 old.*\\+new.*now new`, "s"));
  });
});

describe("under bwrap-userns-restrict", () => {
  it.each(["desk", "root"])("the program of %s stays in the profile, and dies with harness", async (user) => {
    const output = await printed(
      "bubblewrap",
      `harness run --egress allowed.test -- sh -c 'cat /proc/self/attr/current; : >ready; exec sleep 987' &
      until [ -e ready ] || ! kill -0 $!; do sleep 1; done; kill -KILL $!
      left() { pgrep -u $USER -f '^(sleep (987|infinity)|.*node /starter.cjs)$'; }
      for _ in $(seq 30); do left >/dev/null || break; sleep 1; done; echo "left: $(left)."`,
      user,
    );
    expect(output).toMatch(/unpriv_bwrap \(enforce\).*left: \./s);
  });
});
