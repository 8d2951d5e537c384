// Has the release make samples/home and samples/kept-sandbox.json. README.md says how to run it.
import { chmodSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { docker } from "../support/engine.js";
import { outputOf } from "../support/process.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";
import { publishImage } from "./published-image.js";
import { library, newMachine } from "./release.js";
import { fakePi, filesIn, PROJECT, SAMPLE_ROOT, SAMPLES, SIGNER } from "./samples.js";

if (!process.env.COMPAT_RELEASE) throw new Error("Only the release makes samples: set COMPAT_RELEASE.");
mkdirSync(SAMPLE_ROOT);
const [home, machine] = [join(SAMPLE_ROOT, "home"), newMachine({ hostName: "sample" })];
const cwd = join(home, PROJECT);
const env = Object.fromEntries(Object.entries(machine.env).map(([k, v]) => [k, v?.replace(machine.home, home)]));
/** For runs whose logs are no part of the samples. */
const unlogged = { ...env, XDG_STATE_HOME: scratchFolder() };
const harness = (args: string[], env: object) => outputOf([...machine.cli, ...args], { cwd, env: { ...env } });
const written = filesIn(join(SAMPLES, "written"));
writeFiles(cwd, written);

const script = "curl -s https://allowed.test https://denied.test https://other.test/a https://a.allowed.test:81; true";
const policy = ["--egress", "@allowlist.txt", "--allow-request", "GET other.test/a", "--max-upload", "1MB"];
await harness(["run", "--name", "sample", ...policy, "--result-file", "result.json", "--", "sh", "-c", script], env);
await harness(["init", "--non-interactive", "--name", "first", "-a", "claude", "-p", "Review this"], env);

await library.run({ agent: { name: "shell", args: ["-c", "echo kept >~/.config/note"] } }, { cwd, env: unlogged });
await harness([...fakePi(), "--json", "-p", "first prompt"], unlogged);

const repository = join(SAMPLE_ROOT, "project");
writeFiles(repository, { README: "cloned\n" });
const commit = "git init -qb main && git add . && git -c user.name=a -c user.email=a@example.com commit -qm first";
await outputOf(["sh", "-c", commit], { cwd: repository });
const apply = ["apply", "-f", "kept.yaml", "--runtime", "docker", "--", "sh", "-c", "echo edited >>README"];
// The second run replaces the container with one made from a snapshot.
for (const _ of [1, 2]) await harness(apply, { ...unlogged, REPOSITORY: repository });
const [container] = JSON.parse(await docker("inspect", "compat-kept"));
const [snapshot] = JSON.parse(await docker("inspect", container.Image));
const kept = {
  container: { name: container.Name.slice(1), labels: container.Config.Labels },
  snapshot: { name: snapshot.RepoTags[0], labels: snapshot.Config.Labels },
};
writeFiles(SAMPLES, { "kept-sandbox.json": `${JSON.stringify(kept, null, 2)}\n` });
await docker("rm", "compat-kept").then(() => docker("rmi", snapshot.Id));

// The cache's format does not depend on how cosign came to its verdict.
const bin = scratchFolder({ cosign: "#!/bin/sh\n" });
chmodSync(join(bin, "cosign"), 0o755);
const image = await publishImage();
await machine.harness(["run", "--runtime", "docker", "--", "true"], {
  env: { ...unlogged, ...SIGNER, PATH: `${bin}:${env.PATH}` },
});
await image[Symbol.asyncDispose]();

// Git cannot hold a .git folder, and image-accounts is a cache that describes the lab.
const isSample = (name: string) =>
  !/\/(\.git|image-accounts)\//.test(name) && !(name.replace(`${PROJECT}/`, "") in written);
rmSync(join(SAMPLES, "home"), { recursive: true, force: true });
writeFiles(join(SAMPLES, "home"), Object.fromEntries(Object.entries(filesIn(home)).filter(([name]) => isSample(name))));
rmSync(SAMPLE_ROOT, { recursive: true });
