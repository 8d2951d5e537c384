// What the release stored for one user. make-samples.ts made it under SAMPLE_ROOT.
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { CHECKOUT, LAB_IMAGE } from "../support/lab.js";
import type { Machine } from "../support/machine.js";
import { type Files, scratchFolder, writeFiles } from "../support/scratch.js";

export const SAMPLES = join(import.meta.dirname, "samples");
export const SAMPLE_ROOT = "/tmp/sample";
/** Under the home folder. Agents' state is named after this path. */
export const PROJECT = "code/app";
export const REPOSITORY = "spare.test:5447/sample";
export const SIGNER = { HARNESS_REGISTRY: REPOSITORY, HARNESS_COSIGN_IDENTITY: "https://example.com/release" };

export function filesIn(folder: string): Files {
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = entries.map((entry) => join(entry.parentPath, entry.name));
  return Object.fromEntries(paths.map((path) => [relative(folder, path), readFileSync(path)]));
}

/** Gives the machine's user the samples, and returns the project's folder. A log is sealed, so its paths stay. */
export function installSamples(machine: Machine): string {
  const moved = Object.entries(filesIn(join(SAMPLES, "home"))).map(([name, content]) => [
    name,
    name.endsWith("audit.jsonl") ? content : String(content).replaceAll(SAMPLE_ROOT, dirname(machine.home)),
  ]);
  writeFiles(machine.home, Object.fromEntries(moved));
  writeFiles(join(machine.home, PROJECT), filesIn(join(SAMPLES, "written")));
  return join(machine.home, PROJECT);
}

/** Flags for a stand-in for pi on Docker. It adds its prompt to its conversation, prints that, and replays a real run. */
export function fakePi(): string[] {
  const folder = scratchFolder({
    pi: `#!/bin/sh
      echo "$(cat)" >>~/.pi/agent/sessions/prompts; cat ~/.pi/agent/sessions/prompts >&2
      cat /events.jsonl`,
    env: "OPENAI_API_KEY=key\n",
  });
  chmodSync(join(folder, "pi"), 0o755);
  const events = join(CHECKOUT, "test/agents/captured/pi-task.jsonl");
  const mounts = ["-v", `${folder}/pi:/usr/local/bin/pi:ro`, "-v", `${events}:/events.jsonl:ro`];
  return ["--runtime", "docker", "--image", LAB_IMAGE, "-e", `${folder}/env`, "-m", "model", ...mounts];
}
