import { X509Certificate } from "node:crypto";
import type { GatewayConfig } from "../../../gateway/protocol/config.js";
import { type EgressList, type ListContext, readEgress, readRequestRules } from "../../egress/list.js";
import { machineAddresses, refuseUnenforceableRequests } from "../../egress/machine.js";
import { subnetPool } from "../../egress/pool.js";
import { invalidInput } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import { locatorFor } from "../../host/paths.js";
import { readTextFile } from "../../host/text-file.js";
import type { SubnetPool } from "../../runtimes/plan.js";
import type { EgressSpec } from "../../spec/spec.js";
import { readSecrets } from "./secrets.js";
import { parseUploadLimits } from "./upload-limits.js";
import { readUpstreamProxy } from "./upstream-proxy.js";

/** What the user asked of a gateway, read and checked. */
export interface EgressFacts {
  list: EgressList;
  pool: SubnetPool;
  config: GatewayConfig;
  /** Every file that this came from. */
  files: string[];
}

/** `gatewayEnv` has the proxy and trust settings of the machine that the gateway runs on. */
export async function readEgressFacts(
  spec: EgressSpec,
  context: ListContext,
  gatewayEnv = context.env,
): Promise<EgressFacts> {
  const list = await readEgress(spec.egress ?? [], context);
  const secrets = await readSecrets(spec, context);
  const pool = subnetPool(context.env);
  const caFile = spec.gatewayCa && locatorFor(context)(spec.gatewayCa);
  const config: GatewayConfig = {
    policy: {
      mode: spec.egressMode ?? "enforce",
      rules: [...new Set([...list.rules, ...secrets.flatMap(({ hosts }) => hosts)])],
      requestRules: await readRequestRules(spec.allowRequests ?? []),
      pool: pool.ranges,
      machineAddresses: machineAddresses(),
    },
    secrets,
    upstreamProxy: readUpstreamProxy(spec.upstreamProxy, gatewayEnv),
    uploadLimits: parseUploadLimits(spec.maxUpload ?? []),
    extraCa: caFile && readCertificates(caFile) + nodesExtraCertificates(gatewayEnv),
  };
  refuseUnenforceableRequests(list, config.policy.requestRules);
  return { list, pool, config, files: caFile ? [...list.files, caFile] : list.files };
}

/** Node drops these from a connection that names authorities of its own, and `--gateway-ca` is only to add trust. */
function nodesExtraCertificates({ NODE_EXTRA_CA_CERTS: file }: Environment): string {
  try {
    return file ? readCertificates(file) : "";
  } catch {
    // Node has warned of it already, and does without.
    return "";
  }
}

/** Only the certificates are taken: the file may hold a private key too, and the sandbox is shown the result. */
function readCertificates(path: string): string {
  const text = readTextFile(path, "certificate file").replace(/^[ \t]+|[ \t]+$|^\n/gm, "");
  const blocks = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [text];
  try {
    return blocks.map((block) => new X509Certificate(block).toString()).join("");
  } catch {
    throw invalidInput(`${path} does not hold PEM certificates.`, "Convert it: openssl x509 -inform der -in FILE.");
  }
}
