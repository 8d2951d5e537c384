// Refusals of programs that ignore the proxy: each has one record, which names an entry that would help.
import { join } from "node:path";
import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeInLab } from "../support/needs.js";
import { run } from "../support/process.js";
import { dnsReceived, newMarker, originsReceived } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";

const refusalsIn = (machine: Machine) =>
  machine
    .decisions()
    .filter(({ decision }) => decision === "deny")
    .map(({ via, host, port, reason }) => [via, host, port, reason].filter(Boolean).join(" "));

describeEachRuntime("a program that ignores the proxy", (runtime) => {
  it("is told of an allowed host's ssh port that no entry opens", async () => {
    const marker = newMarker();
    const machine = new Machine({ runtime });
    const script = `for host in github.com other.test a.allowed.test denied.test; do
      echo ${marker} | socat -t 30 - TCP:$host:22; done`;
    const egress = "preset:github,other.test:2222,.allowed.test:22,denied.test,!denied.test:22";
    const { stdout, stderr } = await machine.sandbox(["--egress", egress], script);

    expect([stdout, originsReceived(marker)]).toEqual(["", []]);
    expect(refusalsIn(machine)).toEqual([
      "tcp github.com 22 port-not-listed",
      "tcp other.test 22 port-not-listed",
      "tcp a.allowed.test 22 needs-exact-entry",
      "tcp denied.test 22 denied-by-rule",
    ]);
    for (const host of ["github.com", "other.test", "a.allowed.test"])
      expect(stderr).toContain(`allow with ${host}:22`);
  });

  it("leaves one record for a lookup, though the user's machine has a search list", async () => {
    const marker = newMarker();
    const machine = new Machine({ runtime });
    const settings = scratchFolder({ "resolv.conf": "nameserver 127.0.0.53\nsearch corp.test lan\noptions ndots:5\n" });
    const withSearchList = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/resolv.conf && exec "$@"'];
    const script = `for host in ${marker}.allowed.test ${marker}.denied.test ${marker}; do
      curl -s --noproxy '*' https://$host/; done; grep -c corp.test /etc/resolv.conf`;
    const cli = [...machine.cli, ...machine.runArgs, "--egress", `${marker}.allowed.test`, "--", "sh", "-c", script];
    const { stdout, stderr } = await run(
      [...withSearchList, join(settings, "resolv.conf"), ...cli],
      machine.spawnOptions(),
    );

    expect(stdout).toBe(`hello from ${marker}.allowed.test\n0\n`);
    expect(refusalsIn(machine)).toEqual([`dns ${marker}.denied.test not-listed`, `dns ${marker} not-listed`]);
    expect(stderr).toContain("1 allowed, 2 refused");
    expect(new Set(dnsReceived(marker))).toEqual(new Set([`${marker}.allowed.test`]));
  });
});

describeInLab("on Docker, a database port that no entry opens", () => {
  it("has a record too, and the sandbox's own server can still listen there", async () => {
    const machine = new Machine({ runtime: "docker" });
    const script = `socat TCP-LISTEN:5432 SYSTEM:'echo mine' & socat -u TCP:localhost:5432,retry=100,interval=0.1 -
      socat -u TCP:allowed.test:5432 -`;
    const { stdout } = await machine.sandbox(["--egress", "allowed.test"], script);
    expect([stdout, refusalsIn(machine)]).toEqual(["mine\n", ["tcp allowed.test 5432 port-not-listed"]]);
  });
});
