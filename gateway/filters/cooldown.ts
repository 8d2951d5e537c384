/**
 * `--cooldown`: keeps young releases out of the sandbox, since a poisoned one is usually withdrawn within hours.
 * Indexes are rewritten so that a client picks an older release. Downloads are checked on their own, because a lockfile
 * names a file without asking the index. The registries are read-only. docs/cooldown.md has the rules.
 */
import { CooldownRule, type PackageVersion, type Release } from "../policy/cooldown-rule.js";
import { explainRefusal, type Reason, refusalMessage, type Target } from "../policy/index.js";
import { indexPathOf, type Listed, originOf, RegistryRouter, type Route } from "../policy/registry-request.js";
import type { CooldownConfig } from "../protocol/filters.js";
import type { PackageDetails } from "../protocol/records.js";
import { BodyError } from "./body.js";
import {
  ACCEPT,
  Catalog,
  IndexError,
  MAX_INDEX_BYTES,
  pageOf,
  targetOf,
  urlKey,
  versionKey,
} from "./cooldown/catalog.js";
import type { ListedRelease, Listing } from "./cooldown/listing.js";
import type {
  FilterRefusal,
  FilterRequest,
  FilterResponse,
  FilterResult,
  FilterServices,
  HttpFilter,
} from "./filter.js";

type VersionRoute = Extract<Route, { version: string }>;

/** With one of these, the server could answer with less than the whole index. */
const CONDITIONS = ["if-none-match", "if-modified-since", "if-range", "range"];
/** The clients that are known to pass over a release that is marked as withdrawn, unless it is pinned. */
const HONOURS_MARKS = /^(?:npm|pip|uv|cargo)[/ ]/;
const MAX_RECORDED = 20;

export function createFilter(config: CooldownConfig, services: FilterServices): HttpFilter {
  return new CooldownFilter(config, services);
}

class CooldownFilter implements HttpFilter {
  readonly #services: FilterServices;
  readonly #rule: CooldownRule;
  readonly #router: RegistryRouter;
  readonly #catalog: Catalog;
  /** The requests under way for an index, with the client's own Accept header. */
  readonly #indexes = new WeakMap<FilterRequest, Listed & { accept: string }>();
  readonly #downloads = new WeakMap<FilterRequest, Release>();

  constructor(config: CooldownConfig, services: FilterServices) {
    this.#services = services;
    this.#rule = new CooldownRule(config);
    this.#router = new RegistryRouter(config.registries);
    this.#catalog = new Catalog(services);
  }

  covers(target: Target): boolean {
    return this.#router.covers(target);
  }

  async request(request: FilterRequest): Promise<FilterResult> {
    const routes = request.isWebSocket ? "registry-read-only" : this.#router.route(request);
    if (typeof routes === "string") {
      await request.body.discard();
      return refusalFor(routes);
    }
    const [route] = routes;
    // A version's standard path is dated by that version, never by its URL: a publisher can put any URL in an index.
    if (route?.kind === "download") {
      if (request.path.includes("?")) return refusalFor("unknown-registry-path");
      return this.#download(request, [route], versionKey(route, route.version));
    }
    // A wheel's metadata lies beside it (PEP 658).
    const key = urlKey(originOf(request) + request.path.replace(/\.metadata(?=$|\?)/, "")) ?? "";
    const files = routes.filter((each): each is VersionRoute => each.kind === "file");
    if (files.length > 0 || this.#catalog.get(key)) return this.#download(request, files, key);
    if (route?.kind === "manifest") return this.#manifest(request, route);
    if (route?.kind === "index") this.#askForDates(request, route);
    return route ? undefined : refusalFor("unknown-registry-path");
  }

  async response(response: FilterResponse, request: FilterRequest): Promise<FilterResult> {
    const [release, location] = [this.#downloads.get(request), response.headers.get("location")];
    const movedTo = release && location && urlKey(location, originOf(request) + request.path);
    if (release && movedTo) this.#catalog.remember(movedTo, release);

    const listed = this.#indexes.get(request);
    if (!listed || response.status >= 300 || request.method === "HEAD") return undefined;
    try {
      const listing = await this.#catalog.read(listed, request, () => response.body.read(MAX_INDEX_BYTES));
      return await this.#rewrite(response, request, listed, listing);
    } catch (error) {
      if (!isUnreadableIndex(error)) throw error;
      // An excepted package needs no dates, so its index may be too large to read, or have only HTML.
      if (this.#rule.excepts(listed)) return undefined;
      return refusal(error.reason, `${error.message}. The user can allow it with --cooldown-except ${listed.name}`);
    }
  }

  #askForDates(request: FilterRequest, listed: Listed): void {
    this.#indexes.set(request, { ...listed, accept: request.headers.get("accept") ?? "" });
    for (const name of CONDITIONS) request.headers.delete(name);
    request.headers.set("Accept", ACCEPT[listed.ecosystem]);
  }

  async #rewrite(
    response: FilterResponse,
    request: FilterRequest,
    listed: Listed & { accept: string },
    listing: Listing,
  ): Promise<FilterResult> {
    const now = Date.now();
    const held = listing.releases.filter((release) => this.#rule.holdsBack(release, now));
    const explain = (releases: Release[]): string => this.#rule.explain(releases, now);
    // npm's clients take a package without versions for a fault of the registry.
    if (listed.ecosystem === "npm" && held.length > 0 && held.length === listing.releases.length) {
      return this.#refuse(held.at(-1) as Release, now);
    }
    // A mark leaves the file's address in the index, which is safe only if its download passes this filter.
    const isGated = ({ url = "" }: ListedRelease): boolean =>
      listed.ecosystem === "npm" || [targetOf(url, pageOf(listed))].some((target) => target && this.covers(target));
    const marked = HONOURS_MARKS.test(request.headers.get("user-agent") ?? "") ? held.filter(isGated) : [];
    const page = listing.render({ held: new Set(held), marked: new Set(marked), explain, accept: listed.accept });
    if (!page) return undefined;
    response.body.replace(page.body);
    response.headers.set("Content-Type", page.type);
    // A client's cache may outlive the run, and the next run may have other exceptions.
    response.headers.set("Cache-Control", "no-store");
    if (held.length > 0) await this.#recordHeld(listed, held);
    return undefined;
  }

  #recordHeld({ ecosystem, name }: Listed, held: Release[]): Promise<void> {
    const byVersion = [...new Map(held.map((release) => [release.version, release])).values()];
    const versions = byVersion.slice(-MAX_RECORDED).map((release) => {
      const { version, published } = detailsOf(release);
      return { version, published };
    });
    return this.#services.record({ type: "held-back", ecosystem, name, count: byVersion.length, versions });
  }

  /** `routes` are the packages that the file may belong to. It passes only if an index lists it under `key`. */
  async #download(request: FilterRequest, routes: VersionRoute[], key: string): Promise<FilterResult> {
    const find = (): Release | undefined => [this.#catalog.get(key)].find((found) => found && mayBe(found, routes));
    let release = find() ?? routes.find((route) => this.#rule.excepts(route));
    let fault: IndexError | BodyError | undefined;
    for (const route of routes) {
      if (release) break;
      await this.#catalog.load(route, request).catch((error: unknown) => {
        fault = asIndexFault(error);
      });
      release = find();
    }
    const subject = release ?? (routes[0] as VersionRoute);
    const now = Date.now();
    const isRefused = !release || this.#rule.holdsBack(release, now);
    const isPackage = request.method === "GET" && !/\.metadata(?:$|\?)/.test(request.path);
    if (isRefused || isPackage) request.note({ package: detailsOf(subject) });
    if (!release) return this.#undated(subject, fault);
    if (isRefused) return this.#refuse(release, now);
    this.#downloads.set(request, release);
    return undefined;
  }

