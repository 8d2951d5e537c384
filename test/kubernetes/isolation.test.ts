import { expect, it } from "vitest";
import { SEAL_CHECK } from "../../src/runtimes/kubernetes/manifests/network.js";
import { readJsonLines } from "../support/json-lines.js";
import { ADDRESSES, labFile } from "../support/lab.js";
import { run } from "../support/process.js";
import { newMarker, originsReceived } from "../support/received.js";
import { ClusterUser } from "./cluster.js";

it("stops without the runtime class, and runs the whole pod under it once it exists", async () => {
  await using user = await ClusterUser.with({});
  const [name, marker] = [user.namespace, newMarker()];
  const command = `curl -s https://allowed.test; curl -s --noproxy '*' -m 5 http://${ADDRESSES.other}/${marker}; true`;
  user.describe({ sandbox: { isolation: name }, egress: { allow: ["allowed.test"] }, command });
  expect(await user.apply()).toMatchObject({ code: 125, stderr: expect.stringContaining("has no runtime class") });
  expect(await user.objects()).toEqual([]);

  await user.create({ apiVersion: "node.k8s.io/v1", kind: "RuntimeClass", metadata: { name }, handler: "logged" });
  expect(await user.apply()).toMatchObject({ code: 0, stdout: "hello from allowed.test\n" });
  expect(originsReceived(marker)).toEqual([]);
  const underClass = readJsonLines(labFile("cluster/logged-runc.jsonl"))
    .filter(({ annotations }) => annotations["io.kubernetes.cri.sandbox-namespace"] === name)
    .flatMap(({ annotations }) => annotations["io.kubernetes.cri.container-name"] ?? []);
  expect(underClass).toEqual(["rules", "seal-check", "files", "gateway", "sandbox", "keeper"]);
});

it("gives the sandbox room in /dev/shm, and a name that leads to its own server", async () => {
  const command = `head -c 134217728 /dev/zero > /dev/shm/large && echo fits
    node -e 'http.createServer((_, answer) => answer.end("own", () => process.exit())).listen(8080, () => console.log())' |
      { read up; curl -s $(hostname):8080; }`;
  await using user = await ClusterUser.with({ command });
  expect(await user.apply()).toMatchObject({ code: 0, stdout: "fits\nown" });
});

it("fails the check of the seal where no rules hold", async () => {
  const result = await run([process.execPath, "-e", SEAL_CHECK], { env: { NODE_ADDRESS: "127.0.0.1" } });
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("does not enforce") });
});
