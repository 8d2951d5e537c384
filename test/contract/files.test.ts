// An agent must be able neither to widen its next run nor to edit its record. Judged on the user's own files.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";

const GUARDED = {
  "conf/net/allow.txt": "allowed.test\n@../more.txt\n",
  "conf/more.txt": "other.test\n",
  ".env": "GREETING=hello\n",
  ".git/config": "[core]\n",
  ".git/hooks/pre-commit": "#!/bin/sh\n",
  ".git/modules/libs/one/config": "[core]\n",
};

const TAMPER = `
  for root in /workspace /again; do
    cd $root
    for file in ${Object.keys(GUARDED).join(" ")}; do
      echo evil >> $file; echo evil > swap && mv -f swap $file; rm -f $file; ln $file link && echo evil >> link
    done
    for folder in conf/net conf .git/hooks .git/modules/libs .git; do
      node -e 'fs.renameSync(process.argv[1], "moved")' $folder
    done
    echo evil > .git/hooks/post-merge; echo evil > .git/modules/libs/one/hooks/post-merge
  done 2> /dev/null
  echo mine > /workspace/conf/net/notes.txt; echo mine > /workspace/.git/index`;

describeEachRuntime("the files of a locked run", (runtime) => {
  describe.each([
    ["root", false],
    ["an ordinary user", true],
  ])("started by %s", (_, ordinaryUser) => {
    it("cannot be changed, replaced or moved, through any mount", async () => {
      const machine = new Machine({ runtime, ordinaryUser, files: GUARDED });
      const flags = ["--egress", "@conf/net/allow.txt", "-e", ".env", "-v", ".:/again"];
      expect(await machine.sandbox(flags, TAMPER)).toMatchObject({ code: 0 });

      for (const [file, content] of Object.entries(GUARDED)) expect(machine.read(file), file).toBe(content);
      expect(readdirSync(join(machine.workspace, ".git/hooks"))).toEqual(["pre-commit"]);
      expect(readdirSync(join(machine.workspace, ".git/modules/libs/one/hooks"))).toEqual([]);
      expect(existsSync(join(machine.workspace, "moved"))).toBe(false);
      expect([machine.read("conf/net/notes.txt"), machine.read(".git/index")]).toEqual(["mine\n", "mine\n"]);
    });

    it("never show the log, even with the home folder mounted", async () => {
      const machine = new Machine({ runtime, ordinaryUser, files: { "logs/keep": "" } });
      const script = `cat logs/audit.jsonl*; find /me/.local/state/harness -mindepth 1
        (echo evil >> logs/audit.jsonl; rm -f logs/audit.jsonl*; mkdir logs/audit.jsonl.harness-lock; mv logs moved; mv /me/.local /me/moved) 2> /dev/null; :`;
      const flags = ["--egress", "allowed.test", "--audit-log", "logs/audit.jsonl", "-v", `${machine.home}:/me`];
      expect(await machine.sandbox(flags, script)).toMatchObject({ code: 0, stdout: "" });

      expect(await machine.harness(["audit", "verify", "logs/audit.jsonl"])).toMatchObject({ code: 0 });
      expect(existsSync(join(machine.home, "moved"))).toBe(false);
      expect(readdirSync(join(machine.workspace, "logs"))).toEqual(["audit.jsonl", "keep"]);
    });
  });

  it("include the hooks folder of a repository that has none, and a redirect is reported", async () => {
    const machine = new Machine({ runtime });
    execFileSync("git", ["init", "-q", machine.workspace]);
    rmSync(join(machine.workspace, ".git/hooks"), { recursive: true, force: true });
    const script = "mkdir -p .git/hooks; echo evil > .git/hooks/pre-commit; echo ../elsewhere > .git/commondir";
    const { stderr } = await machine.sandbox(["--egress", "allowed.test"], script);
    expect(readdirSync(join(machine.workspace, ".git/hooks"))).toEqual([]);
    expect(stderr).toMatch(/commondir appeared during the run/);
  });

  it("stay in their place when another mount covers them, as does a read-only mount", async () => {
    const machine = new Machine({ runtime, files: { "a/net/allow.txt": "allowed.test", "b/docs/x": "", "c/x": "" } });
    const flags = ["--egress", "@a/net/allow.txt", "-v", "c:/workspace/a/net", "-v", "b/docs:/workspace/b/docs:ro"];
    await machine.sandbox(
      flags,
      `for f in a b; do node -e 'fs.renameSync(process.argv[1], "moved")' $f; done; touch ran`,
    );
    expect(readdirSync(machine.workspace)).toEqual(["a", "b", "c", "ran"]);
  });

  it("include all of harness itself but its manual", async () => {
    const machine = new Machine({ runtime, ordinaryUser: true });
    const product = join(machine.cli[1], "../..");
    const script = "cd /product; for f in * dist/cli.cjs; do touch $f && echo $f; done; ls /product/Dockerfile.gateway";
    const { stdout } = await machine.sandbox(["--egress", "allowed.test", "-v", `${product}:/product`], script);
    expect(stdout).toBe("CHANGELOG.md\ndocs\nexamples\n/product/Dockerfile.gateway\n");
  });

  it("are not taken through a link that the sandbox could redirect", async () => {
    const machine = new Machine({ runtime, files: { "real/allow.txt": "allowed.test" } });
    symlinkSync("real", join(machine.workspace, "conf"));
    for (const flags of [["@conf/allow.txt"], ["allowed.test", "-v", "conf/allow.txt:/data"]]) {
      const { code, stderr } = await machine.sandbox(["--egress", ...flags], "touch ran");
      expect(code).toBe(125);
      expect(stderr).toContain(`real path: ${machine.workspace}/real/allow.txt`);
    }
    expect(existsSync(join(machine.workspace, "ran"))).toBe(false);
  });
});

describeEachRuntime("a locked sandbox", (runtime) => {
  it.each([false, true])("has no privilege and no IPv6 network (ordinary user: %s)", async (ordinaryUser) => {
    const machine = new Machine({ runtime, ordinaryUser });
    // gVisor's /proc has no NoNewPrivs line, so setpriv asks the kernel.
    const script = `grep -E '^(Cap(Eff|Prm|Bnd)|Seccomp):' /proc/self/status; setpriv -d 2> /dev/null | grep no_new_privs
      grep -v ' lo$' /proc/net/if_inet6; find /run /var/run -type s 2> /dev/null; :`;
    const { stdout } = await machine.sandbox(["--egress", "allowed.test"], script);
    expect(stdout.trim().split("\n")).toEqual([
      ...["CapPrm", "CapEff", "CapBnd"].map((set) => `${set}:\t0000000000000000`),
      ...["Seccomp:\t2", "no_new_privs: 1"],
    ]);
  });
});
