/** Who can own a host under a wildcard. The list of public suffixes is large, so import this file on demand. */
import { parse } from "tldts";
import { EntryError, type Rule } from "../../gateway/policy/index.js";
import { fixedDomainOf } from "../../gateway/policy/wildcard.js";

/** Clouds whose customers' hosts lie deeper than one label, where a look-up of the domain itself finds nothing. */
const CLOUD_DOMAIN =
  /^(?:(?:[a-z]{2}(?:-[a-z]+)+-\d\.)?amazonaws\.com|on\.aws|azure\.com|(?:core\.)?windows\.net|googleusercontent\.com|run\.app|cloudflarestorage\.com|digitaloceanspaces\.com|fastly\.net|oraclecloud\.com|aliyuncs\.com)$/;

/** Throws if anyone can register a domain that the wildcard matches. */
export function refusePublicSuffix(rule: Rule): void {
  const domain = fixedDomainOf(rule.host);
  if (!isSuffix(domain, "isIcann")) return;
  throw new EntryError(
    `anyone can register a name under ${domain}`,
    `Put the wildcard under a domain that you trust, as in .example.${domain}.`,
  );
}

/** Whether the wildcard's domain is known to hand out hosts to strangers. */
export function isSharedDomain(rule: Rule): boolean {
  const domain = fixedDomainOf(rule.host);
  return CLOUD_DOMAIN.test(domain) || isSuffix(domain, "isPrivate") || isSuffix(domain, "isIcann");
}

/** Whether the names directly under `domain` are given out by a registry (`isIcann`) or a company (`isPrivate`). */
function isSuffix(domain: string, section: "isIcann" | "isPrivate"): boolean {
  // Looking up a subdomain also finds registries such as `*.ck`, where each subdomain is itself a suffix.
  const child = parse(`x.${domain}`, { extractHostname: false, allowPrivateDomains: section === "isPrivate" });
  return child[section] === true && (child.publicSuffix?.length ?? 0) >= domain.length;
}
