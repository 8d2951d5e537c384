import { expect, it } from "vitest";
import { splitEntries } from "../../../src/egress/entries.js";
import { Machine } from "../../support/machine.js";
import { describeOnOneRuntime } from "../../support/needs.js";

describeOnOneRuntime("a list suggested from a run with set-up", (runtime) => {
  it("keeps what only --setup-egress allowed from the main program", async () => {
    const machine = new Machine({ runtime });
    const setup = ["--setup", "curl -sS https://other.test", "--setup-egress", "other.test"];
    const { code, stderr } = await machine.sandbox(
      ["--egress", "allowed.test", ...setup],
      "curl -sS https://allowed.test",
    );
    expect(code, stderr).toBe(0);

    const { stdout: list } = await machine.harness(["audit", "suggest"]);
    expect(splitEntries(list).map(({ text }) => text)).toEqual(["allowed.test"]);
    expect(list).toMatch(/--setup-egress.*\n# other\.test +# 1 connection/);
    expect(JSON.parse((await machine.harness(["audit", "suggest", "--json"])).stdout)).toEqual({
      entries: [{ entry: "allowed.test", hosts: ["allowed.test"], allowed: 1, bytesUp: expect.any(Number) }],
      setupEntries: [{ entry: "other.test", hosts: ["other.test"], allowed: 1, bytesUp: expect.any(Number) }],
      ...{ denials: [], git: [], limited: [], refused: [], unwatchedRuns: 0 },
      others: { allowed: 0, refused: 0, bytesUp: 0, bytesDown: 0 },
    });
  });
});
