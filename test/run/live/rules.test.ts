import { expect, it, vi } from "vitest";
import { LiveRules } from "../../../src/run/rules.js";

function setUp(rules: string[]) {
  const changeRules = vi.fn(async () => {});
  const context = { cwd: "/", env: {}, variables: {} };
  return { changeRules, rules: new LiveRules(() => ({ changeRules }), rules, { append: () => {} }, context) };
}

it.each([
  ["revoke", "a.test", "revoke", { remove: ["a.test"] }],
  ["revoke", "a.test", "allow", { add: ["a.test"] }],
  ["allow", "!b.test", "allow", { add: ["!b.test"] }],
  ["allow", "b.test", "revoke", { remove: ["b.test"] }],
])("after a failed %s of %s, tells the gateway of the next %s", async (first, entry, second, change) => {
  const { rules, changeRules } = setUp(["a.test"]);
  changeRules.mockRejectedValueOnce(new Error("no answer"));
  await expect(rules[first]([entry], "cli")).rejects.toThrow("no answer");
  await rules[second]([entry], "cli");
  expect(changeRules).toHaveBeenCalledTimes(2);
  expect(changeRules).toHaveBeenLastCalledWith({ add: [], remove: [], ...change });
});

it("does not let a slow change overtake or undo a later one", async () => {
  const { rules, changeRules } = setUp([]);
  let confirm = () => {};
  changeRules.mockReturnValueOnce(new Promise((resolve) => (confirm = resolve)));
  const allowed = rules.allow(["a.test"], "cli");
  await expect.poll(() => changeRules.mock.calls.length).toBe(1);
  const revoked = rules.revoke(["a.test"], "cli");
  await new Promise(setImmediate);
  expect(changeRules).toHaveBeenCalledTimes(1);
  confirm();
  await Promise.all([allowed, revoked]);
  await expect(rules.revoke(["a.test"], "cli")).rejects.toThrow("is not an entry");
});
