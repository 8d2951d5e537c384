/**
 * Signs a run's `end` record. That record holds the hash of the line before it, so its signature covers the whole chain.
 * The signed text is the record's line without `signature` and `seal`, which come last.
 */
import { createPrivateKey, createPublicKey, hash, type KeyObject, sign, verify } from "node:crypto";
import { invalidInput } from "../errors.js";
import { readTextFile } from "../host/text-file.js";

const KEY_TYPES: readonly (string | undefined)[] = ["ed25519", "ec", "rsa"];
const SIGNED_LINE = /^(.*),"signature":"([\w+/=]+)","seal":"[0-9a-f]{64}"\}$/s;

export function readSignKey(path: string): KeyObject {
  const fix = "Make one without a passphrase: openssl genpkey -algorithm ed25519 -out FILE";
  return readKey(path, "private key", createPrivateKey, fix);
}

export function readPublicKey(path: string): KeyObject {
  const fix = "Take it from the private key: openssl pkey -in PRIVATE -pubout -out FILE";
  return readKey(path, "public key", createPublicKey, fix);
}

/** The SHA-256 of the public key in DER, as `openssl pkey -pubout -outform der | sha256sum` prints it. */
export function keyIdOf(key: KeyObject): string {
  const publicKey = key.type === "public" ? key : createPublicKey(key);
  return hash("sha256", publicKey.export({ type: "spki", format: "der" }));
}

/** Adds `keyId` and `signature` to a record's line. */
export function signLine(line: string, key: KeyObject): string {
  const signed = `${line.slice(0, -1)},"keyId":"${keyIdOf(key)}"}`;
  return `${signed.slice(0, -1)},"signature":"${sign(null, Buffer.from(signed), key).toString("base64")}"}`;
}

/** For a line that was signed and then sealed. */
export function isSignedBy(line: string, publicKey: KeyObject): boolean {
  const [, signed, signature] = SIGNED_LINE.exec(line) ?? [];
  return (
    signature !== undefined && verify(null, Buffer.from(`${signed}}`), publicKey, Buffer.from(signature, "base64"))
  );
}

function readKey(path: string, kind: string, create: (pem: string) => KeyObject, fix: string): KeyObject {
  // OpenSSL refuses PEM that is indented or has blank lines, as pasted text may.
  const pem = readTextFile(path, kind)
    .trim()
    .replace(/\s*\n\s*/g, "\n");
  try {
    const key = create(pem);
    if (KEY_TYPES.includes(key.asymmetricKeyType)) return key;
  } catch {
    // OpenSSL's own message names only its decoder.
  }
  throw invalidInput(`${path} is not an unencrypted Ed25519, ECDSA or RSA ${kind} in PEM.`, fix);
}
