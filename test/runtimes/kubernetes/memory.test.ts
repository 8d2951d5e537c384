// On cgroup v2 the kernel kills the whole container. The lab's cluster shows that only on a machine that has v2.
import { expect, it } from "vitest";
import { printPod, runInCluster } from "./fake-cluster.js";

const sandbox = { memory: "64m" };
const KILLED = printPod({ terminated: { exitCode: 137, reason: "OOMKilled" } });

it("takes the exit code and the reason from the status of a container that was killed for memory", async () => {
  const said: string[] = [];
  const watch = `${printPod()}; until test -e killed; do sleep 0.05; done; ${KILLED}`;
  const result = await runInCluster(
    "touch killed; kill $$",
    { onNotice: (line) => said.push(line) },
    { watch, sandbox },
  );
  expect(result).toMatchObject({ exitCode: 137 });
  expect(said).toContainEqual(expect.stringContaining("killed at the memory limit of 64 MiB"));
});

it("fails, rather than waits, when the container is killed before its program starts", async () => {
  await expect(runInCluster("true", {}, { watch: KILLED, sandbox })).rejects.toMatchObject({
    message: "The sandbox ended before its program started: OOMKilled, exit code 137",
    fix: "Raise its memory limit.",
  });
});
