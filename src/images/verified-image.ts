import { HarnessError, messageOf } from "../errors.js";
import type { SoftwareContext } from "./context.js";
import { verifyImage } from "./cosign.js";
import type { PublishedName } from "./published-name.js";
import { repositoryOf } from "./reference.js";
import { signerOf } from "./signer.js";
import type { ImageStore } from "./store.js";
import { VerifiedDigests } from "./verified-digests.js";

/** Resolves to a verified digest, never to the tag: a tag can move between the check and the start. */
export async function verifiedImage(name: PublishedName, store: ImageStore, context: SoftwareContext): Promise<string> {
  const image = `${name.repository}:${name.tag}`;
  const signer = signerOf(context.env);
  const verified = new VerifiedDigests(context.env, signer);
  const known = (await digestsOf(name, store)).find((reference) => verified.has(reference));
  if (known) return known;

  // Even when the tag is here: it may be stale, or may have been put on another image locally.
  context.notify(`Pulling and verifying ${image}.`);
  await store.pull(image);
  const [reference] = await digestsOf(name, store);
  if (!reference) {
    throw new HarnessError("verification-failed", `The engine reports no registry digest for ${image}.`, {
      fix: "Remove the image and try again.",
    });
  }
  if (verified.has(reference)) return reference;
  await verifyImage(reference, signer, context);
  try {
    verified.add(reference, name.tag);
  } catch (error) {
    context.notify(`The image is verified, but the next run must verify it again: ${messageOf(error)}`);
  }
  return reference;
}

async function digestsOf({ repository, tag }: PublishedName, store: ImageStore): Promise<string[]> {
  const stored = await store.inspect(`${repository}:${tag}`);
  return (stored?.repoDigests ?? [])
    .filter((reference) => repositoryOf(reference) === repositoryOf(repository))
    .map((reference) => repository + reference.slice(reference.indexOf("@")));
}
