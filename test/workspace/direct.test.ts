// What a run without a draft says and does about git, where the runtime makes no difference.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { expect, it, onTestFinished, vi } from "vitest";
import { startGitHost, TOKEN } from "../git/host.js";
import { sandboxesOn } from "../sessions/sandboxes-on.js";
import { detach } from "../support/detached.js";
import { describeOnOneRuntime, describeUnless, lacksBubblewrap, lacksLab, lacksProgram } from "../support/needs.js";
import { COMMIT_ALL, GitUser, LOCKED } from "./git-user.js";

describeOnOneRuntime("a run without a draft", (runtime) => {
  it("explains a switch and a push -u that git reports as a success, and names a readable .env", async () => {
    const files = { "allow.txt": "allowed.test\n", ".gitignore": ".env*\n", ".env": "A=1", ".env.example": "" };
    const user = new GitUser({ runtime, files });
    await user.sh(`${COMMIT_ALL}; git switch -qc other; echo other.test >> allow.txt; git commit -qam second
      git switch -q main; git init -q --bare .git/remote; git remote add origin .git/remote`);
    const { stderr } = await user.sandbox(["--egress", "@allow.txt"], "git switch other; git push -u origin other");

    expect(user.read("allow.txt")).toBe("allowed.test\n");
    expect(stderr).toContain("could not update what this run guards: allow.txt.");
    expect(stderr).toMatch(/Git could not change \S+\/\.git\/config, which is read-only.*--draft/);
    expect(stderr).toContain("Ignored by git, but readable in the sandbox: .env. Use --hide");
  });

  it("explains a submodule's first checkout, which works in a draft, as push -u does", async () => {
    const user = new GitUser({ runtime });
    await user.sh(`git init -q; git init -q .git/lib; git -C .git/lib commit -q --allow-empty -m lib
      git submodule -q add "$PWD/.git/lib" lib; git config -f .gitmodules submodule.lib.url /tmp/lib
      git clone -q --bare .git/lib lib.git; ${COMMIT_ALL}; git submodule -q deinit lib; rm -rf .git/modules .git/lib`);
    const script = `git clone -q --bare lib.git /tmp/lib; git init -q --bare /tmp/remote
      git -c protocol.file.allow=always submodule -q update --init && git -C lib log --format=%s
      git push -qu /tmp/remote main >/dev/null; git config branch.main.remote`;
    const direct = await user.sandbox(LOCKED, script);
    expect([direct.stdout, direct.stderr]).toEqual(["", expect.stringMatching(/Git could not change.*--draft/)]);
    const draft = await user.sandbox([...LOCKED, "--draft"], script);
    expect(draft.stdout, draft.stderr).toBe("lib\n/tmp/remote\n");
  });

  it("pushes with a secret alone, and runs the .venv of a Python that uv has installed", async () => {
    await using server = await startGitHost(["acme/app"]);
    const user = new GitUser({ runtime, env: { TOKEN } });
    await user.sh(`${COMMIT_ALL}; bin=$HOME/.local/share/uv/python/cpython-3/bin; mkdir -p $bin .venv/bin
      printf '#!/bin/sh\\necho tool ran\\n' > $bin/python3; ln -s $bin/python3 .venv/bin/python
      printf '#!%s/.venv/bin/python\\n' "$PWD" > .venv/bin/tool; chmod +x .venv/bin/tool $bin/python3`);
    const script = `.venv/bin/tool; git push -q https://${server.host}/acme/app.git HEAD:refs/heads/new`;
    const { stdout, stderr } = await user.sandbox(server.login, script);
    expect(stdout, stderr).toBe("tool ran\n");
    expect(server.refsOf("acme/app"), stderr).toContain("refs/heads/new first");
  });

  it("says why git does not work in a subfolder, and mounts no repository that does not point back", async () => {
    const user = new GitUser({ runtime, files: { "sub/a": "", "planted/a": "" } });
    await user.sh(`${COMMIT_ALL}; git worktree add -q ../b; cp ../b/.git planted/.git`);
    const runIn = (folder: string) => user.sandbox(LOCKED, "git log", { cwd: join(user.workspace, folder) });
    const [sub, planted] = await Promise.all([runIn("sub"), runIn("planted")]);
    expect(sub.stderr).toContain(`the repository is in ${user.workspace}, above the workspace. Start the run there`);
    expect(planted).toMatchObject({
      code: 128,
      stdout: "",
      stderr: expect.stringContaining("does not name this folder"),
    });
  });

  it("keeps the user's save of an allowlist and a new worktree, and undoes what the sandbox then writes", async () => {
    const user = new GitUser({ runtime, files: { "allow.txt": "allowed.test\n" } });
    await user.sh(COMMIT_ALL);
    const script = "git worktree prune; echo denied.test >> allow.txt; read _";
    await using running = await user.begin(["--egress", "@allow.txt"], script);
    await user.sh("git worktree add -q ../b; sed -i s/allowed/other/ allow.txt");
    await running.waitFor("no longer read-only");
    await vi.waitUntil(() => existsSync(join(user.workspace, ".git/worktrees/b/locked")), 20_000);
    // For this long, a write counts as a part of the user's save.
    await setTimeout(300);
    running.child.stdin.write("\n");

    expect(await running.done).toMatchObject({ code: 125 });
    expect(user.read("allow.txt")).toBe("other.test\n");
    const aside = readdirSync(user.workspace).filter((name) => name.startsWith("allow.txt.refused-"));
    expect(aside.map((name) => user.read(name))).toEqual(["other.test\ndenied.test\n"]);
    await user.sh("git worktree remove ../b");
  });

  it("guards hundreds of submodules with a few mounts", async () => {
    const names = Array.from({ length: 400 }, (_, index) => `s${index}`);
    const files = names.flatMap((name) => [
      [`${name}/.git`, `gitdir: ../.git/modules/${name}\n`],
      [`.git/modules/${name}/config`, `[core]\nworktree = ../../../${name}\n`],
    ]);
    const user = new GitUser({ runtime, files: { ...Object.fromEntries(files), ".git/config": "" } });
    const script = `grep -c ' /workspace' /proc/self/mountinfo; echo evil >> .git/modules/s7/config
      echo gitdir: ../evil > s7/.git; sleep 20`;
    const { code, stdout } = await user.sandbox(LOCKED, script);
    expect(Number(stdout)).toBeLessThan(10);
    expect([code, user.read("s7/.git")]).toEqual([125, "gitdir: ../.git/modules/s7\n"]);
    expect(user.read(".git/modules/s7/config")).not.toContain("evil");
  });

  it("ends a session and a detached run too when a hidden file is saved, or added to a hidden folder", async () => {
    const user = new GitUser({ runtime, files: { "one.pem": "key", "keys/tracked": "key" } });
    await user.sh(COMMIT_ALL);
    await using sandboxes = sandboxesOn(user, { hide: ["*.pem"] });
    const session = await sandboxes.open("one");
    const id = await detach(user, [...LOCKED, "--hide", "keys"], "sleep 60");
    const ended = expect(session.exec("sleep 60")).rejects.toThrow("one.pem was replaced");
    await user.sh("sed -i s/key/new/ one.pem; echo key > keys/new");
    await ended;
    expect(await user.harness(["wait", id])).toMatchObject({ code: 125 });
    expect(user.auditLog(id).at(-1).error).toContain("keys/new was created");
  });
});

describeUnless(lacksLab() ?? lacksBubblewrap() ?? lacksProgram("mount.exfat-fuse"), "where case is ignored", () => {
  it("a key file is hidden by a draft, and refused without one", async () => {
    const user = new GitUser({ runtime: "bubblewrap" });
    await user.sh("truncate -s 8M ../disk; mkfs.exfat ../disk; mount -t exfat-fuse -o loop ../disk $PWD");
    onTestFinished(() => void execFileSync("umount", ["--lazy", user.workspace]));
    user.write({ ".env": "ANTHROPIC_API_KEY=sk-ant-api03-the-real-key\n" });
    const flags = ["-e", ".env", "--hide-keys"];
    const direct = await user.sandbox(flags, "cat .ENV");
    expect(direct).toMatchObject({ code: 125, stdout: "" });
    expect(direct.stderr).toMatch(/ignores case.*\n.*--draft, or move the file out/);
    expect(await user.sandbox(["--draft", "-e", ".ENV", "--hide-keys"], "cat .ENV .env; echo ran")).toMatchObject({
      stdout: "ran\n",
    });
  });
});
