import { HarnessError, messageOf } from "../errors.js";
import type { SoftwareContext } from "./context.js";
import { withExtraCa } from "./extra-ca.js";
import { recipesFor } from "./recipes.js";
import type { ImageRecipe, ImageStore } from "./store.js";

/** Builds an agent's image unless one of the same inputs is there already. */
export async function localImage(agent: string, store: ImageStore, context: SoftwareContext): Promise<string> {
  const [shell, own] = recipesFor(agent, context.env);
  if (own && (await store.inspect(own.tag))) return own.tag;
  if (!(await store.inspect(shell.tag))) await build(shell, store, context);
  if (own) await build(own, store, context);
  return (own ?? shell).tag;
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
