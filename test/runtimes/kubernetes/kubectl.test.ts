import { expect, it } from "vitest";
import { kubectlFailure } from "../../../src/runtimes/kubernetes/kubectl.js";
import { fakeKubectl } from "./fake-kubectl.js";

it("says that a silent kubectl timed out", async () => {
  const result = await fakeKubectl("sleep 5; exit 1").kubectl.attempt(["get"], "", 100);
  expect(kubectlFailure("look", result).message).toBe("Cannot look: kubectl timed out after 0.1 s.");
});
