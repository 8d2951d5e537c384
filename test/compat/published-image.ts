import { readFileSync } from "node:fs";
import { join } from "node:path";
import { startRegistry } from "../lab/registry.js";
import { docker } from "../support/engine.js";
import { outputOf } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";
import { PACKAGE } from "./release.js";
import { REPOSITORY } from "./samples.js";

/** Publishes a tiny image with no programs as the shell agent's, so a run that gets to start it exits with 127. */
export async function publishImage() {
  const { version } = JSON.parse(readFileSync(join(PACKAGE, "package.json"), "utf8"));
  const tag = `${REPOSITORY}:shell-${version}`;
  const folder = scratchFolder({ empty: "" });
  await outputOf(["tar", "-cf", "image.tar", "empty"], { cwd: folder });
  await docker("import", join(folder, "image.tar"), tag);
  const registry = await startRegistry(5447, scratchFolder());
  await docker("push", tag);
  const digest = await docker("inspect", "--format", "{{index .RepoDigests 0}}", tag);
  return { digest, [Symbol.asyncDispose]: async () => void (await Promise.all([docker("rmi", tag), registry.stop()])) };
}
