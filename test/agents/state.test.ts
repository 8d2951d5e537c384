import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, it } from "vitest";
import { AGENTS } from "../../src/agents/catalog.js";
import { prepareAgent } from "../../src/agents/prepare.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";
import { mountsOf, newUser } from "./planning.js";

const cloud = { variables: { ANTHROPIC_API_KEY: "k" } };
const prepare = (plan) => prepareAgent(plan, { user: { uid: process.getuid(), gid: process.getgid() } });
const PERSONAL = {
  ".agents/skills/a/SKILL.md": "",
  ".claude/skills/b/SKILL.md": "",
  ".agents/AGENTS.md": "",
  ".claude/CLAUDE.md": "",
};

describe("an interactive run's state", () => {
  it.each([
    ["pi", { "~/.pi/agent": "pi", "~/.local/share/npm": "pi/npm" }],
    [
      "opencode",
      {
        "~/.config/opencode": "opencode/config",
        "~/.local/share/opencode": "opencode/share",
        "~/.local/state/opencode": "opencode/state",
      },
    ],
    ["hermes", { "~/.hermes": "hermes" }],
    ["claude", { "~/.claude": "claude" }],
    ["codex", { "~/.codex": "codex" }],
  ])("for %s lies in the project's folder", async (name, own) => {
    const user = newUser();
    const plan = user.plan({ name }, cloud);
    await prepare(plan);
    const mise = { "~/.local/share/mise": `${name}/mise`, "~/.local/state/mise": `${name}/mise-state` };
    for (const [target, folder] of Object.entries({ "~/.config": "xdg_config", ...mise, ...own })) {
      expect(mountsOf(plan)[target]).toBe(join(user.project, folder));
      expect(statSync(join(user.project, folder)).mode & 0o777).toBe(0o700);
    }
  });

  it.each(AGENTS.map(({ name }) => name))("for %s holds no generated file", (name) => {
    const { files, mounts } = newUser(PERSONAL).plan({ name });
    expect(
      files.filter(({ path }) => mounts.some(({ target }) => path.startsWith(`${target}/`) || path === target)),
    ).toEqual([]);
  });

  it("is absent from one-shot, ephemeral and single-file runs", async () => {
    const { plan, data } = newUser();
    const single = plan({}, { ...cloud, singleFile: true });
    const quiet = plan({ prompt: "p", json: true, ephemeral: true }, cloud);
    for (const planned of [plan({ prompt: "p" }, cloud), plan({ ephemeral: true }, cloud), single, quiet]) {
      await prepare(planned);
      expect(planned.mounts).toEqual([]);
    }
    expect(existsSync(data)).toBe(false);
  });

  it.each([
    ["pi", "pi/npm"],
    ["pi", "pi/AGENTS.md"],
    ["claude", "claude/skills"],
    ["opencode", "xdg_config/opencode"],
  ])("for %s is refused when %s has become a link", async (name, path) => {
    const user = newUser(PERSONAL);
    const elsewhere = scratchFolder();
    await prepare(user.plan({ name }, cloud));
    for (const destination of [elsewhere, join(elsewhere, "absent")]) {
      rmSync(join(user.project, path), { recursive: true });
      symlinkSync(destination, join(user.project, path));
      await expect(prepare(user.plan({ name }, cloud))).rejects.toThrow(`${path} is a link`);
    }
    expect(readdirSync(elsewhere)).toEqual([]);
  });

  it("keeps a file of the user's over which a context file is mounted", async () => {
    const user = newUser(PERSONAL);
    writeFiles(user.project, { "pi/AGENTS.md": "mine" });
    await prepare(user.plan({}, cloud));
    expect(readFileSync(join(user.project, "pi/AGENTS.md"), "utf8")).toBe("mine");
  });

  it("names the way out when its folder cannot be made", async () => {
    const user = newUser({ ".local/share": "a file" });
    await expect(prepare(user.plan({}, cloud))).rejects.toMatchObject({ fix: expect.stringContaining("--ephemeral") });
  });
});

