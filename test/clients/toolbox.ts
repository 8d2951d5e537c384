// A sandbox that holds this machine's own clients, on either runtime.
import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { CHECKOUT } from "../support/lab.js";
import type { RuntimeName } from "../support/needs.js";

const NODE_PREFIX = dirname(dirname(process.execPath));

/** The start of a script for such a sandbox. Node does not read the system's roots, where the lab's authority is. */
export const PREAMBLE = `export PATH=${NODE_PREFIX}/bin:/usr/bin:/bin
  export NODE_EXTRA_CA_CERTS=\${NODE_EXTRA_CA_CERTS:-/etc/ssl/certs/ca-certificates.crt}
  export npm_config_globalconfig=/dev/null npm_config_update_notifier=false npm_config_audit=false npm_config_fetch_retries=0`;

export function toolboxFlags(runtime: RuntimeName): string[] {
  const settings = readdirSync("/etc").filter((name) => /^(alternatives|java.*)$/.test(name));
  const system = ["/usr", "/bin", "/lib", "/lib64", ...settings.map((name) => join("/etc", name))];
  const folders = [...(runtime === "docker" ? system : []), ...(NODE_PREFIX.startsWith("/usr") ? [] : [NODE_PREFIX])];
  return [
    ...folders.flatMap((folder) => ["-v", `${folder}:${folder}:ro`]),
    ...["-v", `${join(CHECKOUT, "node_modules")}:/opt/node_modules:ro`],
    ...["-v", `${join(CHECKOUT, "test/clients/programs")}:/opt/programs:ro`],
  ];
}
