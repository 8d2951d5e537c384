import { expect, it } from "vitest";
import { ADDRESSES, labFile } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeInLab } from "../support/needs.js";
import { run } from "../support/process.js";
import { newMarker, originsReceived } from "../support/received.js";

describeInLab("harness gateway", () => {
  it("serves as a proxy with its stdin closed, takes live changes, and ends its log on SIGTERM", async () => {
    const [machine, marker] = [new Machine(), newMarker()];
    const flags = ["--egress", "allowed.test", "--listen", "127.0.0.1:0", "--audit-log", "gateway.jsonl"];
    await using gateway = machine.start(["gateway", ...flags]);
    gateway.child.stdin.end();
    const [, address] = await gateway.waitFor(/listening on (\S+)/);
    const curl = (host: string) =>
      run(["curl", "-s", "--cacert", labFile("ca.pem"), "-x", address, `https://${host}/${marker}`]);

    for (const host of ["allowed.test", "denied.test"]) await curl(host);
    expect(await machine.harness(["allow", machine.lastRunId(), "other.test"])).toMatchObject({ code: 0 });
    await curl("other.test");

    expect(originsReceived(marker).map(({ host }) => host)).toEqual(["allowed.test", "other.test"]);
    expect(await gateway.stop()).toMatchObject({ code: 0, stderr: expect.stringContaining("2 allowed, 1 refused") });
    expect(await machine.harness(["audit", "verify", "gateway.jsonl"])).toMatchObject({ code: 0 });
  });

  it.each([
    ["127.0.0.1:3999", "http://localhost:3999", "is this gateway itself"],
    ["0.0.0.0:3999", `${ADDRESSES.machine}:3999`, "is this gateway itself"],
    ["absent.invalid:3999", "", "does not resolve"],
    ["3999", "", "is not HOST:PORT"],
  ])("refuses to listen on %s with HTTPS_PROXY=%s", async (listen, HTTPS_PROXY, cause) => {
    const args = ["gateway", "--allow", "allowed.test", "--listen", listen];
    const result = await new Machine().harness(args, { env: { HTTPS_PROXY } });
    expect(result).toMatchObject({ code: 125, stderr: expect.stringContaining(cause) });
  });
});
