import { existsSync } from "node:fs";
import type { Environment } from "../host/environment.js";
import { readTextFile } from "../host/text-file.js";
import type { ImageRecipe } from "./store.js";

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----/g;

/**
 * Lets a build's downloads pass a proxy that inspects TLS. Like the proxy itself, the CA is no part of the tag:
 * it decides whether a package can be fetched, not which. Only certificates are copied, never a key beside them.
 */
export function withExtraCa(recipe: ImageRecipe, env: Environment): ImageRecipe {
  const certificates = [env.NODE_EXTRA_CA_CERTS, env.SSL_CERT_FILE]
    .flatMap((file) => (file && existsSync(file) ? (readTextFile(file, "CA file").match(CERTIFICATE) ?? []) : []))
    .map((certificate) => `${certificate}\n`);
  return { ...recipe, context: { ...recipe.context, "extra-ca.crt": [...new Set(certificates)].join("") } };
}
