// An agent of the user's config, which harness drives over ACP.
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { describeOnOneRuntime } from "../support/needs.js";
import { newMarker } from "../support/received.js";

const CONFIG = `agents:
  - name: Mine
    command: [my-agent]
    hosts: api.example.com
    keys: MINE_KEY
    state: ~/.mine/
    env: { MINE_MODEL: "{model}", MINE_URL: "{modelUrl}" }
`;

describeOnOneRuntime("an agent of the user's own", (runtime) => {
  const key = newMarker();
  function newMachine() {
    const program = "../home/.local/bin/my-agent.mjs";
    const files = {
      "../home/.config/harness/config.yaml": CONFIG.replace("my-agent", "my-agent.mjs"),
      "a.txt": "attached",
    };
    const source = `#!/usr/bin/env node\n${readFileSync(join(import.meta.dirname, "acp-agent.mjs"))}`;
    const machine = new Machine({ runtime, files: { ...files, [program]: source, ".env": `MINE_KEY=${key}\n` } });
    chmodSync(join(machine.workspace, program), 0o755);
    machine.env.PATH = `${machine.home}/.local/bin:${machine.env.PATH}`;
    const run = async (flags: string[], input?: string) => {
      const result = await machine.harness(["-a", "mine", "-e", ".env", "--json", "-q", ...flags], { input });
      const events = result.stdout
        .split("\n")
        .filter(Boolean)
        .map((line) => JSON.parse(line));
      return { ...result, events, last: events.at(-1) };
    };
    return { machine, run };
  }

  it("gives the common events, gets neither the host's files nor its key, and is resumed and forked", async () => {
    const { machine, run } = newMachine();
    const flags = ["--egress", "auto", "--hide-keys", "-m", "big", "--attachment", "a.txt", "-p", "work"];
    const { events, last, stderr } = await run(flags, "piped");
    expect(stderr).toBe("");
    expect(events.slice(1, -3)).toEqual([
      { type: "text", text: "Let me look." },
      { type: "tool-call", id: "c1", name: "execute", input: { command: "ls" } },
      { type: "tool-result", id: "c1", output: "allow_once", isError: false },
    ]);
    expect(last).toMatchObject({ exitCode: 0, usage: { inputTokens: 70, outputTokens: 20, cacheReadTokens: 30 } });
    expect(JSON.parse(last.text)).toEqual({
      text: expect.stringMatching(/^work\n\n.*a\.txt\n\npiped$/s),
      attached: "attached",
      codes: [-32601, -32601],
      MINE_KEY: expect.not.stringContaining(key),
      MINE_MODEL: "big",
    });
    expect(JSON.stringify(machine.auditLog()[0])).toContain("api.example.com");

    const recall = async (...more: string[]) => (await run(["--resume", ...more, "-p", "recall"])).last;
    const fork = await recall(last.conversation, "--fork");
    expect(fork.text).toBe("work;load s1;recall;");
    expect((await recall(last.conversation)).text).toBe(fork.text);
    expect(fork.conversation).not.toBe(last.conversation);
  });

  it.each([
    ["refuse", 1, "the model refused to go on"],
    ["fail", 1, "Internal error: Invalid API key"],
    ["crash", 3, "it ended before it had answered"],
  ])("fails when told to %s", async (prompt, exitCode, error) => {
    const { last, stderr } = await newMachine().run(["-p", prompt]);
    expect([last, stderr.includes("Starting.")]).toMatchObject([{ exitCode, error }, prompt === "crash"]);
  });
});
