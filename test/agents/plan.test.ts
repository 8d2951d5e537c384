import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { newUser } from "./planning.js";

const { plan } = newUser();
const anthropic = { variables: { ANTHROPIC_API_KEY: "sk-ant-real" } };
const loggedIn = { variables: {} };
const MODEL_AGENTS = ["pi", "opencode", "hermes", "claude", "codex"];

describe("a command line", () => {
  it.each([
    ["pi", "pi --model a/b --extra", "pi -p --model a/b --extra -- task"],
    ["opencode", "opencode --model a/b --extra", "opencode run --auto --title harness --model a/b --extra"],
    ["hermes", "hermes chat --model a/b --extra", "hermes chat --quiet --yolo -q task --model a/b --extra"],
    ["claude", "claude --model a/b --extra", "claude -p --dangerously-skip-permissions --model a/b --extra -- task"],
    [
      "codex",
      "codex --sandbox danger-full-access --model a/b --extra",
      "codex exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox --model a/b --extra -- task",
    ],
  ])("of %s has the model and the extra arguments", (name, interactive, oneShot) => {
    const request = { name, model: "a/b", args: ["--extra"] };
    expect(plan(request, loggedIn).program).toMatchObject({ argv: interactive.split(" "), terminal: true });
    const { program } = plan({ ...request, prompt: "task" }, anthropic);
    expect(program).toMatchObject({ argv: oneShot.split(" "), terminal: false });
  });

  it.each(MODEL_AGENTS)("of %s never holds a prompt that is long or could be misread", (name) => {
    for (const prompt of ["x".repeat(1_000_000), "--help", "@secret.txt", "a\0b"]) {
      const { program, input } = plan({ name, prompt });
      expect(program.argv).not.toContain(prompt);
      expect(program.stdin).toBe(true);
      expect(input).toEqual({ text: prompt, thenStdin: false });
    }
  });

  it("is pi's unless an agent is named, in any letter case", () => {
    expect([plan({}).agent, plan({ name: " Claude" }).agent]).toEqual(["pi", "claude"]);
  });
});

describe("attachments", () => {
  const user = newUser({ "src/app/a.png": "\uFEFFone\r\n", "b/a.png": "two" });
  const attachments = ["a.png", "../../b/a.png", "./a.png"];
  const paths = ["/etc/harness/attachments/a.png", "/etc/harness/attachments/2.d/a.png"];
  const note = `The user has attached these files:\n- ${paths.join("\n- ")}`;

  it("are copied byte for byte, each once, and named after the prompt", () => {
    const { files, program } = user.plan({ name: "claude", prompt: "Look", attachments });
    expect(files.map(({ path, content }) => [path, String(content)])).toEqual([
      [paths[0], "\uFEFFone\r\n"],
      [paths[1], "two"],
    ]);
    expect(program.argv.at(-1)).toBe(`Look\n\n${note}`);
  });

  it("are not read through a link in the workspace, though one elsewhere is followed", () => {
    const links = {
      "src/app/out.png": "b/a.png",
      "src/app/in.png": "src/app/a.png",
      "src/app/out": "b",
      mine: "src/app",
    };
    for (const [link, target] of Object.entries(links)) symlinkSync(join(user.home, target), join(user.home, link));
    const attach = (path: string) => () => user.plan({ name: "claude", prompt: "Look", attachments: [path] });
    for (const path of ["out.png", "in.png", "out/a.png", "../../mine/out.png"])
      expect(attach(path)).toThrow("through the link");
    expect(attach("../../mine/a.png")).not.toThrow();
  });

  it("are named in the instructions of an interactive run", () => {
    const { argv } = user.plan({ name: "claude", attachments }, { instructions: "Rules." }).program;
    expect(argv.slice(-2)).toEqual(["--append-system-prompt", `Rules.\n\n${note}`]);
  });
});

