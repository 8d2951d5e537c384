import { beforeAll, describe, expect, it } from "vitest";
import { Machine, type MachineOptions } from "../support/machine.js";
import { describeEachRuntime, describeInLab } from "../support/needs.js";
import { ATTEMPTS, EGRESS, FORBIDDEN, itHoldsTheBoundary, type Launch, LISTED, tryWaysOut } from "./boundary.js";

const launcher =
  (options: MachineOptions, flags: string[]): Launch =>
  async (argument) => {
    const machine = new Machine({ ...options, files: { "attempts.mjs": ATTEMPTS } });
    const result = await machine.harness([...machine.runArgs, ...flags, "--", "node", "attempts.mjs", argument]);
    return { ...result, log: machine.runIds().length > 0 ? machine.auditLog() : [] };
  };

describeEachRuntime("a locked run", (runtime) => {
  describe.each([
    ["root", false],
    ["an ordinary user", true],
  ])("started by %s", (_, ordinaryUser) => {
    itHoldsTheBoundary(launcher({ runtime, ordinaryUser }, ["--egress", EGRESS.join(",")]));
  });
});

describeEachRuntime("--egress none", (runtime) => {
  it("lets nothing reach the internet or a resolver", async () => {
    const outward = [...LISTED, ...FORBIDDEN].filter((name) => !/^(machine|bridge)/.test(name));
    const tried = await tryWaysOut(launcher({ runtime }, ["--egress", "none"]), outward);
    expect(Object.keys(tried.seen)).toEqual(outward);
    expect(outward.filter((name) => tried.arrivals(name).length > 0)).toEqual([]);
  });
});

describeEachRuntime("an empty allowlist with a published port", (runtime) => {
  it("lets nothing out at all", async () => {
    const port = { docker: 18431, bubblewrap: 18432 }[runtime];
    const tried = await tryWaysOut(launcher({ runtime }, ["--egress", "@/dev/null", "--port", `${port}:8080`]));
    expect([...LISTED, ...FORBIDDEN].filter((name) => tried.arrivals(name).length > 0)).toEqual([]);
  });
});

// If these attempts could never succeed, their failure in a locked run would prove nothing.
describeInLab("an open network", () => {
  const direct = FORBIDDEN.filter((name) =>
    /^(direct|machine(?!Loopback)|bridge|lookup|transparent(?!NoSni))/.test(name),
  );
  let tried: Awaited<ReturnType<typeof tryWaysOut>>;
  beforeAll(async () => {
    tried = await tryWaysOut(launcher({ runtime: "docker" }, []), direct, direct);
  });

  it.each(direct)("lets %s arrive", (name) => {
    expect(tried.arrivals(name)).not.toEqual([]);
  });
});
