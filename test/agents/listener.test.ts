import { expect, it } from "vitest";
import { run } from "../../dist/index.js";
import { Machine } from "../support/machine.js";
import { describeOnOneRuntime } from "../support/needs.js";
import { fullDisk, slowSink } from "../support/sinks.js";

describeOnOneRuntime("an onEvent that throws", (runtime) => {
  it.each(["echo up; sleep 600", "printf unfinished"])("fails the run of `%s`, and says why", async (prompt) => {
    const { workspace: cwd, env } = new Machine({ runtime });
    const spec = { agent: { name: "shell", prompt, json: true } };
    const notices = [];
    const onEvent = ({ type }) => {
      if (type === "text") throw new Error("no room for it");
    };
    const result = await run(spec, { cwd, env, onEvent, onNotice: (notice) => notices.push(notice) });
    expect(result).toMatchObject({ status: "failed", exitCode: 125 });
    expect(notices).toContain("The listener for the agent's events failed: no room for it");
  });
});

describeOnOneRuntime("a caller's stream, under an agent's events", (runtime) => {
  const inAgent = (prompt: string, streams) => {
    const { workspace: cwd, env } = new Machine({ runtime });
    return run({ agent: { name: "shell", prompt, json: true } }, { cwd, env, ...streams });
  };

  it("has taken the result when the call settles", async () => {
    const stdout = slowSink();
    await inAgent("echo a", { stdout });
    expect(stdout.taken).toMatch(/"type":"result","exitCode":0.*\n$/);
  });

  it("kills the agent when stdout fails", async () => {
    expect(await inAgent("yes", { stdout: fullDisk() })).toMatchObject({ exitCode: 141 });
  });

  it("is no success when the agent's last words are lost", async () => {
    expect(await inAgent("echo last", { stdout: slowSink(/last/) })).toMatchObject({ exitCode: 141 });
  });

  it("is said to have lost the result, which comes after the outcome", async () => {
    const notices = [];
    const streams = { stdout: slowSink(/"result"/), onNotice: (notice) => notices.push(notice) };
    expect(await inAgent("echo a", streams)).toMatchObject({ exitCode: 0 });
    expect(notices).toContainEqual(expect.stringContaining("did not take the agent's result"));
  });
});
