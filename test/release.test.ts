import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import versions from "../images/versions.json" with { type: "json" };
import { VERSION } from "../src/host/package.js";
import { publishedName } from "../src/images/obtain.js";
import { pinOf } from "../src/images/pins.js";
import { recipesFor } from "../src/images/recipes.js";
import type { ImageRecipe } from "../src/images/store.js";
import { imagesFor } from "../src/runtimes/kubernetes/supported.js";
import { condaProgram, lacksCondaProgram } from "./lab/conda.js";
import { CHECKOUT } from "./support/lab.js";
import { describeUnless, lacksProgram } from "./support/needs.js";
import { run } from "./support/process.js";
import { scratchFolder } from "./support/scratch.js";

const REPOSITORY = "r.test/harness";

/** Stands in for both docker and cosign. A build's digest is its line in the log. */
const RECORDER = `#!/bin/bash
echo "\${0##*/} $*" >>"$LOG"
[[ $* == $FAILING ]] && exit 1
for arg; do
  [[ $arg != --metadata-file=* ]] || echo "{\\"containerimage.digest\\": \\"sha256:$(wc -l <"$LOG")\\"}" >"\${arg#*=}"
done`;

async function publish(env = {}) {
  const bin = scratchFolder({ docker: RECORDER, cosign: RECORDER, log: "" });
  for (const name of ["docker", "cosign"]) chmodSync(join(bin, name), 0o755);
  const { code } = await run([join(CHECKOUT, ".github/publish-images"), REPOSITORY], {
    env: { PATH: `${bin}:/usr/bin:/bin`, LOG: join(bin, "log"), GITHUB_REF_NAME: `v${VERSION}`, ...env },
  });
  return { code, calls: readFileSync(join(bin, "log"), "utf8").split("\n").filter(Boolean) };
}

describeUnless(lacksCondaProgram("actionlint"), "the workflows", () => {
  it("pass actionlint", async () => {
    const files = ["ci", "release"].map((name) => `.github/workflows/${name}.yml`);
    const result = await run([await condaProgram("actionlint", "1"), ...files], { cwd: CHECKOUT });
    expect(result).toEqual({ code: 0, stdout: "", stderr: "" });
  });
});

describeUnless(lacksProgram("jq"), "a release", () => {
  it("builds what the CLI would build, and signs and attests it under the tag that the CLI pulls", async () => {
    const { code, calls } = await publish();
    expect(code).toBe(0);
    const buildLineOf = (agent: string) => {
      const tag = `--tag=${REPOSITORY}:${publishedName(agent, REPOSITORY).tag} `;
      return Number(calls.find((call) => call.includes(tag))?.split("@sha256:")[1]);
    };
    for (const agent of Object.keys(versions.images)) {
      const line = buildLineOf(agent);
      const [build, sign, attest] = calls.slice(line - 1);
      const own = recipesFor(agent, {}).at(-1) as ImageRecipe;
      const base = `${REPOSITORY}@sha256:${buildLineOf(pinOf(agent).from ?? "shell")}`;
      const args = agent === "shell" ? own.args : { ...own.args, BASE_IMAGE: base };
      expect(build?.match(/(?<=--build-arg=)\S+/g)).toEqual(Object.entries(args).map((pair) => pair.join("=")));
      expect(build).toContain(`--file=images/${own.dockerfile}`);
      expect(sign).toBe(`cosign sign --yes ${REPOSITORY}@sha256:${line}`);
      expect(attest).toMatch(new RegExp(`^cosign attest .*--type=slsaprovenance .*@sha256:${line}$`));
    }
  });

  it("publishes the pod image under the tag that manifests name", async () => {
    const { calls } = await publish();
    const { pod } = imagesFor({ software: { kind: "image", image: "any" } }, { HARNESS_REGISTRY: REPOSITORY });
    const line = Number(calls.find((call) => call.includes(`--tag=${pod} `))?.split("@sha256:")[1]);
    expect(calls[line - 1]).toMatch(/--file=Dockerfile\.pod .* \.$/);
    expect(calls[line]).toBe(`cosign sign --yes ${REPOSITORY}@sha256:${line}`);
  });

  it.for(["*opencode-ai*", "attest*"])("tags nothing when %s fails", async (FAILING) => {
    const { code, calls } = await publish({ FAILING });
    expect(code).toBe(1);
    expect(calls.join("\n")).not.toContain("--tag");
  });

  it("refuses a tag that is not the package's version", async () => {
    expect(await publish({ GITHUB_REF_NAME: "v0.0.0" })).toEqual({ code: 1, calls: [] });
  });
});
