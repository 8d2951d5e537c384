/** Java reads neither PEM bundles nor the usual variables, so the sandbox gets its roots as a key store too. */
import { createHash } from "node:crypto";

const MAGIC = 0xfeedfeed;
const VERSION = 2;
const TRUSTED_CERTIFICATE = 2;
/** That of every JDK's own store. It guards nothing, and Java reads the certificates without it. */
const PASSWORD = "changeit";
/** The format mixes these words into its checksum. */
const SALT = "Mighty Aphrodite";

/** The certificates of a PEM bundle in the JKS format, which every Java reads. */
export function javaTrustStore(bundle: string): Buffer {
  const found = bundle.matchAll(/-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----/g);
  const entries = [...found].map(([, base64 = ""], index) => {
    const der = Buffer.from(base64, "base64");
    const createdAt = Buffer.alloc(8);
    return [uint32(TRUSTED_CERTIFICATE), text(`root-${index}`), createdAt, text("X.509"), uint32(der.length), der];
  });
  const store = Buffer.concat([uint32(MAGIC), uint32(VERSION), uint32(entries.length), ...entries.flat()]);
  const checksum = createHash("sha1").update(Buffer.from(PASSWORD, "utf16le").swap16()).update(SALT).update(store);
  return Buffer.concat([store, checksum.digest()]);
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** For short ASCII. */
function text(value: string): Buffer {
  return Buffer.concat([Buffer.from([0, value.length]), Buffer.from(value)]);
}
