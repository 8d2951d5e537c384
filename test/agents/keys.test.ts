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

  it("include pi's own token of a subscription, which --hide-keys keeps outside", async () => {
    const token = `sk-ant-oat01-${"x".repeat(40)}`;
    const { plan, notices } = await preview({ agent: {}, env: { ANTHROPIC_OAUTH_TOKEN: token }, hideKeys: true });
    expect(plan.main.env.ANTHROPIC_OAUTH_TOKEN).toMatch(/^sk-ant-oat01-(?!x{40})/);
    expect(notices).toEqual([]);
  });

  it.each([
    [{}, {}, /exported ANTHROPIC_API_KEY.*uses the local model.*--env ANTHROPIC_API_KEY/],
    [{ model: "anthropic/claude" }, { OPENAI_API_KEY: "k" }, /exported ANTHROPIC_API_KEY/],
    [{ type: "codex" }, {}, /^$/],
    [{ local: true }, {}, /^$/],
    [{}, { ANTHROPIC_API_KEY: "another" }, /^$/],
  ])("are not passed over in silence when exported: %j %j", async (agent, env, notice) => {
    const { notices } = await preview({ agent: { ...agent, prompt: "go" }, env }, { ANTHROPIC_API_KEY: "secret-1" });
    expect(notices.join()).toMatch(notice);
    expect(notices.join()).not.toContain("secret-1");
  });

  it("go from the built-in agent only to the hosts of a secret that names them", async () => {
    const at = (ANTHROPIC_BASE_URL) => {
      const spec = { agent: { type: "builtin" }, env: { ANTHROPIC_BASE_URL }, secrets: "ANTHROPIC_API_KEY@a.test" };
      return preview(spec, { ANTHROPIC_API_KEY: "secret-1" });
    };
    expect((await at("https://a.test")).agent.loop.model.key).toBe("secret-1");
    for (const url of ["https://b.test", "http://a.test:443", ""]) {
      await expect(at(url)).rejects.toThrow("ANTHROPIC_API_KEY may go only to a.test");
    }
  });

  it("are asked for once, by the name that the file left empty", async () => {
    const spec = { agent: { prompt: "go" }, env: { GROQ_API_KEY: "" }, egress: { allow: "auto" }, hideKeys: true };
    expect((await preview(spec)).notices).toEqual([expect.stringMatching(/^pi has no key.*GROQ_API_KEY/)]);
  });
});

describe("a subscription's login", () => {
  const HOME = scratchFolder({ ".local/share/harness/logins-v1/claude/.credentials.json": "{}" });
  const claude = (spec: object, agent = {}, env = {}) =>
    preview({ agent: { type: "claude", prompt: "go", ...agent }, ...spec }, { HOME, ...env });
  const mountsLogin = ({ plan }) => JSON.stringify(plan.mounts).includes("logins-v1");

  it("is mounted in a one-shot run, whose auto allows its hosts, and which says what it does not hide", async () => {
    const planned = await claude({ egress: { allow: "auto" }, hideKeys: true }, {}, { ANTHROPIC_API_KEY: "k" });
    expect(mountsLogin(planned)).toBe(true);
    expect(planned).toMatchObject({
      agent: { model: { host: "api.anthropic.com", local: false } },
      plan: { network: { gateway: { policy: { rules: ["api.anthropic.com", "platform.claude.com"] } } } },
      notices: [expect.stringContaining("the sandbox can read it"), expect.stringContaining("uses your subscription")],
    });
  });

  it("is said to be in view of a set-up command", async () => {
    const { notices } = await claude({ setup: { command: "npm ci" } });
    expect(notices).toEqual([expect.stringMatching(/set-up command .* can read your subscription's login/)]);
  });

  it.each([
    [{ env: { ANTHROPIC_API_KEY: "k" } }, {}],
    [{ secrets: "ANTHROPIC_API_KEY@api.anthropic.com" }, {}],
    [{ env: { ANTHROPIC_BASE_URL: "https://llm.example.com" } }, {}],
    [{}, { local: true }],
    [{}, { type: "pi" }],
    [{}, { type: "codex" }],
  ])("stays outside with %j %j", async (spec, agent) => {
    expect(mountsLogin(await claude(spec, agent, { ANTHROPIC_API_KEY: "k" }))).toBe(false);
  });
});
