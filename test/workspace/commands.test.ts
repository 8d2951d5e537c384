import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { CHECKOUT } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeOnOneRuntime } from "../support/needs.js";
import { outputOf, run } from "../support/process.js";
import { openTerminal } from "../support/terminal.js";
import { GitUser } from "./git-user.js";
import { GIT_CONFIG } from "./project.js";

describeOnOneRuntime("the commands of a draft", (runtime) => {
  const COMMIT = "git -c user.name=Agent -c user.email=a@example.com commit -q";

  async function newProject() {
    const machine = new Machine({ runtime, files: { "../home/.gitconfig": GIT_CONFIG, "app/a": "one\n" } });
    const sh = (script: string) => outputOf(["sh", "-ec", script], machine.spawnOptions());
    await sh("git init -q; git add -A; git commit -qm first");
    return { machine, sh, drafts: () => readdirSync(join(machine.home, ".local/share/harness/drafts")) };
  }

  it("accept the newest draft unasked, unless an older one has changes to take", async () => {
    const { machine, sh } = await newProject();
    await sh("echo cache >.git/info/exclude");
    for (const name of ["b", "c"]) await machine.sandbox(["--draft"], `touch ${name} cache`);
    expect((await machine.harness(["accept"])).stderr).toContain("There are 2 drafts");
    await machine.harness(["accept", machine.runIds()[0]]);
    const { stdout } = await machine.harness(["accept", "--json"]);
    expect(JSON.parse(stdout)).toMatchObject({ id: machine.lastRunId(), accepted: ["c"] });
  });

  it("work on a detached run while it is live, and after it was killed", async () => {
    const { machine, sh, drafts } = await newProject();
    const inApp = { cwd: join(machine.workspace, "app") };
    const id = (await machine.sandbox(["--draft", "-d"], "sleep 600", inApp)).stdout.trim();
    const exec = (script: string) => machine.harness(["exec", id, "--", "sh", "-c", script]);
    try {
      expect((await exec(`echo two >>/workspace/a; ${COMMIT} -am two; git status -sb`)).stdout).toBe("## main\n");
      expect((await machine.harness(["diff", "--stat"])).stdout).toBe("  M  app/a  +1 −0\n1 file, +1 −0, 1 commit\n");
      await exec("echo '<b>three' >>a");
      expect(await machine.harness(["accept"])).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("has changed"),
      });
      expect((await machine.harness(["discard", id])).stderr).toContain(`harness stop ${id}`);
      expect((await machine.sandbox(["--from", id], "true", inApp)).stderr).toContain("is in use by a run");
    } finally {
      process.kill(JSON.parse(await sh(`cat ${machine.runsFolder}/${id}/run.json`)).owner.pid, "SIGKILL");
    }
    const listed = async () => JSON.parse((await machine.harness(["get", "--json"])).stdout);
    await expect.poll(listed, { timeout: 20_000 }).toMatchObject([{ kind: "draft", id, project: machine.workspace }]);
    expect((await machine.harness(["audit", "report", id])).stdout).toContain('<span class="added">+&#60;b&#62;three');

    machine.write({ "app/a": "one\nmine\n" });
    expect((await machine.harness(["diff", "a"], inApp)).stdout).toContain("+two\n+<b>three\n");
    expect(await machine.harness(["accept"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("app/a: you both"),
    });
    expect((await machine.harness(["accept", id, "--branch", "work"])).code).toBe(0);
    expect(await sh("git show work:app/a; cat app/a")).toBe("one\ntwo\n<b>three\none\nmine");
    expect(drafts()).toEqual([]);
  });

  it("refuse a word that is both a draft and a changed path, and say which commits stay", async () => {
    const { machine, sh, drafts } = await newProject();
    await machine.sandbox(["--draft", "--name", "app"], `echo two >>app/a; ${COMMIT} -am two; touch other`);
    const [id] = drafts();
    const prefix = id.slice(0, 4);
    await sh(`touch ~/.local/share/harness/drafts/${id}/files/${prefix}`);
    for (const word of ["app", prefix]) {
      expect((await machine.harness(["accept", word])).stderr).toContain(`"${word}" names both the draft ${id} and`);
    }
    expect(await sh("git status --short")).toBe("");
    expect((await machine.harness(["accept", "./app"])).stderr).toContain("Accepted 1 file.");
    expect((await machine.harness(["accept", id])).stderr).toMatch(/Accepted 2 files.*Not taken: 1 commit.*is kept/s);
  });

  it("page and ask on a terminal, which the draft cannot drive", async () => {
    const { machine } = await newProject();
    await machine.sandbox(["--draft"], "printf 'a\\033[2Jb\\n' >.envrc");
    const script = `PAGER='sed s/^/paged:/' "$@" diff; "$@" accept`;
    await using terminal = await openTerminal(machine, ["sh", "-c", script, "sh", ...machine.cli]);
    await expect.poll(terminal.screen, { timeout: 20_000 }).toContain("Take them too?");
    expect(await terminal.screen()).toMatch(/^paged:# ! Runs by itself: \.envrc.*^paged:\+a\\u\{1b\}\[2Jb$/ms);
    await terminal.press("y", "Enter");
    await expect.poll(terminal.screen, { timeout: 20_000 }).toContain("exited 0");
    expect(machine.read(".envrc")).toBe("a\x1b[2Jb\n");
  });

  it("take a workflow's clone into the user's own checkout", async () => {
    const { machine, sh } = await newProject();
    const spec = {
      source: { repo: machine.workspace },
      command: `echo two >>app/a; ${COMMIT} -am two`,
      sandbox: { draft: true },
    };
    machine.write({
      "../harness.yaml": JSON.stringify({ apiVersion: "harness/v1", kind: "Harness", metadata: { name: "job" }, spec }),
    });
    expect((await machine.harness(["apply", "-f", "../harness.yaml"])).stderr).toContain(
      "holds 1 file, +1 −0, 1 commit.",
    );
    expect((await machine.harness(["diff", "job"])).stdout).toContain("+two\n");
    expect((await machine.harness(["accept", "job", "--branch", "work"])).stderr).toContain("The clone is removed.");
    expect(await sh("git log -1 --format=%s work")).toBe("two");
  });

  it("leave no half copy on a full disk", async () => {
    const { machine } = await newProject();
    machine.write({ large: Buffer.alloc(2 ** 21, 1), "../small/.keep": "" });
    const script =
      'mount -t tmpfs -o size=1m none ../small; XDG_DATA_HOME=$PWD/../small "$@"; echo $?; ls -A ../small/harness/drafts';
    const argv = ["unshare", "--mount", "sh", "-c", script, "sh", ...machine.cli, "run", "--draft", "--", "true"];
    expect(await run(argv, machine.spawnOptions())).toMatchObject({
      stdout: "125\n",
      stderr: expect.stringContaining("the disk is full"),
    });
  });

  it("are in the library, where a session comes back to its draft", async () => {
    const { machine, drafts } = await newProject();
    const program = `
      import { listDrafts, run, Sandboxes } from "${CHECKOUT}/dist/index.js";
      const sandboxes = new Sandboxes({ draft: true });
      await (await sandboxes.open("one")).exec("echo two >>app/a");
      await sandboxes.close();
      const session = await sandboxes.open("one");
      await session.exec("echo three >>app/a");
      const { insertions } = await session.draft.changes();
      const { kept } = await session.draft.accept();
      await sandboxes.close();
      const { draft } = await run({ draft: true, command: ["true"] });
      console.log(insertions, kept, draft.kept, await listDrafts());`;
    expect(await outputOf([process.execPath, "--input-type=module", "-e", program], machine.spawnOptions())).toBe(
      "2 true false []",
    );
    expect([machine.read("app/a"), drafts()]).toEqual(["one\ntwo\nthree\n", []]);
  });
});

describeOnOneRuntime("a clone with read-only folders, as Go leaves them", (runtime) => {
  it("is removed by delete", async () => {
    const user = new GitUser({ runtime, ordinaryUser: true });
    const clone = join(user.home, ".local/share/harness/checkouts/old");
    await user.sh(`mkdir -p ${clone}/files/mod; touch ${clone}/files/mod/a; chmod 555 ${clone}/files/mod`);
    const { code, stderr } = await user.harness(["delete", "--force", "old"]);
    expect([code, existsSync(clone)], stderr).toEqual([0, false]);
  });
});
