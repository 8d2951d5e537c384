import { compilePolicy, decide, parseHost } from "../../../gateway/policy/index.js";
import { isAddress, TLS_PORT } from "../../../gateway/policy/target.js";
import type { GatewayConfig, UploadLimits } from "../../../gateway/protocol/config.js";
import { invalidInput } from "../../errors.js";
import { parseSize } from "../../spec/quantities.js";

/** Where two values cap the same thing, the smaller holds. */
export function parseUploadLimits(values: readonly string[]): UploadLimits | undefined {
  if (values.length === 0) return undefined;
  const perHost = new Map<string, number>();
  let total: number | undefined;
  for (const value of values) {
    const split = value.lastIndexOf("=");
    const bytes = parseSize(value.slice(split + 1));
    if (split < 0) {
      total = Math.min(bytes, total ?? bytes);
      continue;
    }
    const host = parseHost(value.slice(0, split).trim());
    if (!host)
      throw invalidInput(`--max-upload ${value} does not name one host.`, "Write it like api.example.com=1MB.");
    perHost.set(host, Math.min(bytes, perHost.get(host) ?? bytes));
  }
  return { total, perHost: Object.fromEntries(perHost) };
}

/** A cap on a mistyped host leaves the real one without. It is no error, since `harness allow` may add the host. */
export function idleCapNotices({ policy: spec, uploadLimits }: GatewayConfig, setupRules: string[] = []): string[] {
  if (!uploadLimits || spec.mode !== "enforce") return [];
  const policy = compilePolicy({ ...spec, rules: [...spec.rules, ...setupRules] });
  const ports = [...new Set(policy.rules.map(({ port }) => port ?? TLS_PORT))];
  const isAllowed = (host: string): boolean =>
    ports.some((port) => decide(policy, { host, port, isAddress: isAddress(host) }).allowed);
  return Object.keys(uploadLimits.perHost)
    .filter((host) => !isAllowed(host))
    .map(
      (host) => `--max-upload names ${host}, which no entry allows. A cap is for one exact host: check its spelling.`,
    );
}
