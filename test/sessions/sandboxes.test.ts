import { existsSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { Sandboxes } from "../../dist/index.js";
import { docker } from "../support/engine.js";
import { CHECKOUT, LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeInLab } from "../support/needs.js";
import { outputOf } from "../support/process.js";
import { newMarker, originsReceived } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";
import { sandboxesOn } from "./sandboxes-on.js";

describeInLab("a kept session", () => {
  it("comes back in another process under that process's policy, until it is deleted", async () => {
    const [machine, id, marker] = [new Machine({ runtime: "docker" }), newMarker(), newMarker()];
    const first = `import { Sandboxes } from ${JSON.stringify(join(CHECKOUT, "dist/index.js"))};
      const sandboxes = new Sandboxes({ image: "${LAB_IMAGE}", egress: ["allowed.test"], persistence: "sandbox" });
      const session = await sandboxes.open("${id}");
      await session.exec("echo kept > ~/note");
      await session.close();`;
    await outputOf([process.execPath, "--input-type=module", "-e", first], machine.spawnOptions());

    await using sandboxes = sandboxesOn(machine, { egress: ["other.test"], persistence: "sandbox" });
    const session = await sandboxes.open(id);
    const { stdout } = await session.exec(
      `cat ~/note; curl -s https://allowed.test/${marker} https://other.test/${marker}`,
    );
    expect(stdout).toBe("kept\nhello from other.test\n");
    expect(originsReceived(marker).map(({ host }) => host)).toEqual(["other.test"]);

    const [, fresh] = await Promise.all([sandboxes.delete(id), sandboxes.open(id)]);
    expect((await fresh.exec("cat ~/note")).exitCode).toBe(1);
    await fresh.delete();
    expect(await docker("ps", "--all", "--format", "{{.Names}}")).not.toContain(session.name);
  });
});

describe("Sandboxes", () => {
  it("gives every id a safe name of its own, the same each time", () => {
    const ids = [
      "a/b",
      "a_b",
      "A/B",
      "../..",
      "日本語",
      "\ud800",
      "\ud801",
      " ",
      "x".repeat(5000),
      `${"x".repeat(5000)}y`,
    ];
    const names = ids.map((id) => new Sandboxes({ namePrefix: "bot" }).nameOf(id));
    expect(new Set(names).size).toBe(ids.length);
    for (const name of names) expect(name).toMatch(/^bot(-[a-z\d]+)+$/);
    expect(Math.max(...names.map(({ length }) => length))).toBeLessThan(64);
    // Kept sandboxes are found by this name, so it may never change.
    expect(names[0]).toBe("bot-a-b-6df7cee24c7627c8517c");
  });

  it.each(["../outside", "link/made", "dangling/made"])("refuses the extra workspace %s", async (path) => {
    const [machine, outside] = [new Machine(), scratchFolder()];
    symlinkSync(outside, join(machine.workspace, "link"));
    symlinkSync(join(outside, "absent"), join(machine.workspace, "dangling"));
    const opening = sandboxesOn(machine, { extraWorkspaces: () => [{ path }] }).open("one");
    await expect(opening).rejects.toMatchObject({ code: "invalid-input" });
    expect([readdirSync(outside), existsSync(join(machine.workspace, "../outside"))]).toEqual([[], false]);
  });

  it("refuses an option that is mistyped, misplaced or without effect", async () => {
    expect(() => new Sandboxes({ egres: [] })).toThrow(/no option "egres"/);
    expect(() => new Sandboxes({}, { egress: [] })).toThrow(/no option "egress"/);
    expect(() => new Sandboxes({ timeoutMs: 5 })).toThrow(
      expect.objectContaining({
        message: 'Sandboxes has no option "timeoutMs".',
        fix: 'Did you mean "defaultTimeoutMs"?',
      }),
    );
    expect(() => new Sandboxes({ keepAs: "kept" })).toThrow(/no option "keepAs"/);
    const opening = (spec) => sandboxesOn(new Machine(), spec).open("one");
    await expect(opening({ extraWorkspaces: () => [{ path: "a", readonly: true }] })).rejects.toThrow(/"readonly"/);
    await expect(opening({ workspace: () => "" })).rejects.toThrow(/must be a folder's path/);
  });
});
