// What is planned for the agents that are short entries, harness's own and the user's.
import { chmodSync, symlinkSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { AcpTurn } from "../../src/agents/acp/turn.js";
import { UpdateReader, usageOf } from "../../src/agents/acp/updates.js";
import { prepareAgent } from "../../src/agents/prepare.js";
import { recipesFor } from "../../src/images/recipes.js";
import { gatherFacts } from "../../src/plan/facts.js";
import { plan } from "../../src/plan/plan.js";
import { readUserConfig } from "../../src/spec/file/user-config.js";
import { scratchFolder } from "../support/scratch.js";
import { load, workflow } from "../workflow/files.js";
import { newUser } from "./planning.js";

const CONFIG = ".config/harness/config.yaml";
const withAgents = (text: string) => ({ HOME: scratchFolder({ [CONFIG]: `agents:\n${text}\n` }) });

async function planned(spec, env = { HOME: scratchFolder() }) {
  const facts = await gatherFacts(spec, { runId: "run", cwd: scratchFolder(), env, terminal: false, stdin: false });
  return plan(spec, facts, { name: "docker", description: "", bridgesToMachine: false, rootless: false }).plan;
}

describe("an agent's own provider", () => {
  const spec = {
    egress: ["auto"],
    hideKeys: true,
    maxTokens: 9,
    env: { COPILOT_GITHUB_TOKEN: "ghu_secret", OPENAI_API_KEY: "k" },
  };

  it("is allowed, hidden and metered when that agent runs", async () => {
    const { network, main } = await planned({ ...spec, agent: { name: "copilot", model: "gpt-5.4" } });
    const { policy, secrets, filters } = network.gateway;
    const hosts = expect.arrayContaining(["api.business.githubcopilot.com", "api.github.com"]);
    expect([policy.rules, secrets.find(({ value }) => value === "ghu_secret").hosts]).toEqual([hosts, hosts]);
    expect(filters.budget.hosts).toContain("api.business.githubcopilot.com");
    expect(main.env).not.toHaveProperty("COPILOT_PROVIDER_BASE_URL");
  });

  it("changes nothing for another agent", async () => {
    const { network } = await planned({ ...spec, agent: { name: "pi" } });
    expect(network.gateway.policy.rules).toEqual(["api.openai.com"]);
  });
});

describe("an agent that harness cannot install", () => {
  const release = ".local/share/cursor-agent/versions/1";

  it("runs from the user's own copy, which is mounted read-only", async () => {
    const HOME = scratchFolder({ [`${release}/cursor-agent`]: "", ".local/bin/other": "" });
    const program = join(HOME, release, "cursor-agent");
    chmodSync(program, 0o755);
    symlinkSync(program, join(HOME, ".local/bin/cursor-agent"));
    const spec = { egress: ["auto"], agent: { name: "cursor", prompt: "p" } };
    const { main, mounts, software, network } = await planned(spec, { HOME, PATH: join(HOME, ".local/bin") });
    expect([main.argv, software.agent]).toEqual([[program, "acp"], "shell"]);
    expect(mounts).toContainEqual({
      kind: "bind",
      source: join(HOME, release),
      target: join(HOME, release),
      readOnly: true,
    });
    expect(network.gateway.policy.rules).toContain("api2.cursor.sh");
  });

  it("is otherwise looked for in the user's image, or refused", async () => {
    const agent = { name: "prime", prompt: "p", effort: "high" };
    await expect(prepareAgent(newUser().plan(agent), {})).rejects.toThrow("found no prime-agent");
    expect((await planned({ agent, image: "mine" })).main.argv.join(" ")).toMatch(
      /^prime-agent --mode acp .*--thinking high/,
    );
  });

  it.each([
    [{ agent: { name: "cursor", local: true } }, "cannot use a local model"],
    [{ agent: { name: "cursor" }, egress: ["auto"], budgetUsd: 1 }, "cannot be counted"],
    [{ agent: { name: "cursor", attachments: [import.meta.filename] } }, "only in a prompt"],
  ])("refuses %j", (spec, message) => expect(planned({ ...spec, image: "mine" })).rejects.toThrow(message));
});

describe("an agent of the user's config", () => {
  const env = withAgents("  - {name: mine, package: npm:@acme/agent@1.2.3, command: [acme, acp]}");

  it("is installed at its version, with a cooldown that does not move its image's tag", async () => {
    const { software, main } = await planned({ agent: { name: "mine", prompt: "p" } }, env);
    const [, { tag, args }] = recipesFor("mine", {}, software.package);
    expect([main.argv, args]).toMatchObject([
      ["acme", "acp"],
      { PACKAGE: "@acme/agent", VERSION: "1.2.3", PROGRAM: "acme" },
    ]);
    expect(Math.round((Date.now() - Date.parse(args.RESOLVE_BEFORE)) / 86_400_000)).toBe(7);
    expect(recipesFor("mine", {}, software.package)[1].tag).toBe(tag);
  });

  it("can be named in a workflow file", () => {
    expect(load(workflow("agent: {type: mine}"), { env }).spec.agent.name).toBe("mine");
    expect(() => load(workflow("agent: {type: mien}"), { env })).toThrow(/harness.yaml:\d.*must be one of.*mine/);
  });

  it.each([
    [{}, "no terminal interface"],
    [{ prompt: "p", model: "m" }, "cannot be given a model"],
    [{ prompt: "p", effort: "low" }, "cannot do --effort"],
  ])("refuses %j", (more, message) =>
    expect(planned({ agent: { name: "mine", ...more } }, env)).rejects.toThrow(message),
  );

  it.each([
    ["name: pi, command: [a]", "name is taken"],
    ["name: ../a, command: [a]", "name must be"],
    ["name: a, command: []", "command must start"],
    ["name: a, command: [a], package: npm:a@latest", "package must name one version"],
    ["name: a, command: [a], state: ../.ssh", "state.*must be a folder under the home"],
    ["name: a, command: [a], keys: KEY", "keys needs hosts"],
    ["name: a, command: [a], hosts: '*'", "hosts.*must be the name of one host"],
  ])("is refused with %s", (entry, message) => {
    expect(() => readUserConfig(withAgents(`  - {${entry}}`))).toThrow(
      new RegExp(`config.yaml:2: agents.0..${message}`),
    );
  });
});

it("keeps kimi's one-shot conversation out of a terminal, where it would have no tools", async () => {
  const user = newUser();
  const first = user.plan({ name: "kimi", prompt: "p", json: true }, { variables: {} });
  await prepareAgent(first, { user: userInfo() });
  expect(() => user.plan({ name: "kimi", resume: first.conversation.id })).toThrow("cannot take up");
});

it("gives hermes its provider, even one that it does not know", () => {
  const modelOf = (model: string, variables) => {
    const { files } = newUser().plan({ name: "hermes", model }, { variables });
    return JSON.parse(files[0].content).model;
  };
  const keys = { OPENROUTER_API_KEY: "r", OPENAI_API_KEY: "o", GROQ_API_KEY: "g" };
  expect(modelOf("gpt-5.4", keys)).toEqual({ provider: "openai-api", default: "gpt-5.4", base_url: "", api_mode: "" });
  expect(modelOf("groq/llama", keys)).toMatchObject({ provider: "custom", base_url: "https://api.groq.com/openai/v1" });
});

it("reads ACP updates of any shape", () => {
  const fields = Object.fromEntries(["content", "rawInput", "rawOutput", "name"].map((name) => [name, fc.jsonValue()]));
  const update = fc.record({
    sessionUpdate: fc.constantFrom("agent_message_chunk", "tool_call", "tool_call_update"),
    toolCallId: fc.constantFrom("a", "b", 7, null),
    status: fc.constantFrom("pending", "completed", "failed", null),
    ...fields,
  });
  const reader = new UpdateReader();
  const events = [null, 7, ...fc.sample(update, { seed: 1, numRuns: 100 })].flatMap((one) => reader.read(one));
  const results = events.filter(({ type }) => type === "tool-result");
  expect(new Set(results.map(({ output }) => typeof output))).toEqual(new Set(["string"]));
  const usage = { totalTokens: 150, inputTokens: 100, outputTokens: 20, cachedReadTokens: 30 };
  expect(usageOf({ usage })).toMatchObject({ inputTokens: 100, cacheReadTokens: 30 });
});

it("keeps the output of open ACP calls only up to a limit", () => {
  const [reader, rawOutput] = [new UpdateReader(), "x".repeat(6_000_000)];
  const ids = ["a", "b", "c"];
  for (const toolCallId of ids) reader.readCall({ toolCallId, rawOutput });
  const kept = ids.map((toolCallId) => reader.readCall({ toolCallId, status: "completed" }).at(-1).output.length);
  expect(kept).toEqual([6_000_000, 6_000_000, 0]);
});

it("gives up on a program that opens no ACP session, and shows its log", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const [turn, showLog] = [new AcpTurn({ prompt: "p", thenStdin: false }, { cwd: "/" }), vi.fn()];
  turn.stderr.write("Sign in.");
  const events = turn.run(showLog);
  await vi.advanceTimersByTimeAsync(301_000);
  expect((await events).at(-1)).toEqual({ type: "outcome", error: "it opened no ACP session within 5 minutes" });
  expect(showLog).toHaveBeenCalledWith("Sign in.");
});

