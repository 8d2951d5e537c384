// The network boundary for an ordinary user under systemd, cgroup v2 and AppArmor.
import { describe, expect, it } from "vitest";
import { shellWord } from "../../src/host/quoting.js";
import { ATTEMPTS, EGRESS, FORBIDDEN, itHoldsTheBoundary, LISTED, tryWaysOut } from "../contract/boundary.js";
import { run } from "../support/process.js";
import { asUser, inWorkspace, RUNTIMES, recordsIn, USER } from "./guest.js";

const launcher = (runtime, command) => async (argument) => {
  const script = `cat >attempts.mjs; ${command} node attempts.mjs ${shellWord(argument)}; log >&2`;
  const result = await run(asUser(USER, inWorkspace(runtime, script)), { input: ATTEMPTS });
  return { ...result, log: recordsIn(result.stderr) };
};

describe.each(Object.keys(RUNTIMES))("on %s", (runtime) => {
  describe("a locked run", () => {
    itHoldsTheBoundary(launcher(runtime, `harness run $IMAGE --egress ${shellWord(EGRESS.join(","))} --`));
  });

  it("--egress none lets nothing out", async () => {
    const tried = await tryWaysOut(launcher(runtime, "harness run $IMAGE --egress none --"));
    expect([...LISTED, ...FORBIDDEN].filter((name) => tried.arrivals(name).length > 0)).toEqual([]);
  });
});

// If these attempts could never succeed from the guest, their failure in a locked run would prove nothing.
it("lets the direct attempts arrive outside any sandbox", async () => {
  const direct = FORBIDDEN.filter((name) => /^(direct|machine(?!ByName)|lookup)/.test(name));
  const tried = await tryWaysOut(launcher("bubblewrap", ""), direct, direct);
  expect(direct.filter((name) => tried.arrivals(name).length === 0)).toEqual([]);
});
