import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { packagePath } from "../../../host/package.js";
import type { SoftwareContext } from "../../../images/context.js";
import { baseImage } from "../../../images/pins.js";
import type { ImageStore } from "../../../images/store.js";

const DOCKERFILE = "Dockerfile.gateway";
const BUNDLE = "dist/gateway.cjs";

/** Builds the gateway's image on first use. Its tag is the hash of all that goes into it. */
export async function obtainGatewayImage(store: ImageStore, { env, notify }: SoftwareContext): Promise<string> {
  const context = Object.fromEntries([DOCKERFILE, BUNDLE].map((file) => [file, readFileSync(packagePath(file))]));
  const base = baseImage(env);
  const hash = createHash("sha256").update(base);
  for (const content of Object.values(context)) hash.update(content);
  const tag = `harness-gateway:${hash.digest("hex").slice(0, 16)}`;
  if (!(await store.inspect(tag))) {
    notify("Building the gateway's image. This happens once for each version.");
    await store.build({ tag, dockerfile: DOCKERFILE, context, args: { BASE_IMAGE: base } });
  }
  return tag;
}
