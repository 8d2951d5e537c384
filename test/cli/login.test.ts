import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";

it("harness login lists the logins, removes one, and names the agents that it can sign in", async () => {
  const machine = new Machine({ files: { "../home/.local/share/harness/logins-v1/codex/auth.json": "{}" } });
  const signedIn = async () =>
    JSON.parse((await machine.harness(["login", "--json"])).stdout).filter((row) => row.signedIn);
  expect(await signedIn()).toMatchObject([{ agent: "codex" }]);
  expect(await machine.harness(["login", "codex", "--remove"])).toMatchObject({ code: 0 });
  expect(await signedIn()).toEqual([]);
  expect(await machine.harness(["login", "pi"])).toMatchObject({
    code: 125,
    stderr: expect.stringContaining("Name claude or codex"),
  });
});