describe("local mode", () => {
  it("is LM Studio on the user's machine, unless there are env files", () => {
    const local = { host: "host.docker.internal", port: 1234, local: true };
    expect(plan({}).model).toEqual(local);
    expect(plan({}).program.argv).toContain("google/gemma-4-e4b");
    expect(plan({ local: true }, anthropic).model).toEqual(local);
    expect(plan({ local: true }, anthropic).program.env).not.toHaveProperty("HARNESS_CLOUD_MODE");
    expect(plan({}, anthropic).program.env.HARNESS_CLOUD_MODE).toBe("1");
  });

  it.each([
    ["http://localhost:11434/v1/", "http://host.docker.internal:11434/v1"],
    ["127.0.0.1:8080", "http://host.docker.internal:8080/v1"],
    [" HTTP://[::1]:8000/api ", "http://host.docker.internal:8000/api"],
    ["https://gpu.example.com", "https://gpu.example.com/v1"],
  ])("reads --model-url %j as %s, even with env files", (modelUrl, expected) => {
    expect(plan({ modelUrl }, anthropic).files[0]?.content).toContain(`"baseUrl":"${expected}"`);
  });

  it("gives hermes its server in a layer over the user's config.yaml", () => {
    const { files, program } = plan({ name: "hermes", model: "qwen/qwen3.5-9b" });
    expect(files[0]?.path).toBe(`${program.env.HERMES_MANAGED_DIR}/config.yaml`);
    expect(parse(String(files[0]?.content)).model).toMatchObject({
      provider: "custom",
      base_url: "http://host.docker.internal:1234/v1",
      default: "qwen/qwen3.5-9b",
    });
    expect(program.env.HERMES_DISABLE_LAZY_INSTALLS).toBe("1");
  });

  it("sends Claude Code's cloud key to no local server", () => {
    const { env } = plan({ name: "claude", local: true }, anthropic).program;
    expect(env).toMatchObject({ ANTHROPIC_API_KEY: "", ANTHROPIC_AUTH_TOKEN: "local" });
  });

  it.each(MODEL_AGENTS)("hands %s the key of a server that wants one", (name) => {
    const { program, files } = plan({ name, local: true }, { variables: { HARNESS_MODEL_KEY: "its-key" } });
    // A run lays the agent's variables over those of the env files.
    const env = { HARNESS_MODEL_KEY: "its-key", ...program.env };
    if (name === "claude") return expect(env.ANTHROPIC_AUTH_TOKEN).toBe("its-key");
    expect(env.HARNESS_MODEL_KEY).toBe("its-key");
    expect(files.map(({ content }) => content).join()).toContain("HARNESS_MODEL_KEY");
  });

  it("needs no model for the shell", () => {
    expect(plan({ name: "shell" }).model).toBeUndefined();
    expect(plan({ name: "shell" }, { variables: {} }).notices).toEqual([]);
  });
});

describe("cloud mode", () => {
  it.each([
    ["ANTHROPIC_API_KEY", "claude-x", "anthropic/claude-x", "api.anthropic.com"],
    ["ANTHROPIC_API_KEY OPENAI_API_KEY", "gpt-5.4", "openai/gpt-5.4", "api.openai.com"],
    ["ANTHROPIC_API_KEY GLM_API_KEY", "zai/glm-5", "zai/glm-5", "api.z.ai"],
    ["OPENROUTER_API_KEY", "anthropic/claude-x", "openrouter/anthropic/claude-x", "openrouter.ai"],
    ["ANTHROPIC_API_KEY", "deepseek/v4", "deepseek/v4", undefined],
    ["HF_TOKEN DEEPSEEK_API_KEY", "deepseek/v4", "deepseek/v4", undefined],
  ])("with %s takes %s for %s", (keys, model, qualified, host) => {
    const variables = Object.fromEntries(keys.split(" ").map((key) => [key, "k"]));
    const planned = plan({ name: "opencode", model }, { variables });
    expect(planned.program.env.OPENCODE_MODEL).toBe(qualified);
    expect(planned.model?.host).toBe(host);
    expect(planned.notices).toEqual([]);
  });

  it("takes opencode's model from an env file", () => {
    const variables = { OPENAI_API_KEY: "k", OPENCODE_MODEL: "gpt-5.4" };
    expect(plan({ name: "opencode" }, { variables }).program.argv).toContain("openai/gpt-5.4");
  });

  it("repeats a key under the name that the agent looks for", () => {
    const { env } = plan({}, { variables: { GOOGLE_API_KEY: "g", GLM_API_KEY: "z" } }).program;
    expect(env).toMatchObject({ GEMINI_API_KEY: "g", ZAI_API_KEY: "z" });
  });

  it("follows a base URL from an env file", () => {
    const variables = { ANTHROPIC_AUTH_TOKEN: "k", ANTHROPIC_BASE_URL: "https://llm.example.com:8443" };
    const { model, notices } = plan({ name: "claude" }, { variables });
    expect({ model, notices }).toEqual({ model: { host: "llm.example.com", port: 8443, local: false }, notices: [] });
  });

  it("says when there are several keys and no model, or no key of use", () => {
    const variables = { ANTHROPIC_API_KEY: "k", OPENAI_API_KEY: "k" };
    expect(plan({}, { variables }).notices).toEqual([expect.stringMatching(/anthropic, openai.*-m/)]);
    expect(plan({ name: "claude" }, { variables }).notices).toEqual([]);
    expect(plan({ name: "codex" }, anthropic).notices).toEqual([expect.stringContaining("OPENAI_API_KEY")]);
  });

  it.each(MODEL_AGENTS)("puts no key in a file or on the command line of %s", (name) => {
    const { files, program } = plan(
      { name },
      { variables: { ANTHROPIC_API_KEY: "sk-real", OPENAI_API_KEY: "sk-real" } },
    );
    expect(JSON.stringify([files, program.argv])).not.toContain("sk-real");
  });

  it("lets an env file change a default", () => {
    const request = { name: "claude", prompt: "task" };
    expect(plan(request, anthropic).program.env.CLAUDE_CODE_MAX_RETRIES).toBe("2");
    const { env } = plan(request, { variables: { CLAUDE_CODE_MAX_RETRIES: "10" } }).program;
    expect(env).not.toHaveProperty("CLAUDE_CODE_MAX_RETRIES");
  });
});

