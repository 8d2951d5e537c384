// Who keeps a limit on tokens or cost, and on which hosts.
import { expect, it } from "vitest";
import { checkEgress } from "../../src/egress/check.js";
import { gatherFacts } from "../../src/plan/facts.js";
import { plan } from "../../src/plan/plan.js";
import { withOverrides } from "../../src/workflow/overrides.js";
import { scratchFolder } from "../support/scratch.js";

async function planned(spec) {
  const caller = { runId: "run", cwd: scratchFolder(), env: { HOME: scratchFolder() }, terminal: false, stdin: false };
  const runtime = { name: "docker", description: "docker", bridgesToMachine: true, rootless: false };
  const run = plan(spec, await gatherFacts(spec, caller), runtime);
  return { ...run, budget: run.plan.network.gateway?.filters?.budget };
}

it.each(["pi", "codex", "hermes"])(
  "meters an interactive %s at its own server, even with --egress none",
  async (name) => {
    const agent = { name, modelUrl: "localhost:8080", maxTokens: 50 };
    const { budget } = await planned({ agent, egress: ["none"], maxTokens: 90 });
    expect(budget).toMatchObject({ maxTokens: 50, hosts: expect.arrayContaining(["host.docker.internal:8080"]) });
  },
);

it("leaves the limit of an open run to the agent", async () => {
  const { budget, agent } = await planned({ agent: { prompt: "go" }, maxTokens: 90 });
  expect([budget, agent.limits.maxTokens, agent.output]).toEqual([undefined, 90, "answer"]);
});

it("meters the server that a base URL names, and a provider on any listed port", async () => {
  const spec = { egress: ["llm.test", "api.openai.com:80"], env: { OPENAI_BASE_URL: "https://llm.test/v1" } };
  const { budget } = await planned({ ...spec, command: ["x"], budgetUsd: 1 });
  expect(budget.hosts).toEqual(expect.arrayContaining(spec.egress));
});

it.each([
  [{ command: ["x"], maxTokens: 9 }, "--max-tokens needs a gateway"],
  [{ agent: { name: "codex", prompt: "go" }, maxTokens: 9 }, "codex does not report"],
  [{ agent: { prompt: "go" }, budgetUsd: 9, prices: ["m=1,1"] }, "--price needs a gateway"],
  [{ agent: { model: "m" }, egress: [], budgetUsd: 9, prices: ["other=1,1"] }, "A local model has no price"],
  [{ command: ["x"], egress: ["llm.test"], maxTokens: 9 }, "would count nothing"],
  [{ command: ["x"], egress: [], meter: ["llm.test"] }, "--meter has no limit"],
  [{ command: ["x"], egress: [], maxTokens: 9, meter: ["a.test,b.test"] }, "does not name one server"],
  [{ command: ["x"], egress: ["api.openai.com"], maxTokens: Number.NaN }, "above zero"],
])("refuses %j", (spec, message) => expect(planned(spec)).rejects.toThrow(message));

it("lets a flag raise the limit that a file gives its agent", () => {
  const spec = withOverrides(
    { agent: { prompt: "go", maxTokens: 5 } },
    { cwd: "/", env: {}, overrides: { maxTokens: 9 } },
  );
  expect(spec).toEqual({ agent: { prompt: "go" }, maxTokens: 9 });
});

it("is explained by check", async () => {
  const targets = ["POST api.openai.com/v1/responses", "POST api.openai.com/v1/batches", "POST a.test/v1/batches"];
  const request = { egress: ["preset:openai,a.test,acme.openai.azure.com"], allowRequest: [], targets, maxTokens: 9 };
  const result = await checkEgress(request, { cwd: "/", env: {}, variables: {} });
  expect(result.budget.hosts).toEqual(["api.openai.com", "acme.openai.azure.com"]);
  expect(result.targets.map(({ reason }) => reason)).toEqual(["listed", "not-meterable", "listed"]);
});

it("counts a provider's regional hosts", async () => {
  const request = {
    egress: [".openai.com"],
    allowRequest: [],
    targets: ["POST eu.api.openai.com/v1/batches"],
    maxTokens: 9,
  };
  const result = await checkEgress(request, { cwd: "/", env: {}, variables: {} });
  expect(result.budget.hosts).toEqual(["api.openai.com", ".api.openai.com"]);
  expect(result.targets.map(({ reason }) => reason)).toEqual(["not-meterable"]);
});
