import type { Environment } from "../host/environment.js";
import type { DockerfileBuild } from "../runtimes/plan.js";
import type { RunContext } from "../runtimes/runtime.js";

/** Where a runtime keeps images. Logins, proxies and progress are handled by the store. */
export interface ImageStore {
  inspect(image: string): Promise<StoredImage | undefined>;
  pull(image: string): Promise<void>;
  build(recipe: ImageRecipe): Promise<void>;
  /** Builds from the user's files, with the runtime's own program, so that it goes as it would by hand. */
  buildFolder(tag: string, build: DockerfileBuild): Promise<void>;
  /** Those of `paths` that exist in the image. */
  findFiles(image: string, paths: string[]): Promise<string[]>;
  /** The runtime's own program, and the variables that point it at this store. */
  client(): { client: string; env: Environment };
}

export interface StoredImage {
  id: string;
  /** As `repository@sha256:…`. An image that was built or loaded here has none. */
  repoDigests: string[];
  /** Its `PATH`. */
  path?: string;
  labels?: Record<string, string>;
  /** Whether a build that starts from it would run steps of its own. */
  hasOnBuild?: boolean;
}

export interface PublishedName {
  repository: string;
  tag: string;
}

export interface ImageRecipe {
  tag: string;
  /** A path in `context`. */
  dockerfile: string;
  /** The content of each file, by its relative path. */
  context: Record<string, string | Uint8Array>;
  args: Record<string, string>;
}

/** The part of a run's context that getting its software needs. */
export type SoftwareContext = Pick<RunContext, "env" | "notify" | "progress" | "signal">;

/** The repository of an image reference, in the one spelling that engines print: no tag, digest or Docker Hub prefix. */
export function repositoryOf(reference: string): string {
  return reference
    .replace(/@.*$/, "")
    .replace(/:[^:/]*$/, "")
    .replace(/^(index\.)?docker\.io\//, "")
    .replace(/^library\/(?=[^/]+$)/, "");
}
