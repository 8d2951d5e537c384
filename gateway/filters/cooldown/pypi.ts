/** A project's page of a Python index. Only its JSON form has dates (PEP 691 and 700), so HTML is made from that. */
import { parseTimestamp } from "../../policy/cooldown-rule.js";
import { parsePythonFile } from "../../policy/registry-request.js";
import { type Fields, fieldsOf, isFields } from "../../protocol/json-paths.js";
import { type ListedRelease, type Listing, parseFields, unreadable } from "./listing.js";

export const SIMPLE_JSON = "application/vnd.pypi.simple.v1+json";

type File = Fields & { filename: string; url: string };

export function parsePypiListing(text: string, name: string): Listing {
  if (/^\s*</.test(text)) throw unreadable("is HTML and has none");
  const page = parseFields(text);
  if (!Array.isArray(page.files) || !page.files.every(isFile)) throw unreadable("has no list of files");
  const files = new Map(page.files.map((file) => [releaseOf(file, name), file]));
  return {
    releases: [...files.keys()],
    render({ held, marked, explain, accept }) {
      const wantsJson = /application\/vnd\.pypi\.simple\.(?:v1|latest)\+json/i.test(accept);
      if (held.size === 0 && wantsJson) return undefined;
      const shown = [...files].flatMap(([release, file]): File[] => {
        if (marked.has(release)) return [{ ...file, yanked: explain([release]) }];
        return held.has(release) ? [] : [file];
      });
      if (!wantsJson) return { type: "text/html; charset=utf-8", body: htmlOf(shown) };
      const gone = new Set<unknown>([...held].map(({ version }) => version));
      for (const release of files.keys()) if (!held.has(release)) gone.delete(release.version);
      const versions = Array.isArray(page.versions) ? page.versions.filter((each) => !gone.has(each)) : undefined;
      return { type: SIMPLE_JSON, body: JSON.stringify({ ...page, files: shown, versions }) };
    },
  };
}

function isFile(value: unknown): value is File {
  return isFields(value) && typeof value.filename === "string" && typeof value.url === "string";
}

function releaseOf({ filename, url, ...file }: File, name: string): ListedRelease {
  const version = parsePythonFile(filename)?.version ?? filename;
  return { ecosystem: "pypi", name, version, published: parseTimestamp(file["upload-time"]), url };
}

/** PEP 503, with the attributes of PEP 592 and 714. */
function htmlOf(files: File[]): string {
  const links = files.map((file) => {
    const hash = hashOf(file.hashes);
    const metadata = file["core-metadata"];
    const attributes = Object.entries({
      href: hash ? `${file.url.replace(/#.*/s, "")}#${hash}` : file.url,
      "data-requires-python": file["requires-python"],
      "data-core-metadata": metadata && (hashOf(metadata) ?? "true"),
      "data-yanked": file.yanked === true ? "" : file.yanked,
    }).flatMap(([key, value]) => (typeof value === "string" ? [`${key}="${escaped(value)}"`] : []));
    return `<a ${attributes.join(" ")}>${escaped(file.filename)}</a><br>\n`;
  });
  return `<!DOCTYPE html>\n<html><body>\n${links.join("")}</body></html>\n`;
}

function hashOf(hashes: unknown): string | undefined {
  const known = Object.entries(fieldsOf(hashes)).filter(([, digest]) => typeof digest === "string");
  return (known.find(([algorithm]) => algorithm === "sha256") ?? known[0])?.join("=");
}

function escaped(text: string): string {
  return text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}
