import { rmSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { expect, it, onTestFinished } from "vitest";
import { Kubectl, kubectlFailure } from "../../../src/runtimes/kubernetes/kubectl.js";
import { fakeKubectl } from "./fake-kubectl.js";

it("says that a silent kubectl timed out", async () => {
  const result = await fakeKubectl("sleep 5; exit 1").kubectl.attempt(["get"], "", 100);
  expect(kubectlFailure("look", result).message).toBe("Cannot look: kubectl timed out after 0.1 s.");
});

it("gives up on an upload that kubectl does not take, though a daemon of kubectl's holds its stderr", async () => {
  const daemon = "setsid sh -c 'while test -e calls; do sleep 0.2; done' >/dev/null </dev/null &";
  const { kubectl, folder } = fakeKubectl(`${daemon} sleep 600`);
  onTestFinished(() => rmSync(join(folder, "calls")));
  const input = new PassThrough().end(Buffer.alloc(5_000_000));
  const result = await kubectl.feed(["attach"], input, new AbortController().signal, 100);
  expect(kubectlFailure("send", result).message).toBe("Cannot send: kubectl timed out after 0.1 s.");
});

it("quotes the line that it gives the user", () => {
  const kubectl = new Kubectl(fakeKubectl("").env, { context: "it's $(mine)", namespace: "agents" });
  expect(kubectl.shellCommand("pod")).toBe(
    `kubectl --context 'it'\\''s $(mine)' --namespace agents exec -it pod -c sandbox -- sh`,
  );
});
