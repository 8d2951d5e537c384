import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import type { Environment } from "../host/environment.js";
import { packagePath } from "../host/package.js";
import { baseImage, pinOf, RESOLVE_BEFORE } from "./pins.js";
import type { ImageRecipe } from "./store.js";

/** The builds that lead to an agent's image, in order. Each starts from the one before. */
export function recipesFor(agent: string, env: Environment): [ImageRecipe] | [ImageRecipe, ImageRecipe] {
  const shell = recipeFor("shell", baseImage(env));
  return agent === "shell" ? [shell] : [shell, recipeFor(agent, shell.tag)];
}

function recipeFor(agent: string, base: string): ImageRecipe {
  const { dockerfile, args } = pinOf(agent);
  const inputs = {
    dockerfile,
    context: { [dockerfile]: readFileSync(packagePath("images", dockerfile), "utf8") },
    args: { BASE_IMAGE: base, RESOLVE_BEFORE, ...args },
  };
  const hash = createHash("sha256").update(JSON.stringify(inputs)).digest("hex");
  return { tag: `harness-${agent}:${hash.slice(0, 16)}`, ...inputs };
}
