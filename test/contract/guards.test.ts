// Git and the guards in the user's own folder. Judged on the user's files, and by git on this machine.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { describeEachRuntime } from "../support/needs.js";
import { COMMIT_ALL, GitUser, LOCKED } from "../workspace/git-user.js";

const KEY = "ANTHROPIC_API_KEY=sk-ant-api03-the-real-key\n";

describeEachRuntime("the user's own folder", (runtime) => {
  it("takes a commit by the user, with no harm to hidden files or other worktrees, and has its own path", async () => {
    const files = { ".env": KEY, "keys/tracked": "tracked key", "a b.pem": "untracked key", "notes.mine": "" };
    const user = new GitUser({ runtime, ordinaryUser: true, files });
    await user.sh(`git init -q; git add .env keys; git commit -qm first; git worktree add -q ../b
      echo staged > ../b/staged; git -C ../b add staged; echo new key > keys/new
      mkdir -p .venv/bin; printf '#!/bin/sh\\necho tool ran\\n' > .venv/bin/python; echo .venv >> .git/info/exclude
      printf '#!%s/.venv/bin/python\\n' "$PWD" > .venv/bin/tool; chmod +x .venv/bin/*`);
    const flags = ["-e", ".env", "--setup", "true", "--hide", "*.pem", "--hide", "keys/", ...LOCKED];
    // A prune stops at the first file that it cannot delete, so `rm` tries those that it may never reach.
    const script = `.venv/bin/tool; cat .env keys/* *.pem ${user.workspace}/.env
      git worktree prune; rm -f .git/worktrees/b/index .git/worktrees/b/HEAD
      echo work > work.txt; git add -A && git commit -qam second`;
    const { code, stdout, stderr } = await user.sandbox(flags, script);

    expect([code, stdout], stderr).toEqual([0, "tool ran\n"]);
    expect(await user.sh("git show --format='%an <%ae>' --name-only")).toBe(
      "Ada Lovelace <ada@example.com>\n\nwork.txt",
    );
    expect(await user.sh("git -C ../b status --short; git status --short")).toBe(
      'A  staged\n?? "a b.pem"\n?? keys/new',
    );
    expect(stderr).toContain("readable in git's history: .env, keys/tracked.");
  });

  it("can be a linked worktree, whose repository is guarded too", async () => {
    const user = new GitUser({ runtime });
    await user.sh(`${COMMIT_ALL}; git worktree add -q ../b; git worktree add -q ../c`);
    const script = `git worktree prune; git config core.fsmonitor '${user.payload}'; echo gitdir: x > .git
      ls ${user.workspace}; touch new; git add new && git commit -qm second`;
    const { code, stdout, stderr } = await user.sandbox(LOCKED, script, { cwd: join(user.workspace, "../b") });

    expect([code, stdout], stderr).toEqual([0, ""]);
    expect(await user.sh("git -C ../c status --short; git -C ../b log --format=%s")).toBe("second\nfirst");
    expect(user.ranPayload).toBe(false);
  });

  it("ends the run when a hidden key is saved", async () => {
    const user = new GitUser({ runtime, files: { ".env": KEY } });
    await using running = await user.begin(["-e", ".env", "--hide-keys"], "cat .env");
    await user.sh("sed -i s/real/actual/ .env");
    const { code, stdout, stderr } = await running.done;
    expect([code, stdout]).toEqual([125, "ready\n"]);
    expect(stderr).toContain(`${user.workspace}/.env was replaced on this machine`);
  });

  it("lets the user set git's configuration during a run, and undoes a command that is then planted", async () => {
    const user = new GitUser({ runtime, ordinaryUser: true });
    await user.sh(COMMIT_ALL);
    const script = `git config user.name; git config core.fsmonitor '${user.payload}'; read _`;
    await using running = await user.begin(LOCKED, script);
    await user.sh("git config user.name X");
    running.child.stdin.write("\n");
    const { code, stdout, stderr } = await running.done;

    expect([code, stdout]).toEqual([125, "ready\nX\n"]);
    expect(stderr).toMatch(/config got core\.fsmonitor.*That is undone/);
    expect(await user.sh("git status --short; git config user.name")).toBe("X");
    expect(user.ranPayload).toBe(false);
  });

  it("has every hook and configuration of git read-only, and the rest that runs by itself is named", async () => {
    const files = { "scripts/hook": "#!/bin/sh\n", "shared.conf": "", ".husky/_/h": "", ".husky/_/.gitignore": "*" };
    const user = new GitUser({ runtime, files: { ...files, ".vscode/old.json": "{}" } });
    await user.sh(`git init -q ../lib; git -C ../lib commit -q --allow-empty -m first; chmod +x scripts/hook
      git init -q; git submodule -q add ../lib pointed; git clone -q ../lib own; git submodule -q add ../lib own
      git submodule -q add ../lib absent; rm absent/.git
      ${COMMIT_ALL}; git config core.hooksPath .husky/_; git config extensions.worktreeConfig true
      git config include.path ../shared.conf; ln -s ../../scripts/hook .husky/_/post-commit`);
    const script = `mkdir evil; cp -r own/.git/HEAD own/.git/config own/.git/objects evil; mkdir evil/refs
      for file in evil/config own/.git/config .git/config.worktree shared.conf; do
        printf '[core]\\nfsmonitor = ${user.payload}\\n' >> $file
      done
      for module in pointed absent; do echo gitdir: ../evil > $module/.git; done
      mv pointed moved; mv own/.git own/moved
      for file in .husky/_/pre-commit scripts/hook; do echo '${user.payload}' >> $file; chmod +x $file; done
      echo {} > .vscode/tasks.json; touch -d 2001-01-01 .vscode/tasks.json; echo {} > package.json
      mkdir -p .github/workflows; touch .github/workflows/ci.yml a.code-workspace; ln -s /etc out`;
    const { code, stderr } = await user.sandbox(LOCKED, script);

    await user.sh("git status; git commit -q --allow-empty -m second");
    expect([code, user.ranPayload], stderr).toEqual([0, false]);
    expect(readdirSync(join(user.workspace, ".husky/_"))).toEqual([".gitignore", "h", "post-commit"]);
    expect(stderr.match(/^ +\S+(?= \(.*\)$)/gm)?.map((line) => line.trim())).toEqual([
      ...[".vscode/tasks.json", "a.code-workspace", "evil/HEAD"],
      ...["out", ".github/workflows/ci.yml", "package.json"],
    ]);
  });
});
