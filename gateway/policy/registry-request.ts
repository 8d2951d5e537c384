/**
 * What a request to a package registry asks for. Only known forms are let through: any other path of the same host may
 * be a second way to the same files.
 */
import { canonicalName, type Ecosystem } from "./cooldown-rule.js";
import { RuleIndex } from "./policy.js";
import { normalisePath } from "./request-rule.js";
import { parseRule } from "./rule.js";
import type { Reason } from "./spec.js";
import { authorityOf, type Target } from "./target.js";

export interface Registry {
  ecosystem: Ecosystem;
  /** Canonical allowlist entries for its index and its files. */
  hosts: string[];
  /** The URL of its index, ending in a slash. Without one, each of the hosts has an index at its root. */
  index?: string;
}

/** A package, and the index that lists its releases. */
export interface Listed {
  ecosystem: Ecosystem;
  index: string;
  name: string;
}

export type Route =
  /** The list of a package's releases. */
  | ({ kind: "index" } & Listed)
  /** The file of a version, at a path that the ecosystem reserves for it. */
  | ({ kind: "download"; version: string } & Listed)
  /** A file that is named like this version. Only the index can tell whether it is. */
  | ({ kind: "file"; version: string } & Listed)
  /** npm's description of one version or tag. */
  | ({ kind: "manifest"; version: string } & Listed)
  /** It carries no package and changes nothing, like a search. */
  | { kind: "query" };

export interface RegistryRequest {
  target: Target;
  isSecure: boolean;
  method: string;
  path: string;
}

/** `path` is decoded. `inIndex` is the part of it after the index's URL, if it lies there. */
interface Place {
  index: string;
  path: string;
  inIndex: string | undefined;
  isIndexHost: boolean;
}

const NPM_NAME = String.raw`(?:@[\w.~!*'()-]+/)?(?!-(?:/|$))[\w.~!*'()-]+`;
const NPM_INDEX = new RegExp(`^(${NPM_NAME})(?:/([\\w.+-]+))?/?$`);
const NPM_TARBALL = new RegExp(`(?:^|/)(${NPM_NAME})/-/(?:@[^/]+/)?([^/]+)\\.tgz$`);
const GITHUB_TARBALL = new RegExp(`/download/(${NPM_NAME})/(\\d[^/]*)/[0-9a-f]+$`);
const NPM_QUERY = /^-\/(?:ping|whoami|v1\/search|npm\/v1\/keys|npm\/v1\/attestations\/(?:@[^/]+\/)?[^/]+)$/;
const NPM_AUDIT = /^-\/npm\/v1\/security\/(?:advisories\/bulk|audits(?:\/quick)?)$/;
const WHEEL = /^([\w.]+)-([^-]+)(?:-[^/]+)?\.(?:whl|egg)$/;
const SOURCE_ARCHIVE = /^(\w[\w.-]*)-(\d[^-]*)\.(?:tar\.(?:gz|bz2|xz)|zip)$/;
const CRATE = /\/([\w-]+)\/(?:(\d[^/]*)\/download|\1-(\d[^/]*)\.crate)$/;
const QUERY: Route = { kind: "query" };

/** The name and version in the name of a wheel or a source archive. */
export function parsePythonFile(filename: string): { name: string; version: string } | undefined {
  const [, name, version] = WHEEL.exec(filename) ?? SOURCE_ARCHIVE.exec(filename) ?? [];
  return name && version ? { name: canonicalName("pypi", name), version } : undefined;
}

/** Where an index lists a package, relative to the index. */
export function indexPathOf({ ecosystem, name }: Omit<Listed, "index">): string {
  if (ecosystem === "npm") return name.replace("/", "%2f");
  return ecosystem === "pypi" ? `${name}/` : `${cratePrefix(name)}/${name}`.toLowerCase();
}

export function cratePrefix(name: string): string {
  if (name.length < 3) return String(name.length);
  return name.length === 3 ? `3/${name[0]}` : `${name.slice(0, 2)}/${name.slice(2, 4)}`;
}

/** A path without its query, decoded, or nothing if it is ambiguous. npm may encode the slash after a scope. */
export function decodePath(path: string): string | undefined {
  const [beforeQuery = ""] = path.split("?", 1);
  const plain = normalisePath(beforeQuery.replace(/(\/(?:@|%40)[\w.~-]+)%2f/gi, "$1/"));
  return plain && decodeURIComponent(plain);
}

