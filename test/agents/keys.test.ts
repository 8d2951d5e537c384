import { describe, expect, it } from "vitest";
import { previewWorkflow } from "../../src/workflow/preview.js";
import { scratchFolder } from "../support/scratch.js";

async function preview(spec: object, env = {}) {
  const text = JSON.stringify({ apiVersion: "harness/v1", kind: "Harness", metadata: { name: "demo" }, spec });
  const planned = await previewWorkflow("-", {
    cwd: scratchFolder(),
    env: { HOME: scratchFolder(), HARNESS_CONTAINER_RUNTIME: "bubblewrap", ...env },
    text,
  });
  // A machine without bubblewrap gets one more notice, which is not about keys.
  return { ...planned, notices: planned.notices.filter((notice) => !notice.startsWith("This plan assumes")) };
}

describe("an agent's keys", () => {
  it.each([
    ["claude", "CLAUDE_CODE_OAUTH_TOKEN", "api.anthropic.com"],
    ["claude", "ANTHROPIC_AUTH_TOKEN", "api.anthropic.com"],
    ["codex", "CODEX_API_KEY", "api.openai.com"],
  ])("let %s with only %s reach %s under auto", async (type, name, host) => {
    const spec = { agent: { type, prompt: "go" }, env: { [name]: "token-1" }, egress: { allow: "auto" } };
    expect(await preview(spec)).toMatchObject({
      agent: { model: { host, local: false } },
      plan: { network: { gateway: { policy: { rules: [host] } } } },
      notices: [],
    });
  });

  it.each([
    ["GH_TOKEN", "github.com", true],
    ["OPENAI_API_KEY", "api.openai.com", false],
  ])("choose the cloud by a secret only if it is a provider's: %s", async (name, host, local) => {
    const spec = { agent: { prompt: "go" }, secrets: `${name}@${host}` };
    expect(await preview(spec, { [name]: "token-1" })).toMatchObject({ agent: { model: { local } }, notices: [] });
  });

  it("are asked for once, by the name that the file left empty", async () => {
    const spec = { agent: { prompt: "go" }, env: { GROQ_API_KEY: "" }, egress: { allow: "auto" }, hideKeys: true };
    expect((await preview(spec)).notices).toEqual([expect.stringMatching(/^pi has no key.*GROQ_API_KEY/)]);
  });
});
