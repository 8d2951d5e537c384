import { existsSync } from "node:fs";
import { expect, it } from "vitest";
import { foldersOf } from "../../../src/host/environment.js";
import { Checkout } from "../../../src/workspace/clone/checkouts.js";
import { Machine } from "../../support/machine.js";
import { writeFiles } from "../../support/scratch.js";
import { fakeKubectl } from "./fake-kubectl.js";

const DEPLOYMENT = {
  metadata: { labels: { "harness/name": "demo" }, creationTimestamp: "2020-01-01T00:00:00Z" },
  spec: { template: { spec: { containers: [{ image: "box" }] } } },
};

/** A kept Docker sandbox's clone, and a Deployment of its name that the cluster lists so many times. */
function namesakes(listings: number) {
  const { env } = fakeKubectl(`case "$*" in
    config*) echo {};;
    get*) test $(grep -c ^get calls) -le ${listings} && item='${JSON.stringify(DEPLOYMENT)}'; echo "{\\"items\\":[$item]}";;
  esac`);
  const machine = new Machine({ env });
  const clone = new Checkout(foldersOf(machine.env), "demo");
  writeFiles(clone.files, { "workspace/app/work": "uncommitted" });
  clone.write({ name: "demo", repo: "https://example.com/app", path: "/workspace/app", commit: "0" });
  return { clone, remove: () => machine.harness(["delete", "--runtime", "kubernetes", "--force", "demo"]) };
}

it.for([
  [2, 0, "Removed the sandbox demo.\n"],
  [1, 125, "was not removed"],
  [0, 125, "No live run, kept sandbox or clone"],
] as const)("leaves a Docker sandbox's clone when a Deployment is listed %i times", async ([listings, code, words]) => {
  const { clone, remove } = namesakes(listings);
  expect(await remove()).toMatchObject({ code, stderr: expect.stringContaining(words) });
  expect(existsSync(clone.files)).toBe(true);
});