describe("a turn that ends normally", () => {
  const RETRY = "Info: Request failed due to a transient API error. Retrying...";

  /** Plays an ACP server with these quirks, whose only message comes in `chunks`. */
  function eventsOfTurn(quirks, chunks) {
    const turn = new AcpTurn({ ...quirks, prompt: "p", thenStdin: false }, { cwd: "/" });
    const results = { initialize: { protocolVersion: 1 }, "session/new": { sessionId: "s" } };
    turn.stdin.on("data", (line) => {
      const { id, method } = JSON.parse(line);
      for (const text of method === "session/prompt" ? chunks : []) {
        const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text } };
        turn.read({ jsonrpc: "2.0", method: "session/update", params: { sessionId: "s", update } });
      }
      turn.read({ jsonrpc: "2.0", id, result: results[method] ?? { stopReason: "end_turn" } });
    });
    return turn.run(() => {});
  }

  const quirks = { failurePrefix: "Error: ", retryPrefix: "Info: Request failed" };

  it.for([
    ["alone", ["Error: ", "HTTP 401."]],
    ["after retries", [RETRY, RETRY, "Error: HTTP 401."]],
    ["after half an answer", ["I will", "Error: HTTP 401."]],
  ])("has failed if it ends with an error, %s", async ([, chunks]) => {
    const events = await eventsOfTurn(quirks, chunks);
    expect(events.at(-1)).toEqual({ type: "outcome", error: "HTTP 401." });
  });

  it("keeps the notice of a retry out of its answer", async () => {
    const events = await eventsOfTurn(quirks, [RETRY, "Do", "ne."]);
    expect([events[0], events.at(-1)]).toEqual([{ type: "text", text: "Done." }, { type: "outcome" }]);
  });

  it("has failed without a message, only for an agent that fails silently", async () => {
    expect((await eventsOfTurn({ failsSilently: true }, [])).at(-1).error).toMatch(/gave no answer/);
    expect((await eventsOfTurn({}, [])).at(-1).error).toBeUndefined();
  });
});
