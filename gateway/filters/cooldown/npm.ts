/** An npm registry's full document for a package. The abbreviated one has no dates. */
import { parseTimestamp, type Release } from "../../policy/cooldown-rule.js";
import { type Fields, fieldsOf, isFields } from "../../protocol/json-paths.js";
import { type ListedRelease, type Listing, parseFields, unreadable } from "./listing.js";

const STABLE = /^\d+\.\d+\.\d+(?:\+.*)?$/;
/** Some packages have a release every hour. */
const MAX_EXPLAINED = 20;

export function parseNpmListing(text: string, name: string): Listing {
  const document = parseFields(text);
  // The document of a package that was unpublished has no versions.
  const { versions = {} } = document;
  if (!isFields(versions)) throw unreadable("has no list of versions");
  const time = fieldsOf(document.time);
  const releases = Object.entries(versions).map(([version, manifest]): ListedRelease => {
    const { tarball } = fieldsOf(fieldsOf(manifest).dist);
    const url = typeof tarball === "string" ? tarball : undefined;
    return { ecosystem: "npm", name, version, published: parseTimestamp(time[version]), url };
  });

  function tags(held: Set<Release>): Map<string, string> {
    const kept = releases.filter((release) => !held.has(release));
    const keptVersions = new Set<unknown>(kept.map(({ version }) => version));
    const all = fieldsOf(document["dist-tags"]);
    const left = new Map(Object.entries(all).filter((tag): tag is [string, string] => keptVersions.has(tag[1])));
    const latest = left.get("latest") ?? replacementFor(all.latest, kept, fieldsOf(versions));
    return latest === undefined ? left : left.set("latest", latest);
  }

  return {
    releases,
    tags,
    render({ held, marked, explain }) {
      if (held.size === 0) return undefined;
      document["dist-tags"] = Object.fromEntries(tags(held));
      for (const { version } of held) {
        delete versions[version];
        delete time[version];
      }
      if (marked.size > 0) {
        // npm prefers any other version to one of these, and fails with the message if only one of these fits.
        document.policyRestrictions = {
          message: explain([...marked].slice(-MAX_EXPLAINED)),
          versions: Object.fromEntries([...marked].map(({ version }) => [version, { name, version }])),
        };
      }
      return { type: "application/json", body: JSON.stringify(document) };
    },
  };
}

/** The highest stable version below the real `latest`, so that a preview of the next major one is not promoted. */
function replacementFor(latest: unknown, kept: Release[], manifests: Fields): string | undefined {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const stable = kept.map(({ version }) => version).filter((version) => STABLE.test(version));
  const below = stable.filter((version) => typeof latest !== "string" || compare(version, latest) < 0).sort(compare);
  const newest = kept.toSorted((one, other) => (one.published ?? 0) - (other.published ?? 0)).at(-1);
  return below.findLast((version) => !fieldsOf(manifests[version]).deprecated) ?? below.at(-1) ?? newest?.version;
}
