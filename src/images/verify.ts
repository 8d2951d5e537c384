/** Pulls a published image, checks its signature with cosign, and remembers the digests that passed. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { HarnessError, messageOf } from "../errors.js";
import { type Environment, foldersOf } from "../host/environment.js";
import { findProgram, writePrivateFile } from "../host/paths.js";
import { complaintOf, runTool, type ToolOptions } from "../runtimes/tool.js";
import { type Signer, signerOf } from "./signer.js";
import { type ImageStore, type PublishedName, repositoryOf, type SoftwareContext } from "./store.js";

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

const CHECKS = [
  { what: "signature", command: ["verify"] },
  { what: "provenance attestation", command: ["verify-attestation", "--type=slsaprovenance"] },
];

/** Throws unless `signer` both signed the image and attested its provenance. `reference` holds a digest. */
async function verifyImage(reference: string, signer: Signer, context: SoftwareContext): Promise<void> {
  const cosign = findProgram("cosign", context.env);
  if (!cosign) {
    throw new HarnessError("unavailable", `cosign is needed to verify ${reference}, and is not on PATH.`, {
      fix: "Install version 3 or later (brew install cosign, or https://docs.sigstore.dev/cosign/system_config/installation/), or pass --no-verify.",
    });
  }
  const options = { env: withoutCosignFlags(context.env), signal: context.signal };
  for (const { what, command } of CHECKS) {
    const result = await runTool(cosign, [...command, ...signer.flags, reference], options);
    if (result.succeeded) continue;
    const reason = complaintOf(result).replace(/^error during command execution: /, "");
    throw new HarnessError("verification-failed", `The ${what} of ${reference} could not be verified: ${reason}`, {
      fix: `${await likelyRemedy(cosign, options)} Pass --no-verify only if you trust this image.`,
    });
  }
}

/** cosign 3 signs in a bundle format that earlier versions do not look for. */
async function likelyRemedy(cosign: string, options: ToolOptions): Promise<string> {
  const [, version, major] =
    (await runTool(cosign, ["version"], options)).stdout.match(/^GitVersion:\s*v?((\d+)[\d.]*)/m) ?? [];
  return Number(major) < 3
    ? `Install cosign 3 or later: ${version} does not find signatures in the current format.`
    : "Check HARNESS_REGISTRY and the HARNESS_COSIGN_ variables.";
}

/** cosign reads any flag from a COSIGN_ variable, so one left in a shell could loosen the check or swap the key. */
function withoutCosignFlags(env: Environment): Environment {
  const isKept = (name: string): boolean =>
    !name.startsWith("COSIGN_") || name === "COSIGN_REPOSITORY" || `env://${name}` === env.HARNESS_COSIGN_KEY?.trim();
  return Object.fromEntries(Object.entries(env).filter(([name]) => isKept(name)));
}

interface Entry {
  tag: string;
  verifiedAt: string;
  /** An entry without it is ignored, because its signer is unknown. */
  signer?: string;
}

/** The digests that passed verification for one signer. A missing or corrupt file counts as empty. */
export class VerifiedDigests {
  readonly #file: string;
  readonly #signer: string;

  constructor(env: Environment, signer: Signer) {
    this.#file = join(foldersOf(env).cache, "cosign-verified.json");
    this.#signer = signer.fingerprint;
  }

  has(reference: string): boolean {
    return this.#read()[reference]?.signer === this.#signer;
  }

  /** Of two runs that add at once, one may lose its entry, and will verify again. Neither sees half a file. */
  add(reference: string, tag: string): void {
    const entry: Entry = { tag, verifiedAt: new Date().toISOString(), signer: this.#signer };
    const content = { version: 1, verified: { ...this.#read(), [reference]: entry } };
    writePrivateFile(this.#file, `${JSON.stringify(content, null, 2)}\n`);
  }

  #read(): Record<string, Entry | undefined> {
    try {
      const { version, verified } = JSON.parse(readFileSync(this.#file, "utf8"));
      return version === 1 && verified?.constructor === Object ? verified : {};
    } catch {
      return {};
    }
  }
}