  /** A tag is resolved here, since the registry would give the young version for it. */
  async #manifest(request: FilterRequest, route: VersionRoute): Promise<FilterResult> {
    const listing = await this.#catalog.load(route, request).catch(asIndexFault);
    if (listing instanceof Error) return this.#undated(route, listing);
    const now = Date.now();
    const held = new Set<Release>(listing.releases.filter((release) => this.#rule.holdsBack(release, now)));
    const version = listing.tags?.(held).get(route.version) ?? listing.tags?.(new Set()).get(route.version);
    const release = listing.releases.find((each) => each.version === (version ?? route.version));
    if (!release) return this.#undated(route);
    if (held.has(release)) return this.#refuse(release, now);
    request.path = `${new URL(route.index).pathname}${indexPathOf(route)}/${encodeURIComponent(release.version)}`;
    return undefined;
  }

  #refuse(release: Release, now: number): FilterRefusal {
    const reason = release.published === undefined ? "undated-release" : "young-release";
    return refusal(reason, this.#rule.explain([release], now));
  }

  #undated({ name, version }: PackageVersion, fault?: Error): FilterRefusal {
    const cause = fault?.message ?? "the registry's index does not list this file";
    // The registry's own status lets the client log in, or try again.
    const passesOn = fault instanceof IndexError && (fault.status >= 500 || [401, 429].includes(fault.status));
    const why = `${name} ${version} has no release date (${cause}), and ${this.#rule.demand(name)}`;
    return refusal("undated-release", why, passesOn ? fault.status : 403);
  }
}

/** An npm publisher may choose a tarball's address, and must not lend an old date to the file of another package. */
function mayBe({ ecosystem, name }: Release, routes: VersionRoute[]): boolean {
  return ecosystem !== "npm" || routes.length === 0 || routes.some((it) => it.ecosystem === "npm" && it.name === name);
}

function isUnreadableIndex(error: unknown): error is BodyError {
  return error instanceof BodyError && error.reason !== "overloaded";
}

function asIndexFault(error: unknown): IndexError | BodyError {
  if (error instanceof IndexError || isUnreadableIndex(error)) return error;
  throw error;
}

function detailsOf({ ecosystem, name, version, published }: Release): PackageDetails {
  const date = published === undefined ? undefined : new Date(published).toISOString();
  return { ecosystem, name: name.slice(0, 256), version: version.slice(0, 256), published: date };
}

function refusalFor(reason: Reason): FilterRefusal {
  return refusal(reason, explainRefusal({ host: "", reason }).why);
}

/** npm shows `error`, uv `detail` and cargo the whole body. pip and pnpm show only the status line. */
function refusal(reason: Reason, why: string, status = 403): FilterRefusal {
  const words = refusalMessage({ reason, why });
  const body = `${JSON.stringify({ error: words, detail: words })}\n`;
  return { reason, why, answer: { status, phrase: words, type: "application/problem+json", body } };
}
