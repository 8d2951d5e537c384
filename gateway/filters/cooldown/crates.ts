/** A crate's file in a sparse index: one line of JSON for each version. */
import { parseTimestamp } from "../../policy/cooldown-rule.js";
import { cratePrefix } from "../../policy/registry-request.js";
import { type ListedRelease, type Listing, parseFields, unreadable } from "./listing.js";

const MARKER = /\{(crate|version|prefix|lowerprefix|sha256-checksum)\}/g;

/** The pattern of download addresses in an index's `config.json`. */
export function parseDownloadPattern(text: string): string {
  const { dl } = parseFields(text);
  if (typeof dl !== "string") throw unreadable("does not say where its crates are");
  return dl.search(MARKER) < 0 ? `${dl}/{crate}/{version}/download` : dl;
}

export function parseCratesListing(text: string, wanted: string, downloadPattern: string): Listing {
  const lines = text
    .split("\n")
    .filter((line) => line.trim() !== "")
    .map((line) => {
      const fields = parseFields(line);
      const { name, vers: version, cksum } = fields;
      if (typeof name !== "string" || name.toLowerCase() !== wanted.toLowerCase() || typeof version !== "string") {
        throw unreadable("has a line that is no version of this crate");
      }
      const prefix = cratePrefix(name);
      const values = { crate: name, version, prefix, lowerprefix: prefix.toLowerCase(), "sha256-checksum": cksum };
      const url = downloadPattern.replace(MARKER, (_, marker: keyof typeof values) =>
        typeof values[marker] === "string" ? values[marker] : "",
      );
      const published = parseTimestamp(fields.pubtime);
      const release: ListedRelease = { ecosystem: "crates", name, version, published, url };
      return { line, fields, release };
    });
  return {
    releases: lines.map(({ release }) => release),
    render({ held, marked }) {
      if (held.size === 0) return undefined;
      const shown = lines.map(({ line, fields, release }) => {
        if (marked.has(release)) return `${JSON.stringify({ ...fields, yanked: true })}\n`;
        return held.has(release) ? "" : `${line}\n`;
      });
      return { type: "text/plain; charset=utf-8", body: shown.join("") };
    },
  };
}
