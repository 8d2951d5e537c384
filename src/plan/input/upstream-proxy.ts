import type { UpstreamProxy } from "../../../gateway/protocol/config.js";
import { invalidInput } from "../../errors.js";
import type { Environment } from "../../host/environment.js";

const SCHEMES: readonly string[] = ["http:", "https:", "socks:", "socks4:", "socks4a:", "socks5:", "socks5h:"];

export function readUpstreamProxy(given: string | undefined, env: Environment): UpstreamProxy | undefined {
  const text = (given ?? (env.HTTPS_PROXY || env.https_proxy))?.trim();
  if (!text || text.toLowerCase() === "none") return undefined;
  const url = text.includes("://") ? text : `http://${text}`;
  if (!isProxyUrl(url)) {
    // The URL stays out of the message: it may hold a password.
    throw invalidInput(
      `${given === undefined ? "HTTPS_PROXY" : "--upstream-proxy"} is not the URL of an HTTP, HTTPS or SOCKS proxy.`,
      "Write it like http://user:password@proxy.example.com:3128, with special characters percent-encoded.",
    );
  }
  return { url, noProxy: (env.NO_PROXY || env.no_proxy || "").split(/[\s,]+/).filter(Boolean) };
}

export function withoutCredentials({ url }: UpstreamProxy): string {
  const { protocol, host } = new URL(url);
  return `${protocol}//${host}`;
}

function isProxyUrl(text: string): boolean {
  try {
    const { protocol, hostname, pathname, search, hash, username, password } = new URL(text);
    decodeURIComponent(username + password);
    return SCHEMES.includes(protocol) && hostname !== "" && pathname.length <= 1 && search + hash === "";
  } catch {
    return false;
  }
}
