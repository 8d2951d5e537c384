import { TLSSocket } from "node:tls";
import { hasRequestRules, type Policy, parseRule, type Target } from "../policy/index.js";
import type { Secret } from "../protocol/config.js";
import { DuplexWire, WireStream } from "../streams/adapters.js";
import type { Wire } from "../streams/wire.js";
import { Authority } from "./authority.js";
import { Secrets } from "./secrets.js";

/** Opens the TLS of each target that has a secret or a request rule. Such a target never gets a raw tunnel. */
export class Inspection {
  readonly secrets: Secrets;
  /** Request rules never change during a run, so the initial policy stays valid for them. */
  readonly #policy: Policy;
  readonly #authority: Authority;

  private constructor(policy: Policy, secrets: Secrets, authority: Authority) {
    this.#policy = policy;
    this.secrets = secrets;
    this.#authority = authority;
  }

  static async create(policy: Policy, secrets: Secret[]): Promise<Inspection> {
    const hosts = [
      ...secrets.flatMap(({ hosts }) => hosts.map((entry) => parseRule(entry))),
      ...policy.requestRules.map(({ rule }) => rule),
    ];
    return new Inspection(policy, new Secrets(secrets, policy.spec), await Authority.create(hosts));
  }

  get caCertificate(): string {
    return this.#authority.certificate;
  }

  /** The one test of whether a target is inspected. */
  covers(target: Target): boolean {
    return hasRequestRules(this.#policy, target) || this.secrets.for(target).length > 0;
  }

  /** Terminates the client's TLS with a certificate for `target`, and returns the decrypted connection. */
  async openTls(client: Wire, target: Target): Promise<Wire> {
    const secureContext = await this.#authority.contextFor(target);
    const socket = new TLSSocket(new WireStream(client), {
      isServer: true,
      secureContext,
      ALPNProtocols: ["http/1.1"],
    });
    // Passing the error on puts it in the log, for example when the client does not trust the CA.
    socket.on("error", (error) => client.destroy(error));
    return new DuplexWire(socket);
  }
}
