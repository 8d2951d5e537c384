/**
 * Swaps placeholders for secrets. Only a header that carries a credential is touched: a server may store or echo any
 * other, and the sandbox could then read the secret back.
 */
import type { Header } from "../http/headers.js";
import { compilePolicy, decide, type PolicySpec, type Target } from "../policy/index.js";
import type { Secret } from "../protocol/config.js";
import type { FilterRequest, HttpFilter } from "./filter.js";

const CREDENTIAL_NAME =
  /((^|-)(auth|key|jwt)|authorization|authentication|apikey|token|secret|password|credentials?|cookie)$/;
const NOT_A_CREDENTIAL = /(^|-)(idempotency|websocket|cache|partition|continuation|page|sync)-(key|token)$/;
/** Browsers cannot set headers on a WebSocket, so some APIs take the key as a subprotocol. */
const KEY_IN_SUBPROTOCOL = /api.?key|token|bearer/i;
/** The query parameters in which providers take a credential. Only Google means one by a bare `key`. */
const CREDENTIAL_PARAMETER =
  /^((x.goog.)?api.?key|subscription.key|(access|oauth|bearer|private|job).token|client.secret)(\[.*)?$/i;
const GOOGLE = { host: /(^|\.)googleapis\.com$/, parameter: /^\$?key$/i };
const SCHEME_AND_TOKEN = /^([a-z][a-z-]{0,15} +)?(\S+)$/i;
/** What may accompany a placeholder in Basic credentials: an e-mail address, or a user name too short to be a key. */
const HARMLESS_HALF = /^([\w.$-]{0,24}|[\w.+-]+@[\w-]+(\.[\w-]+)+(\/token)?)$/;

/** Shorter secrets are not masked: a dummy key such as `x` would match all over a response's head. */
const SHORTEST_MASKED = 4;

/** A text that holds a secret, and the text that the sandbox sent in its place. */
interface Swap {
  real: string;
  visible: string;
}

export function secretsFilter(all: Secret[], spec: PolicySpec): HttpFilter {
  const scoped = all.map((secret) => ({
    secret,
    hosts: compilePolicy({ ...spec, mode: "enforce", rules: secret.hosts, requestRules: [] }),
  }));
  const secretsFor = (target: Target): Secret[] =>
    scoped.filter(({ hosts }) => decide(hosts, target).allowed).map(({ secret }) => secret);
  const masks = new WeakMap<FilterRequest, Mask>();

  return {
    covers: (target) => secretsFor(target).length > 0,
    request(request) {
      const secrets = secretsFor(request.target);
      if (hasForeignKeyInQuery(request, secrets)) return { reason: "foreign-credential" };
      const swaps: Swap[] = secrets.map(({ value, placeholder }) => ({ real: value, visible: placeholder }));
      const { list } = request.headers;
      for (const [index, [name, value]] of list.entries()) {
        if (!isCredential(name, value)) continue;
        const swap = swapIn(value, secrets);
        if (!swap) return { reason: "foreign-credential" };
        swaps.push(swap);
        // Without TLS, placeholders stay as they are.
        if (request.isSecure) list[index] = [name, value.slice(0, -swap.visible.length) + swap.real];
      }
      masks.set(request, new Mask(swaps));
      return undefined;
    },
    response(response, request) {
      const mask = masks.get(request) as Mask;
      response.phrase = mask.text(response.phrase);
      response.headers.list = mask.headers(response.headers.list);
      response.onTrailers((trailers) => {
        trailers.list = mask.headers(trailers.list);
      });
      return undefined;
    },
  };
}

/** Keeps secrets out of a response's head and trailers. */
class Mask {
  readonly #swaps: Swap[] = [];

  constructor(swaps: Swap[]) {
    for (const { real, visible } of swaps) {
      if (real.length >= SHORTEST_MASKED)
        this.#swaps.push({ real, visible }, { real: encodeURIComponent(real), visible });
    }
  }

  text(text: string): string {
    return this.#swaps.reduce((masked, { real, visible }) => masked.replaceAll(real, () => visible), text);
  }

  /** Also drops cookies: one may be as good as the secret, and would be refused as foreign when sent back. */
  headers(headers: Header[]): Header[] {
    return headers
      .filter(([name]) => name.toLowerCase() !== "set-cookie" && this.text(name) === name)
      .map(([name, value]) => [name, this.text(value)]);
  }
}

/** A placeholder may stand there, but is not swapped: servers quote URLs in their error pages. */
function hasForeignKeyInQuery({ target, path }: FilterRequest, secrets: Secret[]): boolean {
  if (!path.includes("?")) return false;
  // Some servers also split at a semicolon.
  const query = new URLSearchParams(path.replace(/^[^?]*/, "").replaceAll(";", "&"));
  const isKey = (name: string): boolean =>
    CREDENTIAL_PARAMETER.test(name) || (GOOGLE.host.test(target.host) && GOOGLE.parameter.test(name));
  return [...query].some(
    ([name, value]) => isKey(name.trim()) && value !== "" && !secrets.some(({ placeholder }) => placeholder === value),
  );
}

function isCredential(spelling: string, value: string): boolean {
  // Many servers read _ as -.
  const name = spelling.toLowerCase().replaceAll("_", "-");
  if (name === "sec-websocket-protocol") return KEY_IN_SUBPROTOCOL.test(value);
  return CREDENTIAL_NAME.test(name) && !NOT_A_CREDENTIAL.test(name) && !/^(bearer)?$/i.test(value);
}

/** The value must be a placeholder and nothing more, after any scheme or inside Basic. */
function swapIn(value: string, secrets: Secret[]): Swap | undefined {
  const [, scheme = "", token = ""] = SCHEME_AND_TOKEN.exec(value) ?? [];
  const secretFor = (text: string): string | undefined =>
    secrets.find(({ placeholder }) => placeholder === text)?.value;
  const real = secretFor(token) ?? (scheme.trim().toLowerCase() === "basic" ? realBasic(token, secretFor) : undefined);
  return real === undefined ? undefined : { real, visible: token };
}

function realBasic(token: string, secretFor: (text: string) => string | undefined): string | undefined {
  const halves = /^([^:]*):(.*)$/.exec(Buffer.from(token, "base64").toString())?.slice(1) ?? [];
  if (!halves.some(secretFor) || !halves.every((half) => secretFor(half) || HARMLESS_HALF.test(half))) return undefined;
  return Buffer.from(halves.map((half) => secretFor(half) ?? half).join(":")).toString("base64");
}
