import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, it } from "vitest";
import { ANSWER, runThenAnswer, startModel } from "../lab/model.mjs";
import { loadStockImage, STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { docker } from "../support/engine.js";
import { LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeInLab } from "../support/needs.js";
import { newMarker } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";

/** Each Dockerfile, and a command that prints the same with the agent's layer as without. */
const IMAGES = {
  "an older Node and C library": [`FROM ${LAB_IMAGE}`, "node --version", process.version],
  "no Node, and a loader that is not glibc's, as under musl": [
    "FROM scratch\nCOPY --from=BUSYBOX /out /\nCOPY Dockerfile /lib64/ld-linux-x86-64.so.2",
    "readlink /bin/sh",
    "busybox",
  ],
  "no shell": ["FROM scratch\nCOPY Dockerfile /app/own", "ls /app", "own"],
};

describeInLab("an agent that is added to an image", () => {
  const busybox = "layer-test-busybox";
  beforeAll(async () => {
    const Dockerfile = `FROM ${LAB_IMAGE}\nCOPY busybox /out/bin/\nRUN cd /out/bin && busybox chmod +x busybox && for name in $(./busybox --list); do [ -e $name ] || ./busybox ln -s busybox $name; done`;
    await docker(
      "build",
      "--quiet",
      "--tag",
      busybox,
      scratchFolder({ Dockerfile, busybox: readFileSync("/bin/busybox") }),
    );
  });

  // A native program with a payload, a Node program and a Python program.
  describe.each(["claude", "pi", "hermes"])("%s", (agent) => {
    it.for(Object.entries(IMAGES))(
      "works with %s",
      { timeout: STOCK_IMAGE_TIMEOUT },
      async ([, [steps, command, prints]]) => {
        await loadStockImage(agent);
        using model = await startModel({ script: (body) => runThenAnswer(body, `${command} >seen.txt`) });
        const Dockerfile = `${steps?.replace("BUSYBOX", busybox)}\nLABEL unique=${newMarker()}`;
        const machine = new Machine({ runtime: "docker", ordinaryUser: true, files: { Dockerfile } });
        const flags = ["-a", agent, "--dockerfile", "Dockerfile", "--model-url", `http://localhost:${model.port}/v1`];

        const first = await machine.harness([...flags, "--egress", "auto", "-p", "Look"]);
        expect(first, first.stderr).toMatchObject({ code: 0, stdout: `${ANSWER}\n` });
        expect(first.stderr).toContain(`has no ${agent}, so it is added`);
        expect(machine.read("seen.txt")).toBe(`${prints}\n`);

        const second = await machine.harness([...flags, "--env", "PATH=/usr/local/bin:/bin", "-p", "Look"]);
        expect([second.code, second.stderr]).toEqual([0, expect.not.stringMatching(/Building|is added/)]);
      },
    );
  });
});
