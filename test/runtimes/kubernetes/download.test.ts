import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { PodLink } from "../../../src/runtimes/kubernetes/kubectl.js";
import { download } from "../../../src/runtimes/kubernetes/workspace/download.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";
import { fakeKubectl } from "./fake-kubectl.js";

const WORK = "work".repeat(50_000);

/** `fault` runs first, and may use `send CODE`. */
function pod(fault: string, isHeld = true) {
  const { kubectl, folder, calls } = fakeKubectl(`read -r mark
    send() { tar -c workspace; printf %s%03d "$mark" $1; }
    ${fault}
    send 0; read -r _`);
  writeFiles(folder, { "workspace/file": WORK });
  const root = scratchFolder();
  const request = { link: new PodLink(kubectl, "pod"), tops: ["workspace"], root, isHeld: () => isHeld };
  // Only a pod that falls silent on purpose is to meet the limit.
  const done = download(request, { silenceMs: fault.includes("sleep") ? 1500 : 60_000, pausesMs: [0, 0] });
  return { done, calls, read: () => readFileSync(join(root, "workspace/file"), "utf8") };
}

it.for([
  ["is refused", "exit 1"],
  ["drops within a header", "send 0 | head -c 700; exit 1"],
  ["drops within a file", "send 0 | head -c 100000; exit 1"],
  ["drops before the mark", "tar -c workspace; exit 1"],
  ["stalls", "send 0 | head -c 100000; sleep 60"],
])("fetches the workspace again when the connection %s", async ([, fault]) => {
  const { done, read } = pod(`if test $call = 1; then ${fault}; fi`);
  expect([await done, read() === WORK]).toEqual([[], true]);
});

it.for([
  ["echo no route >&2; exit 1", true, "no route", 3],
  ["sleep 60", false, "nothing arrived for 1.5 s", 1],
  ["echo cannot read >&2; send 2; exit", true, "cannot read", 1],
] as const)("gives up with the cause: %s", async ([fault, isHeld, cause, tries]) => {
  const { done, calls } = pod(fault, isHeld);
  await expect(done).rejects.toThrow(cause);
  expect(calls()).toHaveLength(tries);
});

it("takes files that changed while they were read, and says so", async () => {
  const { done, read } = pod("send 1; exit");
  expect([await done, read() === WORK]).toEqual([["Files changed while they were copied."], true]);
});
