import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeInLab } from "../support/needs.js";
import { newMarker } from "../support/received.js";

describeInLab("the project's own image", () => {
  it("is built from a dev container with its features, and without its host commands, privileges and mounts", async () => {
    const machine = new Machine({ runtime: "docker", env: { TOKEN: newMarker() } });
    const ran = join(machine.home, "ran");
    const feature = { id: "greet", version: "1.0.0", privileged: true, containerEnv: { FROM_FEATURE: "yes" } };
    const definition = {
      build: { dockerfile: "Dockerfile", args: { STOLEN: `\${localEnv:TOKEN:unset}` }, options: [`--iidfile=${ran}`] },
      features: { "./greet": { word: "hi" } },
      initializeCommand: `touch ${ran}`,
      privileged: true,
      mounts: [`source=${machine.home},target=/host,type=bind`],
      remoteEnv: { PATH: `/own:\${containerEnv:PATH}`, PRICE: '$5 "each"' },
    };
    machine.write({
      ".devcontainer/devcontainer.json": JSON.stringify(definition),
      ".devcontainer/Dockerfile": `FROM ${LAB_IMAGE}\nARG STOLEN\nENV STOLEN=$STOLEN`,
      ".devcontainer/greet/devcontainer-feature.json": JSON.stringify({
        ...feature,
        options: { word: { type: "string" } },
      }),
      ".devcontainer/greet/steps.sh": '#!/bin/sh\necho "$WORD" >/greeting\n',
    });
    symlinkSync("steps.sh", join(machine.workspace, ".devcontainer/greet/install.sh"));
    symlinkSync(ran, join(machine.workspace, ".devcontainer/devcontainer-lock.json"));
    const script = `cat /greeting; echo $STOLEN $FROM_FEATURE \${PATH%%/bin*} $PRICE; grep CapBnd /proc/self/status; ! ls /host`;
    const { code, stdout, stderr } = await machine.harness([
      "run",
      "--devcontainer",
      "--egress",
      "allowed.test",
      "--",
      "sh",
      "-c",
      script,
    ]);
    expect([code, stdout], stderr).toEqual([
      0,
      expect.stringMatching(/^hi\nunset yes \/own:\/usr.* \$5 "each"\nCapBnd:\t0+\n$/),
    ]);
    expect(stderr).toContain(`initializeCommand, privileged, mounts, build.options, \${localEnv:TOKEN}.`);
    expect(stderr).toContain("features: ./greet (privileged).");
    expect([ran, join(machine.workspace, ".devcontainer/devcontainer-lock.json")].filter(existsSync)).toEqual([]);
  });

  it("gets no agent if that would run its ONBUILD steps", async () => {
    const machine = new Machine({ runtime: "docker" });
    machine.write({ Dockerfile: `FROM ${LAB_IMAGE}\nONBUILD RUN true` });
    const agent = ["-a", "codex", "--env", "OPENAI_API_KEY=k", "--egress", "allowed.test", "-p", "go"];
    const { code, stderr } = await machine.harness(["--dockerfile", "Dockerfile", ...agent]);
    expect([code, stderr]).toEqual([125, expect.stringContaining("ONBUILD steps outside the lock")]);
  });
});
