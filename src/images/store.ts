/** Where a runtime keeps images. Logins, proxies and progress are the store's own business. */
export interface ImageStore {
  inspect(image: string): Promise<StoredImage | undefined>;
  pull(image: string): Promise<void>;
  build(recipe: ImageRecipe): Promise<void>;
}

export interface StoredImage {
  id: string;
  /** As `repository@sha256:…`. An image that was built or loaded here has none. */
  repoDigests: string[];
}

export interface ImageRecipe {
  tag: string;
  /** A path in `context`. */
  dockerfile: string;
  /** The content of each file, by its relative path. */
  context: Record<string, string | Uint8Array>;
  args: Record<string, string>;
}
