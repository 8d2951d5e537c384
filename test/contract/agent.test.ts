import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { PERSONAL } from "../agents/personal-files.js";
import { LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";

describeEachRuntime("a one-shot run", (runtime) => {
  const shell = ["-a", "shell", ...(runtime === "docker" ? ["--image", LAB_IMAGE] : [])];

  it("has its prompt, arguments, input, variables, volumes and read-only skills, and keeps nothing", async () => {
    const files = { ...PERSONAL, "a.env": "A=1\nB=1\n", "b.env": "B=2\n", "../extra/note": "note\n", ".harness/x": "" };
    const machine = new Machine({ runtime, files });
    const script = `echo $(whoami) $HOME $PWD $A$B $HARNESS_CLOUD_MODE "$@"; cat - /extra/note ~/.*/skills/*/SKILL.md
      touch /extra/new ~/.agents/skills/new ~/.claude/skills/new 2>&1 | grep -c Read-only; exit 7`;
    const flags = ["-e", "a.env", "--env-file", "b.env", "-v", "../extra:/extra:ro", "-p", script];
    const result = await machine.harness([...shell, ...flags, "--", "-nc", "--json"], { input: "piped\n" });
    expect(result.stdout).toBe("harness /home/harness /workspace 12 1 -nc --json\npiped\nnote\none\ntwo\n3\n");
    expect(result.code).toBe(7);
    expect(result.stderr).toMatch(/\.harness\/ .*deprecated.*\.local\/share\/harness\/\w+\/shell/);
    expect(existsSync(join(machine.home, ".local/share/harness"))).toBe(false);
  });

  it("takes all of stdin as its prompt, and honours --local, --no-skills and -f from the home folder", async () => {
    const machine = new Machine({ runtime, files: { ...PERSONAL, "../home/only.txt": "", "../home/.env": "A=1\n" } });
    const prompt = `# ${"x".repeat(1_000_000)}\n# café\necho "$A/$HARNESS_CLOUD_MODE" $(ls -A . ~/.agents 2>/dev/null) >&2; echo new >only.txt`;
    const input = Buffer.from(prompt, "latin1");
    const flags = ["--local", "-e", ".env", "--no-skills", "-f", "only.txt"];
    const { stderr } = await machine.harness([...shell, ...flags], { cwd: machine.home, input });
    expect(stderr).toMatch(/^1\/ \.: only.txt$/m);
    expect(stderr).toContain("The prompt, line 2: a character here is not valid UTF-8");
    expect(machine.read("../home/only.txt")).toBe("new\n");
  });
});
