import { randomUUID } from "node:crypto";
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { pinOf, RESOLVE_BEFORE } from "../../../src/images/pins.js";
import { recipesFor } from "../../../src/images/recipes.js";
import { docker, hasImage } from "../../support/engine.js";
import { LAB_IMAGE, labFile } from "../../support/lab.js";
import { Machine } from "../../support/machine.js";
import { describeInLab } from "../../support/needs.js";
import { scratchFolder } from "../../support/scratch.js";

/** A user of a base that was never built on. The lab has no package registry, so `npm` is this script, and apt idles. */
async function userWithNpm(npm: string) {
  const base = `base-${randomUUID()}`;
  const context = scratchFolder({
    "bin/npm": `#!/bin/sh\n${npm}\n`,
    "bin/apt-get": "#!/bin/sh\n",
    "bin/install": "#!/bin/sh\nmkdir -p /home/harness /workspace\n",
    "bin/mise": "#!/bin/sh\n",
    "bin/pi": "#!/bin/sh\n",
    Dockerfile: `FROM ${LAB_IMAGE}\nCOPY bin /usr/local/bin\nLABEL unique=${base}\n`,
  });
  for (const name of readdirSync(join(context, "bin"))) chmodSync(join(context, "bin", name), 0o755);
  await docker("build", "--quiet", "--tag", base, context);
  return new Machine({ runtime: "docker", env: { HARNESS_BASE_IMAGE: base } });
}

describeInLab("an image that is needed for the first time", () => {
  it("is built in view of the user, with their CA, and then reused", async () => {
    const machine = await userWithNpm('echo "npm $*"; cat "$NODE_EXTRA_CA_CERTS"');
    const [shell, pi] = recipesFor("pi", machine.env);

    const first = await machine.harness(["run", "--", "whoami"]);
    expect(first, first.stderr).toMatchObject({ code: 0, stdout: "harness\n" });
    expect(first.stderr).toContain(`Building ${shell.tag}`);
    expect(first.stderr).toContain(`--before ${RESOLVE_BEFORE}`);
    expect(first.stderr).toContain(readFileSync(labFile("ca.pem"), "utf8").split("\n")[1]);

    const model = ["--model-url", "http://api.openai.com/v1"];
    const second = await machine.harness(["-a", "pi", ...model, "-p", "hello"]);
    expect(second.stderr).not.toContain(`Building ${shell.tag}`);
    expect(second.stderr).toContain(`Building ${pi?.tag}`);
    expect(second.stderr).toContain(`pi-coding-agent@${pinOf("pi").args.VERSION}`);

    const third = await machine.harness(["-a", "pi", ...model, "-p", "hello"]);
    expect(third.stderr).not.toContain("Building");
    expect(machine.auditLog()[0]).toMatchObject({ type: "start", image: pi?.tag });
  });

  it("stops the run at a failed step, shows why, and leaves no image to be reused", async () => {
    const machine = await userWithNpm("echo 'the registry is down' >&2; exit 7");
    const { code, stdout, stderr } = await machine.harness(["run", "--", "echo", "ran"]);
    const [{ tag }] = recipesFor("shell", machine.env);
    expect({ code, stdout }).toEqual({ code: 125, stdout: "" });
    expect(stderr).toMatch(/the registry is down.*npm install.*non-zero code: 1\b.*NODE_EXTRA_CA_CERTS/s);
    expect(await hasImage(tag)).toBe(false);

    // A run whose set-up installs the agent into the user's image does without it.
    const setup = "printf '#!/bin/sh\\necho own' >/tmp/pi && chmod +x /tmp/pi";
    const flags = [
      "--image",
      LAB_IMAGE,
      "--setup",
      setup,
      "--env",
      "PATH=/tmp:/bin",
      "--model-url",
      "http://api.openai.com/v1",
    ];
    const own = await machine.harness([...flags, "-p", "hello"]);
    expect([own.code, own.stdout], own.stderr).toEqual([0, "own\n"]);
  });
});
