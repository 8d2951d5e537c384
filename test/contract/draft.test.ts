import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { LAB_USER } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";

describeEachRuntime("a draft", (runtime) => {
  it("takes the sandbox's writes, goes on with --from, and is accepted beside the user's own edits", async () => {
    const files = { notes: "1\n2\n3\n4\n5\n", ".env": "KEY=real\n", "../data.txt": "data" };
    const machine = new Machine({ runtime, ordinaryUser: true, files });
    const flags = ["--draft", "-e", ".env", "--secret", "KEY@allowed.test", "-v", "../data.txt:/workspace/in/data:ro"];
    const script =
      "ls -A | xargs; sed -i s/1/agent/ notes; mkdir -p cache/x; touch cache/x/f; chmod -R a-w cache; exit 3";
    const first = await machine.sandbox([...flags, "--result-file", "result.json"], script);
    const id = machine.lastRunId();
    expect(first, first.stderr).toMatchObject({ code: 3, stdout: "in notes\n" });
    expect(first.stderr).toContain(`The draft holds 2 files, +1 −1.\n  Read it with \`harness diff ${id}\``);
    expect(JSON.parse(machine.read("result.json")).draft).toMatchObject({ id, kept: true, files: 2, insertions: 1 });
    expect(machine.read("notes")).toBe(files.notes);

    machine.write({ notes: "1\n2\n3\n4\nuser\n" });
    expect((await machine.sandbox(["--from", id.slice(0, 4)], "head -1 notes; echo x >.envrc")).stdout).toBe("agent\n");
    const accepted = await machine.harness(["accept"]);
    expect(accepted, accepted.stderr).toMatchObject({ code: 0, stderr: expect.stringContaining(".envrc: run on") });
    expect([machine.read("notes"), machine.read(".env")]).toEqual(["agent\n2\n3\n4\nuser\n", files[".env"]]);
    expect(existsSync(join(machine.workspace, ".envrc"))).toBe(false);
    expect((await machine.harness(["discard", id])).code).toBe(0);
    expect(readdirSync(join(machine.home, ".local/share/harness/drafts"))).toEqual([]);
  });

  it("that root starts in another user's folder belongs to that user, as does what is accepted", async () => {
    const machine = new Machine({ runtime, ordinaryUser: true, files: { old: "" } });
    const asRoot = { uid: 0, gid: 0 };
    const result = await machine.sandbox(["--draft"], "echo x >old && mkdir new && echo x >new/file", asRoot);
    expect(result.code, result.stderr).toBe(0);
    await machine.harness(["accept"], asRoot);
    const owners = ["old", "new", "new/file"].map((file) => statSync(join(machine.workspace, file)).uid);
    expect(owners).toEqual([LAB_USER.uid, LAB_USER.uid, LAB_USER.uid]);
  });
});
