import { expect, it } from "vitest";
import { describeEachRuntime } from "../support/needs.js";
import { newMarker, originsReceived } from "../support/received.js";
import { machineWith } from "../workflow/apply.js";
import { ref } from "../workflow/files.js";

describeEachRuntime("harness apply", (runtime) => {
  it("runs the file's command under its allowlist, and keeps the file and its payloads' sources from it", async () => {
    const marker = newMarker();
    const machine = machineWith(runtime, {
      egress: { allow: "@hosts.txt" },
      env: { GREETING: ref("WORD") },
      payloads: [{ path: "~/bin/probe", file: "probe.sh", mode: 755 }],
      command: ["/home/harness/bin/probe"],
    });
    const script = `#!/bin/sh\necho $GREETING; cat
      for host in allowed denied; do curl -so /dev/null https://$host.test/${marker}; done
      for file in harness.yaml probe.sh hosts.txt free.txt; do (echo >> $file) 2>/dev/null && echo wrote $file; done; exit 3`;
    machine.write({ "probe.sh": script, "hosts.txt": "allowed.test" });
    const options = { cwd: machine.home, env: { WORD: "hello" }, input: "not for it" };
    const { code, stdout, stderr } = await machine.harness(["apply", "-f", "../work/harness.yaml"], options);
    expect([code, stdout], stderr).toEqual([3, "hello\nwrote free.txt\n"]);
    expect(originsReceived(marker).map(({ host }) => host)).toEqual(["allowed.test"]);
  });
});
