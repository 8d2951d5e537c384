import { HarnessError } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { findProgram } from "../host/paths.js";
import { complaintOf, runTool } from "../runtimes/tool.js";
import type { SoftwareContext } from "./context.js";
import type { Signer } from "./signer.js";

const CHECKS = [
  { what: "signature", command: ["verify"] },
  { what: "provenance attestation", command: ["verify-attestation", "--type=slsaprovenance"] },
];

/** Throws unless `signer` both signed the image and attested its provenance. `reference` holds a digest. */
export async function verifyImage(reference: string, signer: Signer, context: SoftwareContext): Promise<void> {
  const cosign = findProgram("cosign", context.env);
  if (!cosign) {
    throw new HarnessError("unavailable", `cosign is needed to verify ${reference}, and is not on PATH.`, {
      fix: "Install it (brew install cosign, or https://docs.sigstore.dev/cosign/system_config/installation/), or pass --no-verify.",
    });
  }
  const options = { env: withoutCosignFlags(context.env), signal: context.signal };
  for (const { what, command } of CHECKS) {
    const result = await runTool(cosign, [...command, ...signer.flags, reference], options);
    if (result.succeeded) continue;
    const reason = complaintOf(result).replace(/^error during command execution: /, "");
    throw new HarnessError("verification-failed", `The ${what} of ${reference} could not be verified: ${reason}`, {
      fix: "Check HARNESS_REGISTRY and the HARNESS_COSIGN_ variables. Pass --no-verify only if you trust this image.",
    });
  }
}

/** cosign reads any flag from a COSIGN_ variable, so one left in a shell could loosen the check or swap the key. */
function withoutCosignFlags(env: Environment): Environment {
  const isKept = (name: string): boolean =>
    !name.startsWith("COSIGN_") || name === "COSIGN_REPOSITORY" || `env://${name}` === env.HARNESS_COSIGN_KEY?.trim();
  return Object.fromEntries(Object.entries(env).filter(([name]) => isKept(name)));
}
