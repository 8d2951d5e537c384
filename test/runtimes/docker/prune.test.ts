import { expect, it } from "vitest";
import { docker, leftovers } from "../../support/engine.js";
import { LAB_IMAGE } from "../../support/lab.js";
import { describeInLab } from "../../support/needs.js";
import { newId, pruneRun } from "./direct.js";

describeInLab("prune", () => {
  it("does not fail over a run that dies while it looks", async () => {
    const id = newId();
    const [name, labels] = [`harness-${id}`, [`--label=harness.run=${id}`, "--label=harness.owner={}"]];
    await docker("network", "create", "--internal", ...labels, name);
    await docker("run", "--detach", `--name=${name}`, `--network=${name}`, ...labels, LAB_IMAGE, "sleep", "600");
    let looks = 0;
    expect(await pruneRun(id, () => ++looks > 1)).toEqual([{ kind: "container", name }]);
    expect(await pruneRun(id)).toEqual([{ kind: "network", name }]);
    expect(await leftovers(id)).toEqual([]);
  });
});
