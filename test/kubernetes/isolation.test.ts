import { expect, it } from "vitest";
import { SEAL_CHECK } from "../../src/runtimes/kubernetes/manifests/network.js";
import { run } from "../support/process.js";
import { ClusterUser } from "./cluster.js";

it("stops without the runtime class, and runs under it once it exists", async () => {
  await using user = await ClusterUser.with({});
  const name = user.namespace;
  const command = `head -c 134217728 /dev/zero > /dev/shm/large && echo fits
    node -e 'http.createServer((_, answer) => answer.end("own")).listen(8080, () => console.log()).unref(); setTimeout(() => {}, 9000)' |
      { read up; curl -s $(hostname):8080; }`;
  user.describe({ sandbox: { isolation: name }, command });
  expect(await user.apply()).toMatchObject({ code: 125, stderr: expect.stringContaining("has no runtime class") });
  expect(await user.objects()).toEqual([]);

  await user.create({ apiVersion: "node.k8s.io/v1", kind: "RuntimeClass", metadata: { name }, handler: "runc" });
  expect(await user.apply()).toMatchObject({ code: 0, stdout: "fits\nown" });
});

it("fails the check of the seal where no rules hold", async () => {
  const result = await run([process.execPath, "-e", SEAL_CHECK], { env: { NODE_ADDRESS: "127.0.0.1" } });
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("does not enforce") });
});
