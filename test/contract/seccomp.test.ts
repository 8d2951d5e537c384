import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeUnless, lacksProgram } from "../support/needs.js";
import { outputOf } from "../support/process.js";

describeUnless(lacksProgram("gcc"), "the seccomp profile", () => {
  describeEachRuntime("in a sandbox", (runtime) => {
    let results: Record<string, string>;

    beforeAll(async () => {
      const machine = new Machine({ runtime });
      const source = join(import.meta.dirname, "seccomp-probe.c");
      await outputOf(["gcc", "-static", "-o", join(machine.workspace, "probe"), source]);
      const { stdout } = await machine.sandbox(["--egress", "allowed.test"], "ulimit -c 0; ./probe");
      results = Object.fromEntries(stdout.split("\n").map((line) => line.split("=")));
    });

    const expectAll = (names: string, result: string) =>
      expect(results).toMatchObject(Object.fromEntries(names.split(" ").map((name) => [name, result])));

    it("allows ordinary sockets and processes", () => expectAll("unix inet netlink pair clone fionread", "ok"));

    it("refuses AF_ALG and AF_VSOCK, whatever the upper bits", () =>
      expectAll("alg algUpper algPair vsock vsockUpper", "EPERM"));

    it("refuses user namespaces, and a call that it does not list", () =>
      expectAll("cloneUser unshareUser keyctl", "EPERM"));

    it("says that io_uring and clone3 do not exist", () => expectAll("ioUring clone3", "ENOSYS"));

    it.runIf(process.arch === "x64")("kills a program that uses the 32-bit ABI", () => expectAll("otherAbi", "killed"));

    it.runIf(runtime === "bubblewrap")("refuses typing into a terminal", () =>
      expectAll("tiocsti tiocstiUpper tioclinux", "EPERM"),
    );
  });
});
