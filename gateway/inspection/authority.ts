import "reflect-metadata";
import { KeyObject, webcrypto } from "node:crypto";
import { createSecureContext, type SecureContext } from "node:tls";
import { AsnConvert } from "@peculiar/asn1-schema";
import {
  GeneralName,
  GeneralSubtree,
  GeneralSubtrees,
  id_ce_nameConstraints,
  NameConstraints,
} from "@peculiar/asn1-x509";
import * as x509 from "@peculiar/x509";
import type { Rule, Target } from "../policy/index.js";
import { fixedDomainOf } from "../policy/wildcard.js";

const KEY_TYPE = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 24 * 60 * 60 * 1000;
const MAX_LEAVES = 256;

/** The run's CA. Its certificates are valid only for the inspected hosts, and its key cannot be exported. */
export class Authority {
  readonly #root: x509.X509Certificate;
  readonly #rootKey: webcrypto.CryptoKey;
  readonly #leafKeys: webcrypto.CryptoKeyPair;
  readonly #contexts = new Map<string, Promise<SecureContext>>();

  private constructor(root: x509.X509Certificate, rootKey: webcrypto.CryptoKey, leafKeys: webcrypto.CryptoKeyPair) {
    this.#root = root;
    this.#rootKey = rootKey;
    this.#leafKeys = leafKeys;
  }

  static async create(hosts: Rule[]): Promise<Authority> {
    const [keys, leafKeys] = await Promise.all([generateKeys(false), generateKeys(true)]);
    const root = await x509.X509CertificateGenerator.createSelfSigned({
      name: `O=harness, CN=harness run ${webcrypto.randomUUID().slice(0, 8)}`,
      keys,
      signingAlgorithm: KEY_TYPE,
      // A virtual machine's clock may lag.
      notBefore: new Date(Date.now() - DAY_MS),
      notAfter: new Date(Date.now() + 365 * DAY_MS),
      extensions: [
        new x509.BasicConstraintsExtension(true, 0, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
        await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
        nameConstraints(hosts),
      ],
    });
    return new Authority(root, keys.privateKey, leafKeys);
  }

  get certificate(): string {
    return this.#root.toString("pem");
  }

  contextFor(target: Target): Promise<SecureContext> {
    if (this.#contexts.size >= MAX_LEAVES) this.#contexts.clear();
    const context = this.#contexts.get(target.host) ?? this.#issue(target);
    this.#contexts.set(target.host, context);
    return context;
  }

  async #issue({ host, isAddress }: Target): Promise<SecureContext> {
    const { publicKey, privateKey } = this.#leafKeys;
    const leaf = await x509.X509CertificateGenerator.create({
      subject: "O=harness, OU=gateway",
      issuer: this.#root.subjectName,
      publicKey,
      signingKey: this.#rootKey,
      signingAlgorithm: KEY_TYPE,
      notBefore: this.#root.notBefore,
      notAfter: this.#root.notAfter,
      extensions: [
        new x509.BasicConstraintsExtension(false, undefined, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        new x509.SubjectAlternativeNameExtension([{ type: isAddress ? "ip" : "dns", value: host }]),
        await x509.SubjectKeyIdentifierExtension.create(publicKey),
        await x509.AuthorityKeyIdentifierExtension.create(this.#root.publicKey),
      ],
    });
    const key = KeyObject.from(privateKey).export({ type: "pkcs8", format: "pem" });
    return createSecureContext({ key, cert: leaf.toString("pem") });
  }
}

function generateKeys(extractable: boolean): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(KEY_TYPE, extractable, ["sign", "verify"]);
}

const EVERY_ADDRESS = ["0.0.0.0/0", "::/0"];
/** X.509 leaves DNS names unconstrained unless one is permitted, so this unusable name stands in when there is none. */
const NO_NAME = "invalid";

/** Limits a CA to these hosts. X.509 has no way to name a domain without the hosts under it. */
function nameConstraints(hosts: Rule[]): x509.Extension {
  const domains = new Set(hosts.filter(({ kind }) => kind !== "cidr").map(({ host }) => fixedDomainOf(host)));
  const ranges = new Set(hosts.filter(({ kind }) => kind === "cidr").map(({ host }) => asRange(host)));
  const constraints = new NameConstraints({
    permittedSubtrees: subtrees([
      ...[...(domains.size > 0 ? domains : [NO_NAME])].map((dNSName) => ({ dNSName })),
      ...[...ranges].map((iPAddress) => ({ iPAddress })),
    ]),
    excludedSubtrees: ranges.size > 0 ? undefined : subtrees(EVERY_ADDRESS.map((iPAddress) => ({ iPAddress }))),
  });
  return new x509.Extension(id_ce_nameConstraints, true, AsnConvert.serialize(constraints));
}

function subtrees(names: Partial<GeneralName>[]): GeneralSubtrees {
  return new GeneralSubtrees(names.map((name) => new GeneralSubtree({ base: new GeneralName(name) })));
}

function asRange(host: string): string {
  return host.includes("/") ? host : `${host}/${host.includes(":") ? 128 : 32}`;
}
