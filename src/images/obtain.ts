import type { Software } from "../runtimes/plan.js";
import type { SoftwareContext } from "./context.js";
import { localImage } from "./local-image.js";
import { publishedName } from "./published-name.js";
import { recipesFor } from "./recipes.js";
import type { ImageStore } from "./store.js";
import { verifiedImage } from "./verified-image.js";

/** Makes sure that `store` holds the image for `software`, and resolves to the reference to start from. */
export async function obtainImage(software: Software, store: ImageStore, context: SoftwareContext): Promise<string> {
  if (software.kind === "image") return pullIfAbsent(software.image, store, context);

  const registry = context.env.HARNESS_REGISTRY?.trim();
  const version = context.env.HARNESS_IMAGE_TAG?.trim() || undefined;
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
export function imageNameOf(software: Software, env: SoftwareContext["env"]): string {
  if (software.kind === "image") return software.image;
  const registry = env.HARNESS_REGISTRY?.trim();
  if (registry) {
    const { repository, tag } = publishedName(software.agent, registry, env.HARNESS_IMAGE_TAG?.trim() || undefined);
    return `${repository}:${tag}`;
  }
  const [shell, own] = recipesFor(software.agent, env);
  return (own ?? shell).tag;
}

/** For an image from a registry: HARNESS_IMAGE_TAG turns verification off on every runtime, and never in silence. */
export function imageNotices(software: Software, env: SoftwareContext["env"]): string[] {
  if (software.kind !== "agent" || !env.HARNESS_IMAGE_TAG?.trim()) return [];
  return [`HARNESS_IMAGE_TAG is set, so ${imageNameOf(software, env)} is not verified.`];
}

async function pullIfAbsent(image: string, store: ImageStore, context: SoftwareContext): Promise<string> {
  if (!(await store.inspect(image))) {
    context.notify(`Pulling ${image}.`);
    await store.pull(image);
  }
  return image;
}