describe("a project's folder", () => {
  const user = newUser();
  const nameOf = async (workspace: string) => {
    const plan = user.plan({}, { ...cloud, workspace });
    await prepare(plan);
    return basename(plan.state?.project.folder ?? "");
  };

  it("is named after the workspace", async () => {
    expect(await nameOf("/srv/app")).toBe("_srv_app");
    expect(await nameOf(user.home)).toBe("_home");
    expect(await nameOf(`${user.home}2`)).toBe(`${user.home}2`.replaceAll("/", "_"));
  });

  it("gets a suffix when another workspace has the name, and keeps it", async () => {
    expect(await nameOf(join(user.home, "a/b"))).toBe("_a_b");
    const second = await nameOf(join(user.home, "a_b"));
    expect(second).toMatch(/^_a_b-\w+$/);
    expect(await nameOf(join(user.home, "a/b"))).toBe("_a_b");
    rmSync(join(user.data, "_a_b"), { recursive: true });
    expect(await nameOf(join(user.home, "a_b"))).toBe(second);
  });

  it("goes to only one of two workspaces that start at once", async () => {
    const [one, other] = ["/x/y", "/x_y"].map((workspace) => user.plan({}, { ...cloud, workspace }));
    await prepare(one);
    await expect(prepare(other)).rejects.toThrow(/Another workspace/);
  });

  it("is taken over when it does not say whose it is", async () => {
    mkdirSync(join(user.data, "_old/pi"), { recursive: true });
    expect(await nameOf(join(user.home, "old"))).toBe("_old");
  });

  it("fits the file system however deep the workspace lies", async () => {
    expect(Buffer.byteLength(await nameOf("/日本語".repeat(100)))).toBeLessThan(256);
  });
});

describe("a --json run's conversation", () => {
  it("has a folder of its own, which is all that a later run of it sees", async () => {
    const user = newUser();
    const first = user.plan({ prompt: "p", json: true }, cloud);
    await prepare(first);
    const resume = first.conversation?.id;
    const only = { "~/.pi/agent/sessions": join(user.project, "conversations/pi", `${resume}`) };
    expect(mountsOf(first)).toEqual(only);
    for (const later of [user.plan({ prompt: "p", resume }, cloud), user.plan({ resume }, cloud)]) {
      expect(mountsOf(later)).toEqual(only);
      expect(later.program.argv).toContain("--continue");
    }
    expect(() => user.plan({ name: "claude", prompt: "p", resume }, cloud)).toThrow(/no claude conversation/);
    expect(() => user.plan({ prompt: "p", resume }, { ...cloud, workspace: "/srv/other" })).toThrow(/no pi conv/);
  });

  it("is forked into a copy, with links as links, which later runs continue apart", async () => {
    const user = newUser();
    const request = { name: "claude", prompt: "p", json: true };
    const first = user.plan(request, cloud);
    await prepare(first);
    const { id, folder } = first.conversation;
    writeFileSync(join(folder, "turns"), "one");
    mkdirSync(join(folder, "é/empty"), { recursive: true });
    writeFileSync(join(folder, "é/old"), "");
    utimesSync(join(folder, "é/old"), 1000, 1000);
    symlinkSync(user.home, join(folder, "link"));
    const fork = user.plan({ ...request, resume: id, fork: true }, cloud);
    await prepare(fork);
    const copy = fork.conversation;
    expect(Object.values(mountsOf(fork))).toEqual([copy.folder]);
    expect([copy.id === id, readFileSync(join(copy.folder, "turns"), "utf8")]).toEqual([false, "one"]);
    expect(readlinkSync(join(copy.folder, "link"))).toBe(user.home);
    expect(statSync(join(copy.folder, "é/old")).mtimeMs).toBe(1_000_000);
    expect(statSync(join(copy.folder, "é/empty")).isDirectory()).toBe(true);
    expect(fork.program.argv.join(" ")).toContain(`--resume ${id} --fork-session --session-id ${copy.id}`);
    expect(user.plan({ ...request, resume: copy.id }, cloud).program.argv.join(" ")).toContain(
      `--resume ${copy.id} --`,
    );
  });

  it("leaves any other id of an interactive run to the agent", () => {
    expect(newUser().plan({ name: "claude", resume: "abc" }, { variables: {} }).program.argv).toEqual([
      "claude",
      "--resume",
      "abc",
    ]);
  });
});

describe("skills and context files", () => {
  it.each([
    ["pi", ".pi/agent"],
    ["opencode", ".config/opencode"],
    ["hermes", ".hermes"],
    ["claude", ".claude"],
    ["codex", ".codex"],
  ])("are read-only for %s", (name, folder) => {
    const { plan, home } = newUser(PERSONAL);
    expect(mountsOf(plan({ name, prompt: "p" }))).toEqual({
      "~/.agents/skills": `${home}/.agents/skills:ro`,
      "~/.claude/skills": `${home}/.claude/skills:ro`,
      [`~/${folder}/AGENTS.md`]: `${home}/.agents/AGENTS.md:ro`,
      [`~/${folder}/CLAUDE.md`]: `${home}/.claude/CLAUDE.md:ro`,
    });
    expect(plan({ name, prompt: "p", skills: false, contextFiles: false }).mounts).toEqual([]);
  });

  it("take the name that the agent reads when there is only one", () => {
    const { plan, home } = newUser({ ".agents/AGENTS.md": "" });
    expect(mountsOf(plan({ name: "claude", prompt: "p" }))).toEqual({
      "~/.claude/CLAUDE.md": `${home}/.agents/AGENTS.md:ro`,
    });
  });
});
