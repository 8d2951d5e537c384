// The product's own images, for a lab whose engine can reach no package registry.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PINNED_BASE, pinOf } from "../../src/images/pins.js";
import { lastTag, recipesFor, withExtraCa } from "../../src/images/recipes.js";
import { docker, hasImage } from "../support/engine.js";
import { CHECKOUT, LAB_IMAGE, labFile, outsideLab } from "../support/lab.js";
import { outputOf } from "../support/process.js";
import { type Files, scratchFolder } from "../support/scratch.js";

/** For the hook or test that calls `loadStockImage`: a new machine has all to download. */
export const STOCK_IMAGE_TIMEOUT = 900_000;

const [, NODE = "", SUITE = ""] = PINNED_BASE.match(/^node:([\d.]+)-(\w+)-slim@/) ?? [];
const STAND_IN = `harness-stand-in:${NODE}-${SUITE}`;
const SYSTEM_CAS = "/etc/ssl/certs/ca-certificates.crt";

/** What the lab installs. Unless LAB_REACHES_GITHUB is set, a wheel stands in for a commit that is pinned there. */
export const labPinOf = (agent: string) => (!process.env.LAB_REACHES_GITHUB && pinOf(agent).fromPypi) || pinOf(agent);

function labRecipes(agent: string) {
  const { PYTHON_PACKAGE: name, VERSION: version, PROGRAM: program } = labPinOf(agent).args;
  const wheel = labPinOf(agent) === pinOf(agent) ? undefined : { registry: "pypi", name, version, program };
  return recipesFor(agent, { HARNESS_BASE_IMAGE: STAND_IN }, wheel);
}

const BUILDER = join(CHECKOUT, "test/lab/image-builder");
const builder = (...args: string[]) => outputOf(outsideLab([BUILDER, ...args]));

/**
 * Gives the lab's engine an agent's image, under the tag that the CLI looks for there, and resolves to that tag.
 * The real Dockerfiles build it, on a stand-in for the pinned base. One more layer makes it trust the lab's authority.
 */
export async function loadStockImage(agent: string) {
  const wanted = lastTag(recipesFor(agent, { HARNESS_BASE_IMAGE: LAB_IMAGE }));
  if (await hasImage(wanted)) return wanted;
  await buildOutside(agent);
  let parent: string[] = [];
  for (const { tag } of labRecipes(agent)) {
    await outputOf([BUILDER, "load", tag, ...parent]);
    parent = [tag];
  }
  return withLabTrust(lastTag(labRecipes(agent)), wanted);
}

/** The image of Dockerfile.pod. The bundle changes often, so it is laid over a build that is kept. */
export async function loadPodImage(wanted: string) {
  const Dockerfile = readFileSync(join(CHECKOUT, "Dockerfile.pod"));
  const built = `harness-pod:${createHash("sha256").update(STAND_IN).update(Dockerfile).digest("hex").slice(0, 16)}`;
  await builder("base", STAND_IN, SUITE, NODE);
  await builder(
    "build",
    built,
    `--build-arg=BASE_IMAGE=${STAND_IN}`,
    scratchFolder({ Dockerfile, "dist/gateway.cjs": "" }),
  );
  await outputOf([BUILDER, "load", built]);
  return withLabTrust(built, wanted, { "gateway.cjs": readFileSync(join(CHECKOUT, "dist/gateway.cjs")) });
}

/** `files` go into the image's top folder. */
async function withLabTrust(built: string, wanted: string, files: Files = {}) {
  const copies = Object.keys(files)
    .map((name) => `COPY ${name} /\n`)
    .join("");
  const context = scratchFolder({
    ...files,
    "ca.pem": readFileSync(labFile("ca.pem")),
    Dockerfile: `FROM ${built}\nCOPY ca.pem ${SYSTEM_CAS}\nENV NODE_EXTRA_CA_CERTS=${SYSTEM_CAS}\n${copies}`,
  });
  await docker("build", "--quiet", "--tag", wanted, context);
  return wanted;
}

async function buildOutside(agent: string) {
  await builder("base", STAND_IN, SUITE, NODE);
  const machineCas = scratchFolder({ "ca.pem": await outputOf(outsideLab(["cat", SYSTEM_CAS])) });
  for (const recipe of labRecipes(agent)) {
    const { tag, dockerfile, context, args } = withExtraCa(recipe, { NODE_EXTRA_CA_CERTS: join(machineCas, "ca.pem") });
    const folder = scratchFolder(context);
    const buildArgs = Object.entries(args).map(([name, value]) => `--build-arg=${name}=${value}`);
    await builder("build", tag, ...buildArgs, "--file", join(folder, dockerfile), folder);
  }
}
