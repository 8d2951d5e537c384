// Every agent that can be installed, at its pinned version: locked, with hidden keys, against the scripted model.
import { describe, expect, it } from "vitest";
import { ANSWER, startModel } from "../lab/model.mjs";
import { STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { eventsOf } from "../support/json-lines.js";
import { insideLab, labFile } from "../support/lab.js";
import type { Machine } from "../support/machine.js";
import { describeInLab, type RuntimeName } from "../support/needs.js";
import { modelReceived, newMarker } from "../support/received.js";
import { openTerminal } from "../support/terminal.js";
import { machineWith } from "./machines.js";

interface Subject {
  name: string;
  key: string;
  model: string;
  /** What a request holds under `--effort low`. Absent if the agent refuses the flag. */
  lowEffort?: RegExp;
  /** Its events carry no token counts. */
  reportsNoUsage?: true;
  /** What it asks in a terminal before it takes a prompt, and the keys to press. */
  firstRun?: [shows: RegExp, ...keys: string[]][];
  /** What it shows in a terminal when it takes a prompt. Given if it refuses to resume a one-shot run there. */
  startsAfresh?: RegExp;
  /** Where its interface downloads fd if the machine has none. No setting turns that off. */
  fetchesFdFrom?: string;
  /** scenarios.ts takes it through a terminal, failures and a local model. */
  hasScenarios?: true;
}

const ANTHROPIC = { key: "ANTHROPIC_API_KEY", model: "anthropic/claude-sonnet-4-6", lowEffort: /"effort":"low"/ };
const OPENAI = { key: "OPENAI_API_KEY", model: "openai/gpt-5.4", lowEffort: /"effort":"low"/ };
const SUBJECTS: Subject[] = [
  { name: "pi", ...ANTHROPIC, hasScenarios: true },
  { name: "opencode", ...ANTHROPIC, hasScenarios: true },
  { name: "claude", ...ANTHROPIC, hasScenarios: true },
  { name: "codex", ...OPENAI, hasScenarios: true },
  { name: "hermes", ...ANTHROPIC },
  { name: "gemini", key: "GOOGLE_API_KEY", model: "gemini-2.5-pro" },
  { name: "copilot", ...ANTHROPIC, firstRun: [[/trust the files|Do you trust/i, "Enter"]] },
  {
    name: "kimi",
    key: "MOONSHOT_API_KEY",
    model: "kimi-k3",
    lowEffort: /effort":"low"/,
    reportsNoUsage: true,
    firstRun: [[/Trust this folder\?/, "Enter"]],
    startsAfresh: /Welcome to Kimi/,
    fetchesFdFrom: "code.kimi.com",
  },
  {
    name: "mistral",
    key: "MISTRAL_API_KEY",
    model: "mistral-medium-latest",
    lowEffort: /"reasoning_effort":"(low|none)"/,
  },
  { name: "openclaw", ...ANTHROPIC, reportsNoUsage: true },
];

const TASK = ["-p", "Write hello.txt"];
const refusedHosts = (machine: Machine) =>
  machine
    .decisions()
    .filter(({ decision }) => decision === "deny")
    .map(({ host, path = "" }) => host + path);
const modelCalls = (key: string) => modelReceived(key).filter(({ status }) => status === 200);

function describeSubject(agent: Subject, runtime: RuntimeName): void {
  const trust = runtime === "bubblewrap" && insideLab ? ["--gateway-ca", labFile("ca.pem")] : [];
  const cloud = ["-a", agent.name, "-m", agent.model, "-e", ".env", "--egress", "auto", "--hide-keys", ...trust];
  const withKey = (key: string) =>
    machineWith(agent.name, runtime, { files: { ".env": `${agent.key}=${key}\n`, "../notes.txt": "attached\n" } });
  const options = { timeout: STOCK_IMAGE_TIMEOUT };

  it("does its task with every option, is metered, and is forked and taken up in a terminal", options, async () => {
    const key = `sk-${newMarker()}`;
    const machine = await withKey(key);
    const flags = [
      ...["--json", "--max-tokens", "100000", "--result-file", "../result.json", "--attachment", "../notes.txt"],
      ...["--git", "other.test/acme/app:agent/*", ...(agent.lowEffort ? ["--effort", "low"] : [])],
    ];
    const first = await machine.harness([...cloud, ...flags, ...TASK]);
    expect(first.code, first.stdout + first.stderr).toBe(0);
    expect.soft(machine.read("hello.txt")).toBe("hello\n");
    expect.soft(refusedHosts(machine)).toEqual([]);
    const events = eventsOf(first.stdout);
    const story = events.map(({ type }) => type).filter((type) => !["usage", "decision"].includes(type));
    expect.soft(story).toEqual(["start", "tool-call", "tool-result", "text", "result"]);
    const usage = agent.reportsNoUsage ? {} : { inputTokens: 200, outputTokens: 40 };
    expect.soft(events.at(-1)).toMatchObject({ exitCode: 0, text: ANSWER, usage });
    const sent = JSON.stringify(modelCalls(key).find(({ step }) => step.tool).body);
    const expected = [/acme\/app: fetch, and push to agent/, /\/etc\/harness\/attachments\/notes.txt/, agent.lowEffort];
    expect.soft(expected.filter((pattern) => pattern && !pattern.test(sent))).toEqual([]);
    const metered = JSON.parse(machine.read("../result.json")).usage;
    expect
      .soft(metered.reduce((sum, row) => sum + row.inputTokens + row.outputTokens, 0))
      .toBe(120 * modelCalls(key).length);

    const original = events[0].conversation;
    const forked = await machine.harness([...cloud, "--json", "--resume", original, "--fork", "-p", "RECALL"]);
    const result = eventsOf(forked.stdout).at(-1);
    expect.soft(result, forked.stderr).toMatchObject({ exitCode: 0, text: "History present." });
    expect.soft(result.conversation).not.toBe(original);
    expect.soft(refusedHosts(machine)).toEqual([]);
    if (!agent.hasScenarios) await continueInTerminal(machine, key, original);
  });

  /** These programs drop keys that come while they start, so keys are repeated until the screen moves on. */
  async function continueInTerminal(machine: Machine, key: string, conversation: string): Promise<void> {
    const resume = agent.startsAfresh ? [] : ["--resume", conversation];
    await using terminal = await openTerminal(machine, [...machine.cli, ...cloud, ...resume]);
    const screens = [
      ...(agent.firstRun ?? []),
      [/RECALL again/, "Enter"],
      [agent.startsAfresh ?? /Wrote hello/, "RECALL again"],
    ];
    const answer = agent.startsAfresh ? "History missing" : "History present";
    const answerScreen = async () => {
      const screen = await terminal.screen();
      const [, ...keys] = screens.find(([shows]) => shows.test(screen)) ?? [];
      await terminal.press(...keys);
      return screen;
    };
    await expect.poll(answerScreen, { interval: 2000, timeout: 180_000 }).toContain(answer);
    const sent = modelCalls(key).map(({ body }) => JSON.stringify(body));
    const next = sent.find((body) => body.includes("RECALL again"));
    expect(next?.includes("History present"), "the original holds the fork's turn").toBe(false);
    const unavoidable = runtime === "bubblewrap" ? agent.fetchesFdFrom : undefined;
    expect(refusedHosts(machine).filter((host) => host !== unavoidable)).toEqual([]);
  }

  if (agent.hasScenarios || runtime === "docker") return;

  it("takes a long prompt and piped input to a local model, and fails on a bad key", options, async () => {
    using model = await startModel();
    const key = `sk-bad-${newMarker()}`;
    const machine = await withKey(key);
    const local = ["-a", agent.name, "--model-url", `http://localhost:${model.port}`, "--egress", "allowed.test"];
    const [prompt, input] = [`--help ${"word ".repeat(8000)}end`, newMarker()];
    const done = await machine.harness([...local, `--prompt=${prompt}`], { input });
    expect.soft(done, done.stderr).toMatchObject({ code: 0, stdout: `${ANSWER}\n` });
    expect.soft(JSON.stringify(model.requests).includes(`${prompt}\\n\\n${input}`)).toBe(true);
    expect.soft(refusedHosts(machine)).toEqual([]);
    const failed = await machine.harness([...cloud, "--json", ...TASK]);
    expect([failed.code, eventsOf(failed.stdout).at(-1).error], failed.stdout).toEqual([1, expect.any(String)]);
  });
}

describeInLab("locked", () => {
  for (const agent of SUBJECTS) {
    for (const runtime of ["bubblewrap", "docker"] as const) {
      describe(`${agent.name} on ${runtime}`, () => describeSubject(agent, runtime));
    }
  }
});
