import { hash } from "node:crypto";
import { resolve } from "node:path";
import { invalidInput } from "../errors.js";
import type { Environment } from "../host/environment.js";
import { VERSION } from "../host/package.js";
import { readTextFile } from "../host/text-file.js";

const GITHUB_ACTIONS = "https://token.actions.githubusercontent.com";

/** Whose signature makes an image trusted. */
export interface Signer {
  /** The flags that name this signer to cosign. */
  flags: string[];
  /** Changes with the key's content, the identity, the issuer or the strictness. */
  fingerprint: string;
}

export function signerOf(env: Environment): Signer {
  const key = env.HARNESS_COSIGN_KEY?.trim();
  const identity = env.HARNESS_COSIGN_IDENTITY?.trim();
  const issuer = env.HARNESS_COSIGN_ISSUER?.trim();
  if (key && (identity || issuer)) {
    throw invalidInput(
      "HARNESS_COSIGN_KEY is set together with a keyless identity or issuer.",
      "Unset the key, or both HARNESS_COSIGN_IDENTITY and HARNESS_COSIGN_ISSUER.",
    );
  }
  if (key) return keySigner(key, env);
  if (identity) return keylessSigner(identity, issuer || GITHUB_ACTIONS, env);
  throw invalidInput(
    "HARNESS_REGISTRY is set, but nothing says who signs its images.",
    "Set HARNESS_COSIGN_IDENTITY (keyless) or HARNESS_COSIGN_KEY, or pass --no-verify.",
  );
}

function keySigner(key: string, env: Environment): Signer {
  const logFlags = skipsLog(env) ? ["--insecure-ignore-tlog"] : [];
  const [, scheme, rest = ""] = key.match(/^(\w+):\/\/(.*)$/) ?? [];
  const content = scheme === "env" ? (env[rest] ?? "") : scheme ? key : readTextFile(key, "public key");
  return {
    flags: [`--key=${scheme ? key : resolve(key)}`, ...logFlags],
    fingerprint: fingerprintOf([content, ...logFlags]),
  };
}

function keylessSigner(identity: string, issuer: string, env: Environment): Signer {
  if (skipsLog(env)) {
    throw invalidInput(
      "A keyless signature cannot be checked without the transparency log.",
      "Unset HARNESS_COSIGN_TLOG, or verify with HARNESS_COSIGN_KEY.",
    );
  }
  const flags = [
    `--certificate-identity=${identity.replaceAll("{version}", VERSION)}`,
    `--certificate-oidc-issuer=${issuer}`,
  ];
  return { flags, fingerprint: fingerprintOf(flags) };
}

function skipsLog(env: Environment): boolean {
  const value = env.HARNESS_COSIGN_TLOG?.trim().toLowerCase() || "require";
  if (value === "require" || value === "skip") return value === "skip";
  throw invalidInput("HARNESS_COSIGN_TLOG has an unknown value.", "Set it to require or skip.");
}

function fingerprintOf(parts: string[]): string {
  return hash("sha256", JSON.stringify(parts));
}
