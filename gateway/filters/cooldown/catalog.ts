/** Reads indexes and remembers their dates, so that each package's index is fetched once however many files follow. */
import type { Ecosystem, Release } from "../../policy/cooldown-rule.js";
import { HTTP_PORT, parseTarget, type Target, TLS_PORT } from "../../policy/index.js";
import { decodePath, indexPathOf, type Listed, originOf } from "../../policy/registry-request.js";
import type { FilterRequest, FilterServices } from "../filter.js";
import { parseCratesListing, parseDownloadPattern } from "./crates.js";
import type { ListedRelease, Listing } from "./listing.js";
import { parseNpmListing } from "./npm.js";
import { parsePypiListing, SIMPLE_JSON } from "./pypi.js";

/** Decompressed. The largest documents of npm's public registry are tens of megabytes. */
export const MAX_INDEX_BYTES = 128 * 2 ** 20;
const MAX_CONFIG_BYTES = 64 * 1024;
const MAX_READS = 32;
/** Keys are kept in two maps. When the newer has this many, the older is dropped. */
const GENERATION = 100_000;

/** The form of each index that has dates. HTML is accepted from a Python index only to explain the refusal. */
export const ACCEPT: Record<Ecosystem, string> = {
  npm: "application/json",
  pypi: `${SIMPLE_JSON}, text/html;q=0.01`,
  crates: "text/plain",
};

/** The registry answered the gateway's own request with an error. */
export class IndexError extends Error {
  readonly status: number;

  constructor(status: number) {
    super(`the registry answered ${status} when asked for its index`);
    this.status = status;
  }
}

export function versionKey({ index, name }: Listed, version: string): string {
  return `${index} ${name} ${version}`;
}

/** The same for every spelling of an address. Nothing if it is no URL, or is ambiguous. */
export function urlKey(text: string, base?: string): string | undefined {
  const url = urlOf(text, base);
  const path = url && decodePath(url.pathname);
  return url && path && `${url.origin}${path}${url.search}`;
}

export function targetOf(text: string, base?: string): Target | undefined {
  const url = urlOf(text, base);
  return url && parseTarget(url.host, url.protocol === "http:" ? HTTP_PORT : TLS_PORT);
}

function urlOf(text: string, base?: string): URL | undefined {
  try {
    return new URL(text, base);
  } catch {
    return undefined;
  }
}

export function pageOf(listed: Listed): string {
  return listed.index + indexPathOf(listed);
}

export class Catalog {
  readonly #services: FilterServices;
  #newer = new Map<string, Release>();
  #older = new Map<string, Release>();
  readonly #loading = new Map<string, Promise<Listing>>();
  readonly #downloadPatterns = new Map<string, Promise<string>>();
  readonly #waiting: (() => void)[] = [];
  #reads = 0;

  constructor(services: FilterServices) {
    this.#services = services;
  }

  get(key: string): Release | undefined {
    return this.#newer.get(key) ?? this.#older.get(key);
  }

  remember(key: string, release: Release): void {
    if (this.#newer.size >= GENERATION) [this.#older, this.#newer] = [this.#newer, new Map()];
    this.#newer.set(key, release);
  }

  /** Fetches a package's index on behalf of `request`. Requests that need the same one share the fetch. */
  load(listed: Listed, request: FilterRequest): Promise<Listing> {
    const page = pageOf(listed);
    const loading =
      this.#loading.get(page) ??
      this.read(listed, request, () => this.#fetch(page, ACCEPT[listed.ecosystem], MAX_INDEX_BYTES, request)).finally(
        () => this.#loading.delete(page),
      );
    this.#loading.set(page, loading);
    return loading;
  }

  /** Parses the index that `body` gives, and remembers its releases. At most `MAX_READS` are read at once. */
  async read(listed: Listed, request: FilterRequest, body: () => Promise<Buffer>): Promise<Listing> {
    if (this.#reads >= MAX_READS) await new Promise<void>((resume) => this.#waiting.push(resume));
    else this.#reads += 1;
    try {
      const listing = await this.#parse(listed, request, (await body()).toString());
      for (const release of listing.releases) this.#add(listed, release);
      return listing;
    } finally {
      const next = this.#waiting.shift();
      if (next) next();
      else this.#reads -= 1;
    }
  }

  async #parse({ ecosystem, index, name }: Listed, request: FilterRequest, text: string): Promise<Listing> {
    if (ecosystem === "npm") return parseNpmListing(text, name);
    if (ecosystem === "pypi") return parsePypiListing(text, name);
    return parseCratesListing(text, name, await this.#downloadPattern(index, request));
  }

  #add(listed: Listed, release: ListedRelease): void {
    const { ecosystem, name, version, url } = release;
    if (ecosystem !== "pypi") this.remember(versionKey({ ...listed, name }, version), release);
    // An npm package may have thousands of versions, and a tarball in its usual place is found by its version.
    if (
      url === undefined ||
      (ecosystem === "npm" && url.startsWith(`${listed.index}${name}/-/`) && !url.includes("?"))
    ) {
      return;
    }
    const key = urlKey(url, pageOf(listed));
    if (key) this.remember(key, release);
  }

  #downloadPattern(index: string, request: FilterRequest): Promise<string> {
    const known = this.#downloadPatterns.get(index);
    if (known) return known;
    const pattern = this.#fetch(`${index}config.json`, "application/json", MAX_CONFIG_BYTES, request).then((body) =>
      parseDownloadPattern(body.toString()),
    );
    this.#downloadPatterns.set(index, pattern);
    pattern.catch(() => this.#downloadPatterns.delete(index));
    return pattern;
  }

  async #fetch(address: string, accept: string, maxBytes: number, request: FilterRequest): Promise<Buffer> {
    const { origin, protocol, pathname } = new URL(address);
    const headers: [string, string][] = [
      ["Accept", accept],
      ["User-Agent", "harness"],
    ];
    // A private registry wants the client's login, which must go to no other host than the client sent it to.
    const login = origin === originOf(request) && request.headers.get("authorization");
    if (login) headers.push(["Authorization", login]);
    const side = { target: targetOf(address) as Target, isSecure: protocol === "https:", path: pathname };
    const { status, body } = await this.#services.fetch({ ...side, headers, maxBytes });
    if (status !== 200) throw new IndexError(status);
    return body;
  }
}
