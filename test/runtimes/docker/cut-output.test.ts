// The connection that carries a program's output is cut, while the engine goes on answering.
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { Sandboxes } from "../../../dist/index.js";
import { LAB_IMAGE, labFile } from "../../support/lab.js";
import { Machine } from "../../support/machine.js";
import { describeInLab } from "../../support/needs.js";
import { scratchFolder } from "../../support/scratch.js";

const LAST_WORDS = "last words";

/** Of the frame that holds `LAST_WORDS`, all but `missing` bytes get through, and nothing after it. */
function machineBehindProxy(missing: number): Machine {
  const path = join(scratchFolder(), "engine.sock");
  const server = createServer({ allowHalfOpen: true }, (client) => {
    const engine = connect({ path: labFile("docker.sock"), allowHalfOpen: true });
    let request = "";
    client.once("data", (bytes) => (request = String(bytes)));
    client.on("error", () => engine.destroy()).pipe(engine);
    engine.on("error", () => client.destroy()).on("end", () => client.end());
    engine.on("data", (bytes) => {
      const at = /^Upgrade:/im.test(request) ? bytes.indexOf(LAST_WORDS) : -1;
      if (at < 0) return void client.write(bytes);
      client.end(bytes.subarray(0, at + LAST_WORDS.length - missing));
      engine.destroy();
    });
  }).listen(path);
  onTestFinished(() => void server.close());
  return new Machine({ runtime: "docker", env: { DOCKER_HOST: `unix://${path}` } });
}

describeInLab("a program's output that is cut off", () => {
  describe.each([
    ["within a frame, as the program ends", 3, `printf "${LAST_WORDS}"`],
    ["between frames, while the program runs", 0, `printf "${LAST_WORDS}"; sleep 600`],
  ])("%s", (_when, missing, script) => {
    it("fails a run", async () => {
      const result = await machineBehindProxy(missing).sandbox([], script);
      expect(result).toMatchObject({ code: 125, stderr: expect.stringContaining("the connection was cut") });
    });

    it("fails a session's command", async () => {
      const { workspace: cwd, env } = machineBehindProxy(missing);
      await using sandboxes = new Sandboxes({ image: LAB_IMAGE }, { cwd, env });
      await expect((await sandboxes.open("one")).exec(script)).rejects.toThrow("the connection was cut");
    });
  });
});
