import { expect, it } from "vitest";
import { systemResolver } from "../../gateway/outbound/resolver.js";
import { describeInLab } from "../support/needs.js";

describeInLab("the resolver, with DNS", () => {
  it.each([
    ["on the user's machine", true],
    ["in a container", false],
  ])("%s finds a name that exists, and no other", async (_place, onMachine) => {
    const resolve = systemResolver(onMachine);
    expect(await resolve("other.test")).toEqual(["198.51.100.11"]);
    expect(await resolve("missing.test").catch(() => [])).toEqual([]);
  });
});
