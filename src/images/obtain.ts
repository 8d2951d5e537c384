import { invalidInput, messageOf } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { VERSION } from "../host/package.js";
import type { Plan, Software } from "../runtimes/plan.js";
import { withAgent } from "./layer.js";
import { projectImage } from "./project/build.js";
import { lastTag, localImage, recipesFor } from "./recipes.js";
import type { ImageStore, PublishedName, SoftwareContext } from "./store.js";
import { verifiedImage } from "./verify.js";

/** Makes sure that `store` holds the plan's image, with its agent, and resolves to the reference to start from. */
export async function sandboxImage(plan: Plan, store: ImageStore, context: SoftwareContext): Promise<string> {
  const image = await obtainImage(plan.software, store, context);
  const layer = plan.software.kind === "image" ? plan.software.layer : undefined;
  if (!layer) return image;
  const own: Software = { kind: "agent", agent: layer.agent, verify: layer.verify, package: layer.package };
  const source = { name: imageNameOf(own, context.env), obtain: () => obtainImage(own, store, context) };
  return withAgent({ ...plan, image, layer, source }, store, context).catch((error) => {
    if (!plan.setup || context.signal.aborted) throw error;
    context.notify(`${layer.program} could not be added, so the set-up command must install it. ${messageOf(error)}`);
    return image;
  });
}

export async function obtainImage(software: Software, store: ImageStore, context: SoftwareContext): Promise<string> {
  if (software.kind === "image") {
    const { image, build } = software;
    return build ? projectImage(image, build, store, context) : pullIfAbsent(image, store, context);
  }

  const { registry, version } = registrySettings(context.env);
  if (software.package) return localImage(software.agent, store, context, software.package);
  if (!registry) {
    if (version) context.notify("HARNESS_IMAGE_TAG has no effect without HARNESS_REGISTRY.");
    return localImage(software.agent, store, context);
  }

  const name = publishedName(software.agent, registry, version);
  const image = `${name.repository}:${name.tag}`;
  for (const notice of imageNotices(software, context.env)) context.notify(notice);
  return software.verify && !version ? verifiedImage(name, store, context) : pullIfAbsent(image, store, context);
}

/** The name under which `obtainImage` leaves the image. */
export function imageNameOf(software: Software, env: Environment): string {
  if (software.kind === "image") return software.image;
  const { registry, version } = registrySettings(env);
  if (registry && !software.package) {
    const { repository, tag } = publishedName(software.agent, registry, version);
    return `${repository}:${tag}`;
  }
  return lastTag(recipesFor(software.agent, env, software.package));
}

/** HARNESS_IMAGE_TAG turns verification off, so every runtime that pulls the image says so. */
export function imageNotices(software: Software, env: Environment): string[] {
  if (software.kind !== "agent" || software.package || !registrySettings(env).version) return [];
  return [`HARNESS_IMAGE_TAG is set, so ${imageNameOf(software, env)} is not verified.`];
}

function registrySettings(env: Environment): { registry?: string; version?: string } {
  return { registry: env.HARNESS_REGISTRY?.trim(), version: env.HARNESS_IMAGE_TAG?.trim() || undefined };
}

async function pullIfAbsent(image: string, store: ImageStore, context: SoftwareContext): Promise<string> {
  if (!(await store.inspect(image))) {
    context.notify(`Pulling ${image}.`);
    await store.pull(image);
  }
  return image;
}

const REPOSITORY = /^([a-z0-9][a-z0-9.-]*(:\d+)?\/)?[a-z0-9][a-z0-9._-]*(\/[a-z0-9][a-z0-9._-]*)*$/;
const TAG = /^\w[\w.-]{0,127}$/;

/** Where an agent's image is published, given the values of HARNESS_REGISTRY and HARNESS_IMAGE_TAG. */
export function publishedName(agent: string, registry: string, version: string = VERSION): PublishedName {
  const repository = registry.toLowerCase().replace(/\/$/, "");
  if (!REPOSITORY.test(repository)) {
    throw invalidInput(
      "HARNESS_REGISTRY is not the name of a repository.",
      "Write it like ghcr.io/example/harness, with no scheme, login, tag or digest.",
    );
  }
  if (!TAG.test(version)) {
    throw invalidInput(
      "HARNESS_IMAGE_TAG is not a valid tag.",
      "Use up to 128 letters, digits, dots, dashes and underscores, as in 1.2.0.",
    );
  }
  return { repository, tag: agent === "pi" ? version : `${agent}-${version}` };
}
