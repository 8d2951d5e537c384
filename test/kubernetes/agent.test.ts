import { beforeAll, expect, it } from "vitest";
import { loadStockImage, STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { labFile } from "../support/lab.js";
import { modelReceived, newMarker } from "../support/received.js";
import { PLAN } from "../workflow/files.js";
import { ClusterUser, loadIntoCluster } from "./cluster.js";

let image: string;
beforeAll(async () => {
  image = await loadStockImage("pi");
  await loadIntoCluster(image);
}, STOCK_IMAGE_TIMEOUT);

/** Too long for an argument. */
const promptWith = (marker: string) => `${"Write the file. ".repeat(6000)}${marker}`;

const piWith = (marker: string, key: string, agent: object = {}) =>
  ClusterUser.with(
    {
      sandbox: { image },
      agent: { type: "pi", prompt: promptWith(marker), ...agent },
      envFiles: [".env"],
      hideKeys: true,
      egress: { allow: ["auto"], gatewayCa: labFile("ca.pem") },
    },
    { files: { ".env": `ANTHROPIC_API_KEY=${key}\n` } },
  );

it("runs the real pi on a long prompt, under a budget, and brings its work home", async () => {
  const [marker, key] = [newMarker(), `sk-ant-api03-${newMarker()}`];
  await using user = await piWith(marker, key, { maxTokens: 1_000_000 });
  const { code, stdout, stderr } = await user.apply();
  expect([code, stdout], stderr).toEqual([0, "Wrote hello.txt.\n"]);
  expect(modelReceived(marker)[0]).toMatchObject({ key });
  expect(stderr).toContain("its workspace is kept");
  expect(stderr).toMatch(/usage .*: 2 requests, 240 tokens/);
});

it("runs it from printed manifests too", async () => {
  const [marker, key] = [newMarker(), `sk-ant-api03-${newMarker()}`];
  await using user = await piWith(marker, key);
  await user.kubectl(["create", "secret", "generic", "harness-demo-gateway", "--from-env-file=.env"]);
  await user.kubectl(["apply", "--filename=-"], { input: (await user.harness([...PLAN, "-o", "kubernetes"])).stdout });
  await user.kubectl(["wait", "job/harness-demo", "--for=condition=Complete", "--timeout=100s"]);
  expect(await user.kubectl(["logs", "job/harness-demo"])).toContain("Wrote hello.txt.");
  expect(modelReceived(marker)[0]).toMatchObject({ key });
});
