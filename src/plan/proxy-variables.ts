/** A sandbox on an existing network has no gateway to use a company's proxy for it, so it can only be told of one. */
import { isLoopback, MACHINE_HOST, parseHost } from "../../gateway/policy/index.js";
import { invalidInput } from "../errors.js";
import { NEVER_PROXIED } from "../runtimes/gateway-access.js";
import type { RunSpec } from "../spec/spec.js";
import type { HostFacts } from "./facts.js";

interface ProxyVariables {
  env: Record<string, string>;
  notices: string[];
}

/** The sandbox's own variables win. One spelling of a name displaces both, or the other would win in some programs. */
export function planProxyVariables({ network, upstreamProxy }: RunSpec, facts: HostFacts): ProxyVariables {
  const proxy = facts.egress.config.upstreamProxy;
  if (network === undefined || network === "none" || !proxy) return { env: {}, notices: [] };
  const isSet = (name: string): boolean => name in facts.variables || name.toLowerCase() in facts.variables;
  if (upstreamProxy === undefined) {
    const notice = "--network does not use your HTTPS_PROXY. To hand it to the sandbox, add --upstream-proxy env.";
    return { env: {}, notices: isSet("HTTPS_PROXY") ? [] : [notice] };
  }
  const { hostname, username, password, port } = new URL(proxy.url);
  if (network !== "host" && isLoopback(parseHost(hostname) ?? "")) {
    throw invalidInput(
      "The proxy is on this machine's loopback, which a sandbox on --network cannot reach.",
      `Use --gateway-network ${network} with --egress. If the proxy listens on all addresses, name ${MACHINE_HOST}:${port || 80}.`,
    );
  }
  const values = {
    HTTPS_PROXY: proxy.url,
    HTTP_PROXY: proxy.url,
    NO_PROXY: [...new Set([...NEVER_PROXIED, ...proxy.noProxy])].join(","),
    NODE_USE_ENV_PROXY: "1",
  };
  const entries = Object.entries(values)
    .filter(([name]) => !isSet(name))
    .flatMap(([name, value]) => [[name, value], ...(name.startsWith("NODE") ? [] : [[name.toLowerCase(), value]])]);
  const notices = username || password ? ["With --network, the sandbox can read the proxy's login."] : [];
  return { env: Object.fromEntries(entries), notices };
}