describe("a request that cannot be honoured", () => {
  it.each([
    [{ name: "constructor" }, "invalid-input", /no agent named/],
    [{ prompt: " \n" }, "invalid-input", /empty/],
    [{ prompt: "x".repeat(16_000_001) }, "invalid-input", /16 MB/],
    [{ model: "--yolo" }, "invalid-input", /--model/],
    [{ model: "a\nb" }, "invalid-input", /--model/],
    [{ modelUrl: "ftp://host" }, "invalid-input", /--model-url/],
    [{ modelUrl: "http://me:hunter2@host" }, "invalid-input", /^(?!.*hunter2)--model-url/],
    [{ json: true }, "invalid-input", /one-shot/],
    [{ maxTokens: 5 }, "invalid-input", /one-shot/],
    [{ prompt: "p", maxTokens: Number.NaN }, "invalid-input", /above zero/],
    [{ prompt: "p", resume: "../../pi" }, "invalid-input", /--resume/],
    [{ prompt: "p", resume: "abc", ephemeral: true }, "invalid-input", /--ephemeral/],
    [{ prompt: "p", resume: "abc" }, "not-found", /no pi conversation abc/],
    [{ prompt: "p", name: "shell", resume: "abc" }, "unsupported", /no conversations/],
    [{ prompt: "p", fork: true }, "invalid-input", /--fork needs/],
    [{ name: "hermes", resume: "abc", fork: true }, "unsupported", /cannot fork/],
    [{ name: "shell", effort: "low" }, "unsupported", /cannot do --effort\.$/],
    [{ name: "claude", effort: "none" }, "unsupported", /cannot do --effort none/],
    [{ name: "shell", attachments: [import.meta.filename] }, "unsupported", /attachment/],
    [{ attachments: ["absent.png"] }, "invalid-input", /attachment.*no such file/],
    [{ attachments: ["."] }, "invalid-input", /attachment.*it is a folder/],
    [{ attachments: Array.from({ length: 21 }, (_, index) => `${index}`) }, "invalid-input", /more than 20/],
    [{ prompt: "p", name: "codex", maxTokens: 5 }, "unsupported", /--max-tokens/],
    [{ prompt: "p", name: "hermes", budgetUsd: 5 }, "unsupported", /--budget/],
    [{ prompt: "p", local: true, budgetUsd: 5 }, "unsupported", /no price/],
  ])("is refused: case %#", (request, code, message) => {
    const error = expect.objectContaining({ code, message: expect.stringMatching(message), fix: expect.any(String) });
    expect(() => plan(request, anthropic)).toThrow(error);
  });
});
