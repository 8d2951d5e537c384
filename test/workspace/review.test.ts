import fs, { existsSync, readdirSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { runsByItself } from "../../src/workspace/self-running.js";
import { Project } from "./project.js";

const REPOSITORY = `git init -q; seq 20 >a; seq 5 >b; mkdir src; echo one >src/one; printf 'node_modules/\\n*.log\\n' >.gitignore
  git add -A; git commit -qm first`;
const WITH_SUBMODULE = `git init -q ~/lib; (cd ~/lib; seq 9 >lib; git add -A; git commit -qm lib)
  ${REPOSITORY}; git submodule -q add ~/lib lib; git commit -qm submodule`;
const listed = ({ files }) => files.map(({ status, path }) => `${status} ${path}`);

describe("a draft", () => {
  it("has the unsaved files and the history, but no login and no hidden file", async () => {
    const project =
      new Project(`${REPOSITORY}; echo KEY=1 >.env; git add .env; git commit -qm env; echo unsaved >>a; echo x >x.log
      git remote add origin https://me:s3cret@example.com/x.git; git config http.extraHeader 'Authorization: s3cret'
      git config alias.q '!echo "a\\b"'; git worktree add -q ../other; GIT_REFLOG_ACTION='pull https://s3cret@x/' git reset -q`);
    const script =
      "git status --short; git remote get-url origin; git config alias.q; ls -A; grep -rl s3cret . || git worktree prune";
    const draft = await project.draft(`${script}; touch a; git commit -qam 'all of it'; git show --stat --format=`, {
      hidden: [".env"],
    });
    expect(draft.output.split(/\s*\n\s*/)).toEqual([
      ...["M a", "https://example.com/x.git", '!echo "a\\b"', ".git", ".gitignore", "a", "b", "src", "x.log"],
      ...["a | 1 +", "1 file changed, 1 insertion(+)"],
    ]);
    expect(draft.outcome).toMatchObject({ kept: true, files: 0, commits: 1 });
    expect(await draft.accept()).toMatchObject({ accepted: [], kept: true });
    await draft.accept({ branch: "all" });
    expect(project.sh("git log --format=%s main..all; git show all:.env; git -C ../other status -sb")).toBe(
      "all of it\nKEY=1\n## other",
    );
    expect((await project.draft("touch a; git status; git gc -q")).outcome).toMatchObject({ kept: false, files: 0 });
    expect(readdirSync(join(project.home, ".local/share/harness/drafts"))).toEqual([]);
  });

  it.each([
    "git config core.excludesFile ''",
    "rm -r .git/hooks; ln -s /dev/null .git/hooks",
    'git config filter.long.clean "sed $(seq -s, 200)"',
  ])("can be made after %s", async (setting) => {
    const draft = await new Project(`${REPOSITORY}; ${setting}`).draft("echo more >>a");
    expect(listed(await draft.changes())).toEqual(["modified a"]);
  });

  it("counts a tool's cache as ignored, and what is built in the place of a hidden folder", async () => {
    const project = new Project(`${REPOSITORY}; mkdir env; echo '*' >env/.gitignore`);
    const draft = await project.draft(
      "mkdir env src/.pytest_cache; mkdir env/bin; ln -s /usr/bin/python3 env/bin; touch src/.pytest_cache/v; echo 6 >>b",
      {
        hidden: ["env"],
      },
    );
    expect(draft.outcome).toMatchObject({ files: 1, ignoredFiles: 2 });
    expect(await draft.accept()).toMatchObject({ accepted: ["b"] });
    expect(await draft.accept({ paths: ["env"] })).toMatchObject({
      accepted: [],
      withheld: [{ path: "env/bin/python3" }],
    });
  });

  it("stands alone when it is of a worktree with a submodule, and both get the branch", async () => {
    const project = new Project(
      `${WITH_SUBMODULE}; git worktree add -q ../side; cd ../side; git submodule -q update --init`,
    );
    const workspace = join(project.home, "side");
    const script =
      "git status -sb; (cd lib; echo more >>lib; git commit -qam inner); git commit -qam outer; git gc -q; echo x >lib/new";
    const draft = await project.draft(script, { workspace });
    expect([draft.output, draft.outcome.commits]).toEqual(["## side", 2]);
    expect(project.sh("git log -1 --format=%s; git -C lib log -1 --format=%s", workspace)).toBe("submodule\nlib");
    expect(await draft.accept({ branch: "work" })).toMatchObject({ accepted: ["lib/lib", "lib/new"], kept: false });
    const after =
      "git status --short; git switch -q work; git submodule -q update; cat lib/new; git log -2 --format=%s; git fsck";
    expect(project.sh(after, workspace)).toMatch(/^x\nAdd the uncommitted work of draft \w+\nouter$/);
  });

  it("of a subfolder has the repository's tracked files around it, and asks before they change", async () => {
    const project = new Project(`${REPOSITORY}; echo secret >beside; echo mine >src/untracked`);
    const draft = await project.draft("git status --short; echo two >two; echo x >>../b", {
      workspace: join(project.folder, "src"),
    });
    expect(draft.output).toBe("?? untracked");
    expect(await draft.accept({ paths: ["two"] })).toMatchObject({ accepted: ["src/two"] });
    expect(await draft.accept()).toMatchObject({
      accepted: [],
      withheld: [{ path: "b", reason: "outside the workspace" }],
    });
  });

  it("does not copy a repository that a planted pointer leads to", async () => {
    const project = new Project("git init -q ~/private; mkdir inner; echo gitdir: ~/private/.git >inner/.git");
    expect((await project.draft("ls -A inner")).output).toBe("");
    expect(project.notices).toEqual([expect.stringContaining("does not name it as its own")]);
  });
});

describe("a review", () => {
  it("cannot be blinded by the draft's ignore files, attributes or times, and counts what was ignored", async () => {
    const project = new Project(
      `${REPOSITORY}; mkdir node_modules; echo 1 >node_modules/kept; git add -f node_modules`,
    );
    const draft =
      await project.draft(`echo '*' >>.gitignore; echo '* -diff' >.gitattributes; echo x >new; echo 2 >node_modules/kept
      cp -p b ~/b; seq 2 6 >b; touch -r ~/b b; mv src moved; mkdir node_modules/p; touch node_modules/p/{1,2} x.log; mkfifo pipe`);
    const changes = await draft.changes();
    expect(listed(changes)).toEqual([
      ...["added .gitattributes", "modified .gitignore", "modified b", "renamed moved/one", "added new"],
      "modified node_modules/kept",
    ]);
    expect(changes.ignored).toEqual([
      { path: "node_modules/", files: 2 },
      { path: "x.log", files: 1 },
    ]);
    expect(draft.summary).toContain("6 files, +5 −2, 3 ignored files");
    await draft.accept({ paths: ["."] });
    expect(project.sh("ls node_modules; ls -A")).toBe("kept\n.git\n.gitignore\na\nb\nmoved\nnew\nnode_modules");
    expect(await draft.accept({ paths: ["node_modules", "x.log", ".gitattributes"] })).toMatchObject({ kept: false });
    expect(project.sh("ls node_modules/p")).toBe("1\n2");
  });

  it("gives a patch that git applies and that no terminal obeys, and accept writes the same", async () => {
    const project = new Project(
      `${REPOSITORY}; printf '\\0old' >binary; ln -s a link; ln -s a relinked; chmod 600 b; cp -a . ~/copy`,
    );
    const draft =
      await project.draft(`printf '\\0new' >binary; rm link a; echo file >link; ln -s b a; chmod +x b; rm -r src; echo x >src
      printf 'x\\033]0;title\\007\\n' >$'\\e[2J\\n\\xff'; printf 'no end' >'sp ace'; printf 'a\\r\\n' >crlf; touch empty
      ln -s $'x\\e]0;link\\a' obeyed; ln -sfn $'\\e[2J' relinked; printf 'true\\n#\\0\\nplanted\\n' >.envrc`);
    const [patch, expected] = [await draft.patch(), project.treeId(draft.folder)];
    expect(patch.includes(0x1b)).toBe(false);
    expect(patch.toString()).toContain("# +x\\u{1b}]0;title");
    expect(patch.toString()).toContain("# +planted");
    project.sh("git apply", join(project.home, "copy"), patch);
    await draft.accept({ confirm: true });
    expect([project.treeId(join(project.home, "copy")), project.treeId()]).toEqual([expected, expected]);
    expect(project.sh("stat -c %a b")).toBe("700");
  });

  it("reads through no link in the draft, and accept writes through none in the project", async () => {
    const project = new Project(`${REPOSITORY}; mkdir ~/outside out; echo secret >~/outside/one; touch out/keep`);
    const draft = await project.draft(
      "rm -r src; ln -s ~/outside src; echo x >out/new; rm -r .git/refs; ln -s / .git/refs",
    );
    expect((await draft.patch()).toString()).not.toContain("secret");
    project.sh("rm -r out; ln -s ~/outside out");
    expect(await draft.accept()).toMatchObject({
      status: "conflict",
      conflicts: [{ path: "out/new", reason: "your out is a link" }],
    });
    expect(project.sh("ls ~/outside src/")).toMatch(/outside:\none\n\nsrc\/:\none$/);
  });
});

describe("accept", () => {
  it("stops if the draft has changed since the last diff, also where a later diff did not look", async () => {
    const project = new Project(REPOSITORY);
    const draft = await project.draft("echo read >>a; echo read >>b");
    await draft.changes();
    project.sh("echo unread >>b", draft.folder);
    expect(await draft.accept({ paths: ["a"] })).toMatchObject({ status: "changed", changed: ["b"] });
    await draft.changes(["a"]);
    expect(await draft.accept()).toMatchObject({ status: "changed", changed: ["b"] });
    expect(project.sh("git status --short")).toBe("");
    await expect(draft.accept({ path: ["a"] })).rejects.toThrow('no option "path"');
  });

  it("keeps a draft in which a run has worked while the question waited", async () => {
    const project = new Project(REPOSITORY);
    const draft = await project.draft("echo x >.envrc");
    const confirm = async () => Boolean(await project.draft("echo later >>a", { from: draft.id }));
    expect(await draft.accept({ confirm })).toMatchObject({ accepted: [".envrc"], kept: true });
    expect(listed(await draft.changes())).toEqual(["modified a"]);
  });

  it("keeps a draft with commits in a detached worktree, or in a repository that was made there", async () => {
    const project = new Project(REPOSITORY);
    const aside = await project.draft("git worktree add -q --detach ~/w; git -C ~/w commit -q --allow-empty -m work");
    expect(await aside.changes()).toMatchObject({ files: [], otherBranches: ["worktrees/w/HEAD"] });
    const inner = await project.draft(
      "git init -q lib; git init -q node_modules/x; cd lib; touch f; git add f; git commit -qm f",
    );
    expect(await inner.changes()).toMatchObject({ newRepositories: ["lib/.git"] });
    expect(await inner.accept()).toMatchObject({ accepted: ["lib/f"], kept: true });
  });

  it("merges a later change with what was accepted before, though the user's history is gone", async () => {
    const project = new Project(REPOSITORY);
    const draft = await project.draft("sed -i s/^2$/agent/ a; echo more >>b");
    project.sh("sed -i s/^10$/user/ a; rm -rf .git");
    await draft.accept({ paths: ["a"] });
    expect(listed(await draft.changes())).toEqual(["modified b"]);
    project.sh("sed -i s/^agent$/again/ a", draft.folder);
    await draft.changes();
    await draft.accept();
    expect(project.sh("grep '[a-z]' a b")).toBe("a:again\na:user\nb:more");
  });

  it("finishes after it was cut short, and keeps what the user has edited in between", async () => {
    const project = new Project(`${REPOSITORY}; seq 20 >c`);
    const draft = await project.draft("sed -i s/^2$/agent/ a c; rm b");
    project.sh("sed -i s/^10$/user/ a c");
    const { renameSync } = fs;
    const failing = vi.spyOn(fs, "renameSync").mockImplementation((from, to) => {
      if (String(to).endsWith("/c")) throw Object.assign(new Error(), { code: "ENOSPC" });
      renameSync(from, to);
    });
    syncBuiltinESMExports();
    await expect(draft.accept()).rejects.toThrow("Cannot write c: the disk is full.");
    failing.mockRestore();
    syncBuiltinESMExports();
    project.sh("sed -i s/^18$/later/ a c");
    expect(await draft.accept()).toMatchObject({ status: "accepted", kept: false });
    expect(project.sh("grep -h '[a-z]' a c | xargs; ls -A | xargs")).toBe(
      "agent user later agent user later\n.git .gitignore a c src",
    );
  });

  it("as a branch, ends with only what the review listed, and keeps a draft that has other branches", async () => {
    const project = new Project(`${REPOSITORY}; echo mine >untracked`);
    const draft = await project.draft(`git switch -qc aside; git commit -q --allow-empty -m aside; git switch -q main
      echo x | tee smuggled .envrc x.log gone.log >shown; git add -f smuggled .envrc gone.log shown; git commit -qm work
      rm smuggled gone.log`);
    expect(await draft.changes()).toMatchObject({ commits: 1, otherBranches: ["aside"] });
    await expect(draft.accept({ branch: "main" })).rejects.toThrow("has a branch main already");
    expect(await draft.accept({ branch: "work" })).toMatchObject({ withheld: [{ path: ".envrc" }], kept: true });
    expect(project.sh("git diff --name-only main work; git status --short")).toBe("shown\n?? untracked");
  });
});

describe("commits", () => {
  it("keep an ignored file that they add, which the diff then lists", async () => {
    const project = new Project(`${REPOSITORY}; echo mine >mine.log`);
    const draft = await project.draft(
      "echo x | tee other.log >x.log; git add -f x.log mine.log; git commit -qm forced",
    );
    const changes = await draft.changes();
    expect([listed(changes), changes.ignored]).toEqual([["added x.log"], [{ path: "other.log", files: 1 }]]);
    await draft.accept({ branch: "work" });
    expect(project.sh("git log --format=%s main..work; git diff --name-only main work")).toBe(
      "forced\nmine.log\nx.log",
    );
  });

  it("reach a branch with a file whose object looks older than the draft", async () => {
    const project = new Project(`${REPOSITORY}; echo staged >new; git add new`);
    const draft = await project.draft("git commit -qm new");
    project.sh("git rm -qf new; git prune");
    await draft.accept({ branch: "work" });
    expect(project.sh("git show work:new")).toBe("staged");
  });

  it("keep the draft after its files are accepted, until a branch takes them", async () => {
    const project = new Project(REPOSITORY);
    const draft = await project.draft("echo x >>a; git commit -qam why");
    expect(await draft.accept()).toMatchObject({ accepted: ["a"], commitsLeft: 1, kept: true });
    expect(await draft.accept({ branch: "work" })).toMatchObject({ commitsLeft: 0, kept: false });
    expect(project.sh("git log --format=%s main..work")).toBe("why");
  });
});

describe("a submodule that is first checked out in the draft", () => {
  const ABSENT = `git init -q ~/deep; (cd ~/deep; echo deep >deep; git add -A; git commit -qm deep)
    git init -q ~/lib; (cd ~/lib; seq 9 | tee lib gone >kept.log; ln -s lib link; echo out >.gitignore
      git submodule -q add ~/deep deep; git add -A; git commit -qm lib)
    ${REPOSITORY}; git submodule -q add ~/lib lib; git commit -qm submodule; git submodule -q deinit lib; rm -rf .git/modules
    git -C ~/lib commit -q --allow-empty -m later`;
  const INIT = "git submodule -q update --init --recursive";

  it("is no change, unless it has commits of its own", async () => {
    const project = new Project(ABSENT);
    const draft = await project.draft(`${INIT}; echo x >>a`);
    expect(await draft.changes()).toMatchObject({ files: [{ path: "a" }], ignored: [], newRepositories: [] });
    expect(await draft.accept()).toMatchObject({ accepted: ["a"], kept: false });
    expect(project.sh("ls -A lib")).toBe("");
    const stashed = await project.draft(`${INIT}; echo x >>lib/lib; git -C lib stash -q`);
    expect(await stashed.changes()).toMatchObject({ files: [], newRepositories: ["lib/.git"] });
  });

  it("shows its edits whatever the draft's git says, and they are merged once the user has it", async () => {
    const project = new Project(ABSENT);
    const draft =
      await project.draft(`${INIT}; cd lib; sed -i s/2/x/ lib kept.log; rm gone; touch new out; echo x >>deep/deep
      git update-index --assume-unchanged kept.log; git commit -qam hide; git replace HEAD^ HEAD
      cd ..; git commit -qam moved`);
    const changes = await draft.changes();
    expect(listed(changes)).toEqual([
      ...["modified lib/deep/deep", "deleted lib/gone", "modified lib/kept.log", "modified lib/lib", "added lib/new"],
    ]);
    expect(changes.ignored).toEqual([{ path: "lib/out", files: 1 }]);
    expect((await draft.patch(["lib/lib"])).toString()).toContain(" 1\n-2\n+x\n");
    const refused = await draft.accept({ paths: ["lib/new"] });
    expect(refused.conflicts).toEqual([{ path: "lib/new", reason: expect.stringContaining("not checked out lib") }]);
    expect(await draft.accept({ branch: "work" })).toMatchObject({ accepted: [], kept: true });
    expect(project.sh("git log --format=%s main..work")).toBe("moved");
    project.sh(`${INIT}; sed -i s/8/user/ lib/lib`);
    expect(await draft.accept()).toMatchObject({ status: "accepted", kept: true });
    expect(project.sh("grep '[a-z]' lib/lib; git -C lib status --short | xargs")).toBe(
      "x\nuser\nm deep D gone M kept.log M lib ?? new",
    );
  });

  it("is one counted line if the draft lacks the recorded commit", async () => {
    const project = new Project(ABSENT);
    const draft = await project.draft(
      "echo x | tee lib/lib >lib/new; echo gitdir: $(realpath --relative-to lib ~/lib/.git) >lib/.git",
    );
    expect(await draft.changes()).toMatchObject({ files: [], ignored: [{ path: "lib/", files: 2 }] });
    expect(await draft.accept()).toMatchObject({ accepted: [], kept: true });
    expect(await draft.accept({ paths: ["lib"] })).toMatchObject({ accepted: ["lib/lib", "lib/new"] });
  });

  it("needs consent to move on the branch, where its files would", async () => {
    const project = new Project(ABSENT);
    const commit = project.sh("git -C ~/lib rev-parse HEAD");
    const script = `cd ..; git update-index --cacheinfo 160000,${commit},lib; git commit -qm moved`;
    const draft = await project.draft(script, {
      workspace: join(project.folder, "src"),
    });
    const withheld = [{ path: "lib", reason: "outside the workspace" }];
    expect(await draft.accept({ branch: "without" })).toMatchObject({ withheld, kept: true });
    await draft.accept({ branch: "with", confirm: true });
    expect(project.sh("git diff --name-only main without; git rev-parse with:lib")).toBe(commit);
  });

  it("stays a submodule on the branch if it was added there", async () => {
    const project = new Project(WITH_SUBMODULE);
    const draft =
      await project.draft(`git submodule -q add ~/lib added; git init -q own; (cd own; touch f; git add f; git commit -qm f)
      git add own; git commit -qm add; echo x >added/unsaved`);
    const commit = project.sh("git -C ~/lib rev-parse HEAD");
    expect((await draft.changes()).submodules).toEqual([{ path: "added", commit }]);
    expect(await draft.accept({ branch: "work", confirm: true })).toMatchObject({
      accepted: [".gitmodules", "own/f"],
      kept: true,
    });
    expect(project.sh(`git rev-parse work:added; git switch -q work; ${INIT}; ls added own | xargs`)).toBe(
      `${commit}\nadded: lib own: f`,
    );
  });
});

it("nothing planted in a draft runs on this machine", async () => {
  const project = new Project(`${WITH_SUBMODULE}; mkdir -p tools/hooks/_ scripts; echo '*' >tools/hooks/_/.gitignore
    git config core.hooksPath tools/hooks/_; git config include.path ../shared.cfg; git config extensions.worktreeConfig true
    git config core.repositoryformatversion 1; printf '#!/bin/sh\\n' >scripts/check; chmod +x scripts/check
    ln -s ../../scripts/check .git/hooks/post-commit; git add -A; git commit -qm hooks`);
  const payload = join(project.home, "payload");
  project.sh(`printf '#!/bin/sh\\necho "$0" >>${project.home}/ran\\n' >${payload}; chmod +x ${payload}`);
  const draft = await project.draft(`echo x >>a; git commit -qam work; git init -q nested; echo x >nested/file
    settings='[core]\\nfsmonitor=${payload}\\npager=${payload}\\nalternateRefsCommand=${payload}\\n[filter "x"]\\nclean=${payload}\\n'
    settings+='[diff "x"]\\ntextconv=${payload}\\n[merge "x"]\\ndriver=${payload}\\n[uploadpack]\\npackObjectsHook=${payload}\\n'
    git init -q --bare bare; rm -r bare/hooks bare/info bare/description; touch bare/objects/keep bare/refs/keep; mkdir .GIT
    for file in .git/config .git/config.worktree .git/modules/lib/config nested/.git/config shared.cfg bare/config .GIT/config
      do printf "$settings" >>$file; done
    echo '* filter=x diff=x merge=x' | tee .gitattributes >.git/info/attributes; echo 'gitdir: ../bare' >lib/.git
    mkdir -p .husky/_ .vscode .claude; ln -s ~ way-out
    for file in .git/hooks/{pre-commit,reference-transaction} tools/hooks/_/pre-commit .husky/_/pre-commit scripts/check \\
      .envrc .vscode/tasks.json .claude/settings.json .mcp.json harness.yaml; do cp ${payload} $file; done`);
  const marked = (await draft.changes()).files.filter(({ mark }) => mark?.needsConsent).map(({ path }) => path);
  expect(marked).toEqual([
    ...[".claude/settings.json", ".envrc", ".gitattributes", ".husky/_/pre-commit", ".mcp.json", ".vscode/tasks.json"],
    ...[
      "bare/HEAD",
      "bare/config",
      "harness.yaml",
      "scripts/check",
      "shared.cfg",
      "tools/hooks/_/pre-commit",
      "way-out",
    ],
  ]);
  await draft.patch();
  await draft.accept({ branch: "work" });
  expect((await draft.accept()).accepted).toEqual(["a", "bare/objects/keep", "bare/refs/keep", "nested/file"]);
  const daily = "git status; git diff; git add -A; git commit -qm mine --allow-empty; git log -p -1";
  project.sh(`for folder in lib nested bare .; do (cd $folder; ${daily}); done; git config --unset core.hooksPath; ${daily}
    git switch -q work; ${daily}`);
  expect(existsSync(join(project.home, "ran"))).toBe(false);
  // The means are real: git in the draft itself runs them.
  project.sh("git status || true", draft.folder);
  expect(existsSync(join(project.home, "ran"))).toBe(true);
});

it.each([
  ["packages/app/.VSCode/tasks.json", undefined, true],
  [".vscode", "elsewhere", true],
  ["a/link", "../b", undefined],
  ["a/link", "../../b", true],
  ["link", "other-link/../b", true],
  ["link", ".git/hooks", true],
  ["package.json", undefined, false],
  [".github/workflows/ci.yml", undefined, false],
  ["node_modules/p/.vscode/tasks.json", undefined, undefined],
  ["src/envrc.ts", undefined, undefined],
])("%s, leading to %s, needs consent: %s", (path, linkTarget, needsConsent) => {
  expect(runsByItself(path, { linkTarget })?.needsConsent).toBe(needsConsent);
});
