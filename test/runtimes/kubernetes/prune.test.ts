import { expect, it } from "vitest";
import { currentOwner } from "../../../src/host/owner.js";
import { Inventory } from "../../../src/runtimes/kubernetes/inventory.js";
import { Machine } from "../../support/machine.js";
import { scratchFolder } from "../../support/scratch.js";
import { fakeKubectl } from "./fake-kubectl.js";

/** A machine with an abandoned Job in each context. Only `up` answers, and `gone` is not configured. */
function abandoned(...contexts: string[]) {
  const { env } = fakeKubectl(`case "$*" in
    *get-contexts*) printf 'up\\ndown\\n';;
    --context=up*) echo deleted;;
    *) echo no route >&2; exit 1;;
  esac`);
  // No engine: pruning the lab's would take what other tests leave behind on purpose.
  const machine = new Machine({ env: { ...env, DOCKER_HOST: `unix://${scratchFolder()}/no-engine.sock` } });
  const inventory = new Inventory(machine.env);
  const owner = { ...currentOwner(), boot: "earlier" };
  for (const context of contexts) {
    inventory.add({ kind: "job", name: `harness-${context}`, target: { context, namespace: "agents" }, owner });
  }
  return { machine, inventory };
}

it("lists what it pruned, in words or as data", async () => {
  expect((await abandoned("up").machine.harness(["prune"])).stdout).toBe("Removed Job harness-up\n");
  expect(JSON.parse((await abandoned("up").machine.harness(["prune", "--json"])).stdout)).toEqual({
    leftovers: [{ runtime: "kubernetes", kind: "job", name: "harness-up" }],
    runs: [],
  });
});

it("remembers a Job whose cluster does not answer, unless its context is gone, and prunes the rest", async () => {
  const { machine, inventory } = abandoned("up", "down", "gone");
  const { code, stdout, stderr } = await machine.harness(["prune"]);
  expect([code, stdout]).toEqual([0, "Removed Job harness-up\n"]);
  expect(stderr).toMatch(/Cannot remove the Job harness-down.*no route\n.*tries again/);
  expect(stderr).toContain("harness-gone is forgotten");
  expect(inventory.list().map(({ name }) => name)).toEqual(["harness-down"]);
});
