import { expect, it } from "vitest";
import { propose } from "../../src/workflow/proposal.js";
import { starterFile } from "../../src/workflow/starter-file.js";
import { findVenv } from "../../src/workflow/venv.js";
import { scratchFolder } from "../support/scratch.js";
import { load, Repository } from "./files.js";

const machine = () => ({ PATH: process.env.PATH, HOME: scratchFolder(), DOCKER_HOST: "unix:///absent.sock" });

async function proposed(folder: string, variables = {}, given = {}) {
  const { choices, isInformed } = await propose(folder, { ...machine(), ...variables }, given);
  const text = starterFile(choices);
  return { ...load(text, { env: variables }).spec, text, isInformed };
}

it("proposes a draft, hidden keys, the registries with a cooldown, and the project's own repository", async () => {
  const repository = new Repository();
  repository.commit({ "package-lock.json": "", "api/uv.lock": "", "node_modules/go.mod": "" });
  repository.git("remote", "add", "origin", "git@github.com:acme/app.git");
  const variables = {
    ANTHROPIC_API_KEY: "hunter2",
    GH_TOKEN: "hunter3",
    DATABASE_URL: "postgres://u:hunter4@localhost/db",
  };
  const spec = await proposed(repository.folder, variables);
  expect(spec).toMatchObject({
    ...{ agent: { name: "claude" }, draft: true, hideKeys: true, env: variables, forward: ["5432"] },
    ...{ egress: ["auto", "preset:npm", "preset:pypi"], cooldown: "7d", git: ["github.com/acme/app:agent/**"] },
  });
  expect([spec.timeoutMs, spec.agent.prompt]).toEqual([undefined, undefined]);
  expect(spec.text).not.toContain("hunter");
});

it("takes a repository only from a remote on a host, and never its login", async () => {
  const repository = new Repository();
  const REMOTES = {
    "https://me:hunter2@git.example.com:8443/team/group/app.git/": "git.example.com:8443/team/group/app",
    "ssh://git@gitlab.com:2222/acme/app": "gitlab.com/acme/app",
    "https://github.com/acme/app:main": undefined,
    "work:acme/app": undefined,
    "../app.git": undefined,
  };
  for (const [url, rule] of Object.entries(REMOTES)) {
    repository.git("config", "remote.origin.url", url);
    expect((await proposed(repository.folder)).git?.[0], url).toBe(rule);
  }
});

it("hides the keys of a .env, unless the file would copy the user's variables", async () => {
  const text = "OPENAI_API_KEY=k\nCACHE=redis://127.0.0.1:6380\nSITE=http://localhost:22\n";
  expect(await proposed(scratchFolder({ ".env": text }))).toMatchObject({
    ...{ agent: { name: "codex" }, envFiles: [expect.stringMatching(/\.env$/)], hideKeys: true, forward: ["6380"] },
  });
  expect(await proposed(scratchFolder({ ".env": `${text}AWS_KEY` }))).not.toHaveProperty("envFiles");
});

it("makes a venv again from what the project lists", () => {
  const venv = { "venv/pyvenv.cfg": "", "venv/lib/python3.12/site-packages/a.py": "" };
  const COMMANDS = {
    "pyproject.toml uv.lock requirements.txt": /\. venv\/bin\/activate && \S+uv sync --frozen --active$/,
    "requirements.txt requirements-dev.txt requirements-$(x).txt": / -r requirements-dev.txt -r requirements.txt$/,
    "pyproject.toml": /^python3 -m venv venv && venv\/bin\/pip install --quiet -e \.$/,
  };
  for (const [names, command] of Object.entries(COMMANDS)) {
    const folder = scratchFolder({ ...venv, ...Object.fromEntries(names.split(" ").map((name) => [name, ""])) });
    const found = findVenv(folder);
    expect(found).toEqual({ folder: "venv", python: "3.12", command: expect.stringMatching(command) });
    const text = starterFile({ name: "app", agent: "pi", provider: "local", egress: [], venv: found });
    expect(load(text).spec).toMatchObject({ hide: ["/venv"], setup: found?.command });
  }
});

it("lets flags win, and says when it has nothing to go by", async () => {
  expect(await proposed(scratchFolder())).toMatchObject({ isInformed: false, agent: { name: "pi" }, egress: [] });
  const spec = await proposed(scratchFolder({ "Gemfile.lock": "" }), { GROQ_API_KEY: "k" }, { agent: "opencode" });
  expect(spec).toMatchObject({
    agent: { name: "opencode" },
    egress: ["auto", "preset:rubygems"],
    env: { GROQ_API_KEY: "k" },
  });
  expect(spec.cooldown).toBeUndefined();
});
