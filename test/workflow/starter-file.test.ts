import { expect, it } from "vitest";
import { AGENTS } from "../../src/agents/catalog.js";
import { previewWorkflow } from "../../src/workflow/preview.js";
import { providersFor, starterFile } from "../../src/workflow/starter-file.js";
import { scratchFolder } from "../support/scratch.js";
import { load, ref } from "./files.js";

it("writes a locked run that passes plan with no keys, for every agent and provider", async () => {
  const [cwd, env] = [scratchFolder(), { HOME: scratchFolder(), DOCKER_HOST: "unix:///absent.sock" }];
  for (const { name: agent } of AGENTS) {
    for (const provider of providersFor(agent)) {
      const text = starterFile({ name: "demo", agent, provider, egress: [], prompt: "go" });
      const { plan } = await previewWorkflow("-", { cwd, env, text });
      expect(plan.network, `${agent} on ${provider}`).toMatchObject({ gateway: { policy: { mode: "enforce" } } });
    }
  }
});

it.each(["a: b # c", `say ${ref("HOME")} and $${ref("X")}`, "two\n  lines", "null", "--- x", "%x"])(
  "writes the prompt %j as it is",
  (prompt) => {
    const text = starterFile({ name: "007", agent: "pi", provider: "local", egress: [], prompt });
    expect(load(text).spec).toMatchObject({ name: "007", agent: { prompt } });
  },
);
