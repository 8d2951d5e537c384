/** Adds an agent to an image that lacks it. Files are only copied: nothing of the image runs, and nothing is downloaded. */
import { existsSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { HarnessError, messageOf } from "../errors.js";
import { packagePath } from "../host/package.js";
import { entryAt, isWithin } from "../host/paths.js";
import type { AgentLayer, Plan } from "../runtimes/plan.js";
import { cachedFolder, cachePath } from "./agent-cache.js";
import { tagFor } from "./recipes.js";
import type { ImageRecipe, ImageStore, SoftwareContext } from "./store.js";

/** Where images/portable-agent.mjs puts the agent's programs. */
export const LAYER_BIN = "/opt/harness/bin";

const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/** What every agent takes for granted, and a minimal image may lack. */
const BASICS = ["/bin/sh", "/usr/bin/env", "/tmp"];

export interface Layering extends Pick<Plan, "mounts" | "files" | "main"> {
  image: string;
  layer: AgentLayer;
  /** The agent's own image, which the agent is copied from: its name, and the way to get it. */
  source: { name: string; obtain(): Promise<string> };
}

/** Resolves to the image itself if the sandbox will find the agent anyway, and otherwise to one with the layer. */
export async function withAgent(request: Layering, store: ImageStore, context: SoftwareContext): Promise<string> {
  const { image, layer, source } = request;
  const stored = await store.inspect(image);
  if (!stored) return image;
  const path = request.main?.env.PATH ?? stored.path ?? DEFAULT_PATH;
  const places = path.split(":").map((folder) => posix.resolve(request.main?.cwd ?? "/", folder, layer.program));
  if (places.some((place) => isSupplied(place, request))) return image;

  const recipe = portableRecipe(layer.agent, source.name);
  const tag = tagFor(`${layer.agent}-layered`, [stored.id, recipe.tag]);
  // Looking into an image takes a container, so the answer is kept: as this folder, or as the layered image.
  const hasAgent = { name: `${layer.agent}-in-image`, inputs: [stored.id, ...places], env: context.env };
  if (existsSync(cachePath(hasAgent))) return image;
  if (await store.inspect(tag)) return tag;
  const found = await store.findFiles(image, [...places, ...BASICS]);
  if (places.some((place) => found.includes(place))) {
    // A cache that cannot be written only costs the next run another look.
    await cachedFolder(hasAgent, async () => {}).catch(() => {});
    return image;
  }

  if (stored.hasOnBuild) {
    const cause = `${image} has no ${layer.program}, and adding it would run the image's ONBUILD steps outside the lock.`;
    throw new HarnessError("unsupported", cause, { fix: "If you trust them, build on the image with --dockerfile." });
  }
  context.notify(`${image} has no ${layer.program}, so it is added as ${tag}. Later runs reuse it.`);
  const base = (await store.inspect(recipe.tag)) ? undefined : await source.obtain();
  try {
    if (base) await store.build({ ...recipe, args: { BASE_IMAGE: base } });
    const missing = BASICS.filter((basic) => !found.includes(basic));
    const Dockerfile = layerDockerfile(image, recipe.tag, missing);
    await store.build({ tag, dockerfile: "Dockerfile", context: { Dockerfile }, args: {} });
    return tag;
  } catch (cause) {
    context.signal.throwIfAborted();
    throw new HarnessError("unavailable", messageOf(cause), {
      fix: `See the output above, or install ${layer.program} in the image yourself.`,
      cause,
    });
  }
}

/** Whether a mount or a payload puts a file there. */
function isSupplied(path: string, { mounts, files }: Layering): boolean {
  const mount = mounts.findLast(({ target }) => isWithin(target, path));
  if (mount?.kind === "bind")
    return entryAt(posix.join(mount.source, posix.relative(mount.target, path))) !== undefined;
  return files.some((file) => file.path === path);
}

function portableRecipe(agent: string, source: string): Omit<ImageRecipe, "args"> {
  const dockerfile = "portable-agent.Dockerfile";
  const names = [dockerfile, "portable-agent.mjs"];
  const context = Object.fromEntries(names.map((name) => [name, readFileSync(packagePath("images", name), "utf8")]));
  return { tag: tagFor(`${agent}-portable`, [source, context]), dockerfile, context };
}

function layerDockerfile(image: string, portable: string, missing: string[]): string {
  const copy = (from: string, to: string): string =>
    `COPY --from=${portable} /portable/${from}/ ${posix.join(to, "/")}`;
  const basics = missing.map((path) => copy(posix.basename(path), posix.dirname(path)));
  return [`FROM ${image}`, copy("opt", "/opt"), ...basics, `ENV PATH="\${PATH}:${LAYER_BIN}"\n`].join("\n");
}
