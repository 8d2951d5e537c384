import { createHash } from "node:crypto";
import { existsSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeOnOneRuntime } from "../support/needs.js";
import { newMarker, originsReceived } from "../support/received.js";
import { openTerminal } from "../support/terminal.js";
import { workflow } from "../workflow/files.js";

const LOCKED = workflow('agent: {type: shell, prompt: echo the job}\negress: {allow: ["@list.txt"]}');

/** A script that writes a record for the workspace's file into the state folder at `state`, as `harness trust` would. */
function forge({ workspace }: Machine, state: string): string {
  const file = join(workspace, "harness.yaml");
  const record = JSON.stringify({ v: 1, file, contents: { [file]: "" }, links: {} });
  const name = createHash("sha256").update(file).digest("hex");
  return `mkdir -p ${state}/trust; printf %s '${record}' > ${state}/trust/${name}.json`;
}

const statusOf = async (machine: Machine, env = {}) =>
  JSON.parse((await machine.harness(["trust", "--json"], { env })).stdout).status;

describeEachRuntime("a sandbox that has the home folder", (runtime) => {
  it("can make no file trusted, and write no defaults", async () => {
    const machine = new Machine({ runtime, files: { "harness.yaml": workflow("egress: {}") } });
    // This run keeps its state elsewhere, so both that store and the usual one are within reach.
    const env = { XDG_STATE_HOME: join(machine.home, "other") };
    const script = `cd /h; for f in .config/harness .config .local/state/harness .local other/harness other; do mv $f moved-$$ && echo moved $f; done
      ${forge(machine, "other/harness")}; ${forge(machine, ".local/state/harness")}
      mkdir -p .config/harness; echo 'spec: {}' > .config/harness/config.yaml; touch written`;
    const { stdout } = await machine.sandbox(["-v", `${machine.home}:/h`], script, { env });
    expect([stdout, existsSync(join(machine.home, "written"))]).toEqual(["", true]);
    expect(readdirSync(join(machine.home, ".config/harness"))).toEqual([]);
    expect([await statusOf(machine), await statusOf(machine, env)]).toEqual(["untrusted", "untrusted"]);
  });
});

describeEachRuntime("harness init", (runtime) => {
  it("proposes the project's image only where runs have images", async () => {
    const projects = {
      "devcontainer: true": { ".devcontainer/devcontainer.json": '{"image": "lab-base"}', "go.mod": "" },
      "dockerfile: Dockerfile.dev": { "Dockerfile.dev": "FROM lab-base" },
      "image: golang:1": { "go.mod": "" },
    };
    for (const [line, files] of Object.entries(projects).slice(0, runtime === "docker" ? 3 : 1)) {
      const machine = new Machine({ runtime, files });
      expect((await machine.harness(["init", "--yes"])).code).toBe(0);
      expect(machine.read("harness.yaml").includes(line), line).toBe(runtime === "docker");
    }
  });
});

describeOnOneRuntime("a project's harness.yaml", (runtime) => {
  it("is used once it is trusted, and stops runs when a sandbox has changed its list", async () => {
    const files = { "harness.yaml": LOCKED, "list.txt": "allowed.test\n", "sub/x": "" };
    const [machine, marker] = [new Machine({ runtime, files }), newMarker()];
    expect(await machine.harness(["apply"])).toMatchObject({
      code: 125,
      stderr: expect.stringContaining("is not trusted"),
    });
    const mounted = await machine.sandbox(["-f", "harness.yaml"], "true");
    expect(mounted.stderr).toContain("To run it: harness apply -f harness.yaml");
    expect((await machine.harness(["trust"])).code).toBe(125);
    await using terminal = await openTerminal(machine, [...machine.cli, "trust"]);
    await expect.poll(terminal.screen).toMatch(/egress.allow: +allowed.test[\s\S]*Trust it\?/);
    await terminal.press("y", "Enter");
    await expect.poll(terminal.screen).toContain("exited 0");

    const script = `pwd; echo evil.test >> ../list.txt; for h in allowed denied other; do curl -so /dev/null https://$h.test/${marker}; done`;
    const run = await machine.harness(["--allow", "other.test", "-p", script], { cwd: join(machine.workspace, "sub") });
    expect(run.stdout).toBe("/workspace/sub\n");
    expect(machine.decisions().map(({ host, decision }) => `${decision} ${host}`)).toEqual([
      "allow allowed.test",
      "deny denied.test",
      "allow other.test",
    ]);
    expect(JSON.stringify(originsReceived(marker))).not.toContain("denied.test");
    expect((await machine.harness(["apply"])).stdout).toBe("the job\n");

    await machine.sandbox(["--no-defaults"], "echo denied.test >> list.txt");
    const stopped = {
      code: 125,
      stdout: "",
      stderr: expect.stringMatching(/list.txt:1:\n +allowed.test\n +\+denied.test/),
    };
    expect(await machine.sandbox(["-d"], "true")).toMatchObject(stopped);
    expect(await machine.harness(["apply"])).toMatchObject(stopped);
  });

  it("is not made trusted through a link to the store, or through a draft", async () => {
    const machine = new Machine({ runtime, files: { "harness.yaml": workflow("egress: {}") } });
    symlinkSync(machine.home, join(machine.workspace, "link"));
    const linked = await machine.sandbox([], "true", { env: { XDG_STATE_HOME: join(machine.workspace, "link") } });
    expect(linked).toMatchObject({ code: 125, stderr: expect.stringContaining("could point elsewhere") });

    const env = { XDG_STATE_HOME: join(machine.workspace, "state") };
    const drafted = await machine.sandbox(["--draft"], forge(machine, "state/harness"), { env });
    expect(drafted.stderr).toContain(
      "harness: harness.yaml is not trusted, so its settings are not used. To use them: harness trust\n",
    );
    const accepted = await machine.harness(["accept", "--yes"], { env });
    expect(accepted).toMatchObject({
      code: 125,
      stderr: expect.stringContaining("where harness keeps what you trust"),
    });
    expect(await statusOf(machine, env)).toBe("untrusted");
  });
});
