/**
 * Git LFS asks the repository's batch API where each object is, and then transfers it there. Each server has its own
 * layout, so a transfer is allowed at exactly the addresses that an allowed batch request was given.
 */
import { hash } from "node:crypto";
import { readOnly } from "../../policy/git-request.js";
import type { Repository } from "../../policy/git-rule.js";
import { formatTarget, HTTP_PORT, parseTarget, type Target, TLS_PORT } from "../../policy/index.js";
import { type Fields, fieldsOf } from "../../protocol/json-paths.js";
import type { FilterRequest, FilterResponse, FilterResult } from "../filter.js";
import { readFields, sendFields } from "../json-body.js";

export const LFS_TYPE = "application/vnd.git-lfs+json";

const MAX_RESPONSE_BYTES = 2 ** 23;
/** The client asks for a hundred objects at a time, and asks again if a transfer fails. */
const MAX_OFFERS = 20_000;
const HREF = /^(https?):\/\/([^/?#]+)(\/[^#]*)$/;
const METHODS = { download: { download: "GET" }, upload: { upload: "PUT", verify: "POST" } };

type Operation = keyof typeof METHODS;

export class LfsTransfers {
  readonly #batches = new WeakMap<FilterRequest, { operation: Operation; repository: Repository }>();
  /** Keyed by a hash of the method and address, oldest first. */
  readonly #offers = new Map<string, Repository>();

  isOffered({ method, target, path, note }: FilterRequest): boolean {
    const repository = this.#offers.get(keyOf(method, target, path));
    if (repository) note({ repository: repository.name });
    return repository !== undefined;
  }

  async checkBatch(request: FilterRequest, repository: Repository): Promise<FilterResult> {
    const { operation, objects, ref } = await readFields(request.body);
    // The server builds addresses from these, so they must be what they claim to be.
    if ((operation !== "download" && operation !== "upload") || !Array.isArray(objects) || !objects.every(isObject)) {
      return { reason: "unreadable-body", why: "the LFS request could not be read" };
    }
    if (operation === "upload" && repository.globs.length === 0) return readOnly(repository);
    const named = objects.map(({ oid, size }) => ({ oid, size }));
    sendFields(request, { operation, transfers: ["basic"], ref, objects: named }, LFS_TYPE);
    this.#batches.set(request, { operation, repository });
    return undefined;
  }

  /** Takes note of the addresses in the answer to a batch request. */
  async readOffers({ status, body }: FilterResponse, request: FilterRequest): Promise<void> {
    const batch = this.#batches.get(request);
    if (!batch || status < 200 || status > 299) return;
    const answer = await readFields(body, MAX_RESPONSE_BYTES);
    for (const object of [answer.objects].flat().map(fieldsOf)) {
      const actions = fieldsOf(object.actions);
      for (const [name, action] of Object.entries(actions)) {
        const [, scheme, authority = "", path = ""] = HREF.exec(String(fieldsOf(action).href)) ?? [];
        const target = parseTarget(authority, scheme === "http" ? HTTP_PORT : TLS_PORT);
        const method = Object.entries(METHODS[batch.operation]).find(([known]) => known === name)?.[1];
        if (target && method) this.#offer(keyOf(method, target, path), batch.repository);
        dropLogin(object, fieldsOf(action), !target || target.host === request.target.host);
      }
      // An older name for `actions`, under which some servers repeat them.
      delete object._links;
    }
    body.replace(JSON.stringify(answer));
  }

  #offer(key: string, repository: Repository): void {
    this.#offers.delete(key);
    this.#offers.set(key, repository);
    for (const oldest of this.#offers.keys()) {
      if (this.#offers.size <= MAX_OFFERS) break;
      this.#offers.delete(oldest);
    }
  }
}

function isObject(value: unknown): boolean {
  const { oid, size } = fieldsOf(value);
  return typeof oid === "string" && /^[0-9a-f]{64}$/.test(oid) && Number.isSafeInteger(size) && Number(size) >= 0;
}

/**
 * GitLab and Gitea tell the client to send back the Authorization header that they received, which holds the real
 * secret. Without it, the client logs in as it did for the batch request. A storage host's own token is kept.
 */
function dropLogin(object: Fields, action: Fields, isSameHost: boolean): void {
  const headers = Object.entries(fieldsOf(action.header));
  const others = headers.filter(
    ([name, value]) => name.toLowerCase() !== "authorization" || !(isSameHost || /^\s*basic\b/i.test(String(value))),
  );
  if (others.length === headers.length) return;
  action.header = Object.fromEntries(others);
  delete object.authenticated;
}

function keyOf(method: string, target: Target, path: string): string {
  return hash("sha256", `${method} ${formatTarget(target)}${path}`, "base64");
}
