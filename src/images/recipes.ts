/** Builds the product's own images, each tagged with the hash of its inputs. */
import { hash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { HarnessError, messageOf } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { packagePath } from "../host/package.js";
import { readTextFile } from "../host/text-file.js";
import type { OwnPackage } from "../runtimes/plan.js";
import { baseImage, pinOf, RESOLVE_BEFORE, resolveBefore } from "./pins.js";
import type { ImageRecipe, ImageStore, SoftwareContext } from "./store.js";

/** The builds that lead to an agent's image, in order. Each starts from the one before. */
export function recipesFor(agent: string, env: Environment, own?: OwnPackage): [ImageRecipe, ...ImageRecipe[]] {
  if (agent === "shell") return [recipeFor("shell", baseImage(env))];
  const pin = pinOf(agent, own);
  const earlier = recipesFor(pin.from ?? "shell", env);
  return [...earlier, recipeFor(agent, lastTag(earlier), pin)];
}

export function lastTag(recipes: ImageRecipe[]): string {
  return (recipes.at(-1) as ImageRecipe).tag;
}

function recipeFor(agent: string, base: string, pin = pinOf(agent)): ImageRecipe {
  const { dockerfile, args } = pin;
  const inputs = {
    dockerfile,
    context: { [dockerfile]: readFileSync(packagePath("images", dockerfile), "utf8") },
    args: { BASE_IMAGE: base, RESOLVE_BEFORE, ...args },
  };
  // The cooldown of a user's own package moves with the clock, so it is no part of the tag.
  return { tag: tagFor(agent, inputs), ...inputs, args: { ...inputs.args, RESOLVE_BEFORE: resolveBefore(pin) } };
}

export function tagFor(name: string, inputs: unknown): string {
  return `harness-${name}:${hash("sha256", JSON.stringify(inputs)).slice(0, 16)}`;
}

/** Builds an agent's image unless one of the same inputs is there already. */
export async function localImage(
  agent: string,
  store: ImageStore,
  context: SoftwareContext,
  own?: OwnPackage,
): Promise<string> {
  const recipes = recipesFor(agent, context.env, own);
  const missing: ImageRecipe[] = [];
  for (const recipe of recipes.toReversed()) {
    if (await store.inspect(recipe.tag)) break;
    missing.unshift(recipe);
  }
  for (const recipe of missing) await build(recipe, store, context);
  return lastTag(recipes);
}

async function build(recipe: ImageRecipe, store: ImageStore, context: SoftwareContext): Promise<void> {
  context.signal.throwIfAborted();
  context.notify(`Building ${recipe.tag}. Later runs reuse it.`);
  const complete = withExtraCa(recipe, context.env);
  try {
    await store.build(complete);
  } catch (error) {
    context.signal.throwIfAborted();
    throw new HarnessError("unavailable", messageOf(error), {
      fix:
        "A build needs its base image, Debian's packages and npm's. Behind a company proxy, name it in " +
        "~/.docker/config.json, and its CA in NODE_EXTRA_CA_CERTS. HARNESS_BASE_IMAGE names another base, " +
        "which must be Debian with Node 24. To build nothing, use --image or HARNESS_REGISTRY.",
      cause: error,
    });
  }
}

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----/g;

/**
 * Lets a build's downloads pass a proxy that inspects TLS. The CA is no part of the tag, because it does not change
 * what is fetched. Only certificates are copied, never a key in the same file.
 */
export function withExtraCa(recipe: ImageRecipe, env: Environment): ImageRecipe {
  const certificates = [env.NODE_EXTRA_CA_CERTS, env.SSL_CERT_FILE]
    .flatMap((file) => (file && existsSync(file) ? (readTextFile(file, "CA file").match(CERTIFICATE) ?? []) : []))
    .map((certificate) => `${certificate}\n`);
  return { ...recipe, context: { ...recipe.context, "extra-ca.crt": [...new Set(certificates)].join("") } };
}