export function originOf({ target, isSecure }: Pick<RegistryRequest, "target" | "isSecure">): string {
  return `${isSecure ? "https" : "http"}://${authorityOf(target, isSecure)}`;
}

const ROUTES: Record<Ecosystem, (place: Place) => Route | undefined> = {
  npm({ index, path, inIndex = "" }) {
    const listed = { ecosystem: "npm", index } as const;
    const [ending, packed, file = ""] = NPM_TARBALL.exec(path) ?? [];
    if (packed) {
      const start = `${packed.replace(/^@.*\//, "")}-`;
      if (!file.startsWith(start)) return undefined;
      const kind = `/${inIndex}` === ending ? "download" : "file";
      return { kind, ...listed, name: packed, version: file.slice(start.length) };
    }
    const [, hosted, release] = GITHUB_TARBALL.exec(path) ?? [];
    if (hosted && release) return { kind: "file", ...listed, name: hosted, version: release };
    if (NPM_QUERY.test(inIndex)) return QUERY;
    const [, name, version] = NPM_INDEX.exec(inIndex) ?? [];
    if (!name) return undefined;
    return version ? { kind: "manifest", ...listed, name, version } : { kind: "index", ...listed, name };
  },

  pypi({ index, path, inIndex, isIndexHost }) {
    const listed = { ecosystem: "pypi", index } as const;
    const file = parsePythonFile(path.slice(path.lastIndexOf("/") + 1).replace(/\.metadata$/, ""));
    if (file) return { kind: "file", ...listed, ...file };
    // Poetry and pip-audit read the description of a version that they have already chosen.
    if (inIndex === "" || (isIndexHost && /^\/pypi\/[\w.-]+\/\d[^/]*\/json$/.test(path))) return QUERY;
    const [, name] = /^(\w[\w.-]*)\/?$/.exec(inIndex ?? "") ?? [];
    return name ? { kind: "index", ...listed, name: canonicalName("pypi", name) } : undefined;
  },

  crates({ index, path, inIndex = "", isIndexHost }) {
    const listed = { ecosystem: "crates", index } as const;
    const [, packed, inFolder, inName] = CRATE.exec(path) ?? [];
    const version = inFolder ?? inName;
    // The index's own host may hold other registries too, with other crates of the same name.
    if (packed && version) return { kind: isIndexHost ? "file" : "download", ...listed, name: packed, version };
    if (inIndex === "config.json" || /^\/api\/v1\/crates$/.test(path)) return QUERY;
    const name = inIndex.slice(inIndex.lastIndexOf("/") + 1);
    const isListing = /^[\w-]+$/.test(name) && inIndex === indexPathOf({ ...listed, name });
    return isListing ? { kind: "index", ...listed, name } : undefined;
  },
};

const PRECEDENCE: Route["kind"][] = ["download", "file", "query", "index", "manifest"];

export class RegistryRouter {
  readonly #registries: (Registry & { rules: RuleIndex })[];

  constructor(registries: Registry[]) {
    this.#registries = registries.map((each) => ({ ...each, rules: new RuleIndex(each.hosts.map(parseRule)) }));
  }

  covers(target: Target): boolean {
    return this.#at(target).length > 0;
  }

  /** What the request may be, since one host may hold several registries. The likeliest comes first. */
  route(request: RegistryRequest): Route[] | Reason {
    const path = decodePath(request.path);
    if (path === undefined) return "ambiguous-path";
    const origin = originOf(request);
    const places = this.#at(request.target)
      .map(({ ecosystem, index = `${origin}/` }) => {
        const isIndexHost = index.startsWith(`${origin}/`);
        const folder = decodePath(index.slice(origin.length));
        const inIndex = isIndexHost && folder && path.startsWith(folder) ? path.slice(folder.length) : undefined;
        return { ecosystem, index, path, inIndex, isIndexHost };
      })
      .sort((one, other) => other.index.length - one.index.length);
    if (request.method !== "GET" && request.method !== "HEAD") {
      const isAudit = places.some(({ ecosystem, inIndex = "" }) => ecosystem === "npm" && NPM_AUDIT.test(inIndex));
      return request.method === "POST" && isAudit ? [QUERY] : "registry-read-only";
    }
    return places
      .flatMap((place) => ROUTES[place.ecosystem](place) ?? [])
      .sort((one, other) => PRECEDENCE.indexOf(one.kind) - PRECEDENCE.indexOf(other.kind));
  }

  #at(target: Target): Registry[] {
    return this.#registries.filter(({ rules }) => rules.covers(target));
  }
}
