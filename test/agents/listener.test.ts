import { expect, it } from "vitest";
import { run } from "../../dist/index.js";
import { LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";

describeEachRuntime("an onEvent that throws", (runtime) => {
  it.each(["echo up; sleep 600", "printf unfinished"])("fails the run of `%s`, and says why", async (prompt) => {
    const { workspace: cwd, env } = new Machine({ runtime });
    const spec = { image: runtime === "docker" ? LAB_IMAGE : undefined, agent: { name: "shell", prompt, json: true } };
    const notices = [];
    const onEvent = ({ type }) => {
      if (type === "text") throw new Error("no room for it");
    };
    const result = await run(spec, { cwd, env, onEvent, onNotice: (notice) => notices.push(notice) });
    expect(result).toMatchObject({ status: "failed", exitCode: 125 });
    expect(notices).toContain("The listener for the agent's events failed: no room for it");
  });
});
