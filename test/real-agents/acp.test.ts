// acpx, a real client of the Agent Client Protocol, drives the real agents through `harness acp`.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { installPinned } from "../../src/images/agent-cache.js";
import { PINNED_NODE } from "../../src/images/pins.js";
import { ANSWER, startModel } from "../lab/model.mjs";
import { STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import type { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { run } from "../support/process.js";
import { modelReceived, newMarker } from "../support/received.js";
import { machineWith } from "./machines.js";
import { callEachServer } from "./providers.js";

const AGENTS = [
  { agent: "claude", software: "claude-acp", key: "ANTHROPIC_API_KEY", model: "claude-sonnet-4-6" },
  { agent: "codex", software: "codex-acp", key: "OPENAI_API_KEY", model: "gpt-5.4" },
  { agent: "pi", software: "pi-acp", key: "ANTHROPIC_API_KEY", model: "anthropic/claude-sonnet-4-6" },
  { agent: "opencode", software: "opencode", key: "ANTHROPIC_API_KEY", model: "anthropic/claude-sonnet-4-6" },
];
/** These need no adapter, so `harness acp` starts the same program as the runs of locked.test.ts do on each runtime. */
const OWN_SERVERS = [
  { agent: "hermes", key: "ANTHROPIC_API_KEY", model: "anthropic/claude-sonnet-4-6" },
  { agent: "gemini", key: "GEMINI_API_KEY", model: "gemini-2.5-pro" },
  { agent: "copilot", key: "ANTHROPIC_API_KEY", model: "anthropic/claude-sonnet-4-6" },
  { agent: "kimi", key: "MOONSHOT_API_KEY", model: "kimi-k3" },
  { agent: "mistral", key: "MISTRAL_API_KEY", model: "mistral-medium-latest", hasNoInstructions: true },
  { agent: "openclaw", key: "ANTHROPIC_API_KEY", model: "anthropic/claude-sonnet-4-6", hasNoInstructions: true },
];
const options = { timeout: STOCK_IMAGE_TIMEOUT };
let acpx: string[];

/** Resolves to the agent's answer. */
async function prompt(machine: Machine, flags: string[]): Promise<string> {
  const server = [...machine.cli, "acp", ...flags].join(" ");
  const argv = [...acpx, "--agent", server, "--approve-all", "--format", "quiet", "exec", "Write hello.txt"];
  const { code, stdout, stderr } = await run(argv, machine.spawnOptions());
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

describeEachRuntime("harness acp under acpx", (runtime) => {
  beforeAll(async () => {
    const { env } = await machineWith("shell", "bubblewrap");
    const context = { env, notify() {}, progress: process.stderr, signal: new AbortController().signal };
    acpx = [
      await installPinned({ name: `node-linux-${process.arch}`, version: PINNED_NODE, program: "node" }, context),
      await installPinned({ name: "acpx", version: "0.19.1", program: "acpx" }, context),
    ];
  }, STOCK_IMAGE_TIMEOUT);

  const rows = runtime === "bubblewrap" ? [...AGENTS, ...OWN_SERVERS] : AGENTS;
  it.for(rows)("finishes a task with $agent, locked and with its key hidden", options, async (row) => {
    const key = `sk-${newMarker()}`;
    const machine = await machineWith(row.software ?? row.agent, runtime, { files: { ".env": `${row.key}=${key}\n` } });
    const lock = ["-e", ".env", "--egress", "auto", "--hide-keys", "--git", "other.test/acme/app:agent/*"];
    expect(await prompt(machine, ["-a", row.agent, "-m", row.model, ...lock])).toContain(ANSWER);
    expect(machine.read("hello.txt")).toBe("hello\n");
    const { url, body } = modelReceived(key).find(({ step }) => step.tool);
    // Gemini's format names the model in the path.
    expect(body.model ?? url.match(/models\/(.*):/)[1]).toBe(row.model.replace("anthropic/", ""));
    expect(JSON.stringify(body).includes("acme/app: fetch, and push to agent/*")).toBe(!row.hasNoInstructions);
    expect(machine.decisions().filter(({ decision }) => decision === "deny")).toEqual([]);
    await expect.poll(() => machine.auditLog().at(-1).type).toBe("end");
  });

  it("finishes a task with builtin, whose command the editor approves", options, async () => {
    using model = await startModel();
    const machine = await machineWith("shell", runtime);
    const flags = ["-a", "builtin", "--tools", "run", "--model-url", `http://localhost:${model.port}`];
    expect(await prompt(machine, flags)).toContain(ANSWER);
    expect(machine.read("hello.txt")).toBe("hello\n");
  });

  it.for(AGENTS.slice(0, 2))("has $agent start the editor's MCP server in the sandbox", options, async (row) => {
    using model = await startModel({ script: callEachServer("near") });
    const machine = await machineWith(row.software, runtime);
    const mcpServers = [{ name: "near", command: "node", args: [join(machine.workspace, "server.mjs")] }];
    machine.write({
      ".acpxrc.json": JSON.stringify({ mcpServers }),
      "server.mjs": readFileSync(join(import.meta.dirname, "mcp-server.mjs")),
    });
    await prompt(machine, ["-a", row.agent, "--model-url", `http://localhost:${model.port}`, "--egress", "none"]);
    expect(JSON.stringify(model.requests).includes("local server at /workspace/server.mjs")).toBe(true);
  });
});
