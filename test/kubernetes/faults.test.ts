import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { labFile } from "../support/lab.js";
import { newMarker, originsReceived } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";
import { APPLY } from "../workflow/files.js";
import { ClusterUser } from "./cluster.js";

async function expectRefusal(user: ClusterUser, explanation: RegExp) {
  expect(await user.apply()).toMatchObject({ code: 125, stdout: "", stderr: expect.stringMatching(explanation) });
  expect(await user.objects()).toEqual([]);
}

/** Applies with a kubectl that has one more `case` for its arguments. */
function applyThrough(user: ClusterUser, fault: string) {
  const real = labFile("cluster/bin/kubectl");
  const bin = scratchFolder({ kubectl: `#!/bin/sh\nreal=${real}\ncase "$*" in ${fault};; *) exec $real "$@";; esac` });
  chmodSync(join(bin, "kubectl"), 0o755);
  return user.harness(APPLY, { env: { PATH: `${bin}:${user.env.PATH}` } });
}

it.for(["baseline", "restricted"])("explains Pod Security's %s level", async (level) => {
  await using user = await ClusterUser.with({ command: "true" });
  await user.kubectl(["label", "namespace", user.namespace, `pod-security.kubernetes.io/enforce=${level}`]);
  await expectRefusal(user, new RegExp(`"${level}".*NET_ADMIN.*enforce=privileged`, "s"));
});

it("explains an image that cannot be pulled", async () => {
  await using user = await ClusterUser.with({ sandbox: { image: "absent.test/image:1" }, command: "true" });
  await expectRefusal(user, /cannot pull absent\.test\/image:1/);
});

it("explains a pod that no node can take", async () => {
  await using user = await ClusterUser.with({ command: "true" });
  const limits = [{ type: "Container", defaultRequest: { cpu: "500" } }];
  await user.create({ apiVersion: "v1", kind: "LimitRange", metadata: { name: "large" }, spec: { limits } });
  await expectRefusal(user, /No node can take the pod.*Insufficient cpu/);
});

it("explains a namespace that is not there", async () => {
  await using user = await ClusterUser.with({ command: "true" });
  user.write({ "harness.yaml": user.read("harness.yaml").replace(user.namespace, "absent") });
  await expectRefusal(user, /namespaces "absent" not found/);
});

it("says that a program is not there", async () => {
  await using user = await ClusterUser.with({ command: ["absent"] });
  expect(await user.apply()).toMatchObject({ code: 127, stderr: expect.stringContaining("absent") });
});

it("loses and repeats no record when the read of the gateway's log is cut", async () => {
  await using user = await ClusterUser.with({
    egress: { allow: [] },
    command: "for n in $(seq 30); do curl -s https://$n.denied.test; sleep 0.2; done",
  });
  await applyThrough(user, '*--follow*) $real "$@" | head -c 1000');
  expect(user.decisions().map(({ host }) => host)).toEqual(
    Array.from({ length: 30 }, (_, at) => `${at + 1}.denied.test`),
  );
});

it("fails, keeps the work and removes the Job when its time limit cannot stop the program", async () => {
  await using user = await ClusterUser.with({ timeout: "3s", command: "echo work >work; sleep 60" });
  const { code, stderr } = await applyThrough(
    user,
    '"--context"*" exec "*--container=sandbox*) echo no way in >&2; exit 1',
  );
  expect([code, stderr]).toEqual([
    125,
    expect.stringMatching(/workspace is kept.*Cannot stop the program.*no way in/s),
  ]);
  expect(await user.objects()).toEqual([]);
});

it("runs nothing in a workspace whose upload was cut between two files", async () => {
  await using user = await ClusterUser.with({ command: "echo ran" });
  const oneEntry = '*" attach "*--container=files*) head -c 512 | $real "$@"; cat >/dev/null';
  const refusal = { code: 125, stdout: "", stderr: expect.stringContaining("only a part of the workspace") };
  expect(await applyThrough(user, oneEntry)).toMatchObject(refusal);
  expect(await user.objects()).toEqual([]);
});

it("keeps the work when the first copy of it is cut", async () => {
  await using user = await ClusterUser.with({ command: "head -c 500000 /dev/zero >work" });
  const cut =
    '*" send "*) mkdir "$0.cut" 2>/dev/null || exec $real "$@"; $real "$@" | { head -c 99999; kill -KILL 0; }';
  expect(await applyThrough(user, cut)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("workspace is kept"),
  });
});

it("fails when its pod is deleted", async () => {
  await using user = await ClusterUser.with({ command: "echo ready; sleep 500" });
  await using running = user.start(APPLY);
  await running.waitFor("ready");
  await user.kubectl(["delete", "pods", "--all", "--wait=false"]);
  expect(await running.done).toMatchObject({ code: 125, stderr: expect.stringContaining("it was deleted") });
  expect(await user.objects()).toEqual([]);
});

it("fails closed when its gateway ends, and keeps the records and the work", async () => {
  const marker = newMarker();
  await using user = await ClusterUser.with({
    egress: { allow: ["allowed.test"] },
    command: `echo work >work; curl -s https://allowed.test; while curl -s https://allowed.test; do sleep 0.2; done
      for n in $(seq 100); do curl -s https://allowed.test/${marker}; sleep 0.3; done`,
  });
  await using running = user.start(APPLY);
  await running.waitFor("hello from");
  await user
    .kubectl(["exec", `job/harness-${user.lastRunId()}`, "--container=gateway", "--", "sh", "-c", "kill 1"])
    .catch(() => {});
  const { code, stderr } = await running.done;
  expect([code, stderr]).toEqual([125, expect.stringMatching(/workspace is kept.*The gateway has ended/s)]);
  expect(user.decisions()).toContainEqual(expect.objectContaining({ host: "allowed.test", decision: "allow" }));
  expect(originsReceived(marker)).toEqual([]);
});
