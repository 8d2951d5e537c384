import { expect, it } from "vitest";
import versions from "../../images/versions.json" with { type: "json" };
import { pinOf } from "../../src/images/pins.js";
import { labPinOf, loadStockImage, STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { docker } from "../support/engine.js";
import { describeInLab } from "../support/needs.js";

const asStranger = (image: string, ...argv: string[]) =>
  docker("run", "--rm", "--network=none", "--user=1234:1234", image, ...argv);

describeInLab("the images that the real Dockerfiles make", () => {
  const options = { timeout: STOCK_IMAGE_TIMEOUT };

  it("give every tool and a writable home to a uid that they do not know", options, async () => {
    const script = `
      for tool in node npm git gh mise fd rg jq curl make cc c++ pkg-config python pip; do MISE_OFFLINE=1 "$tool" --version >/dev/null; done
      cd /workspace && echo 'int main() {}' >app.c && make -s app && ./app
      python -m venv env && env/bin/pip --version >/dev/null
      command -v ssh
      touch ~/written && npm prefix --global && node --version`;
    const output = await asStranger(await loadStockImage("shell"), "sh", "-ec", script);
    expect(output.split("\n")).toEqual([
      "/usr/bin/ssh",
      "/home/harness/.local/share/npm",
      expect.stringMatching(/^v24\./),
    ]);
  });

  it("run as harness, with no entry point and no leftovers of the build", options, async () => {
    const image = await loadStockImage("pi");
    const output = await docker("run", "--rm", "--network=none", image, "sh", "-c", "whoami; pwd; ls -A ~/. /opt");
    expect(output).toBe("harness\n/workspace\n/home/harness/.:\n\n/opt:");
  });

  const agents = Object.keys(versions.images).filter((name) => name !== "shell" && !pinOf(name).from);
  it.for(agents)("hold the pinned version of %s", options, async (agent) => {
    const { PROGRAM = agent, VERSION } = labPinOf(agent).args;
    expect(await asStranger(await loadStockImage(agent), PROGRAM, "--version")).toContain(VERSION);
  });
});
