/** Reading bodies. JSON is sent on as the gateway read it, since parsers differ on repeated keys and on stray bytes. */
import type { GitRefusal } from "../../policy/git-request.js";
import { type Body, BodyError } from "../body.js";
import type { FilterRequest } from "../filter.js";

export type Fields = Record<string, unknown>;

const MAX_JSON_BYTES = 2 ** 20;

/** Lets a body that cannot be read be refused in the client's own format, like anything else. */
export function asRefusal(error: unknown): GitRefusal {
  if (error instanceof BodyError) return { reason: error.reason, why: error.message };
  throw error;
}

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function fieldsOf(value: unknown): Fields {
  return isFields(value) ? value : {};
}

export function parseFields(bytes: Buffer): Fields {
  try {
    const value: unknown = JSON.parse(bytes.toString());
    if (isFields(value)) return value;
  } catch {
    // Refused below, like any other value.
  }
  throw new BodyError("unreadable-body", "the body is not a JSON object");
}

export async function readFields(body: Body, maxBytes = MAX_JSON_BYTES): Promise<Fields> {
  return parseFields(await body.read(maxBytes));
}

/** The type is set too, or a server could read the same bytes as a form. */
export function sendFields({ body, headers }: FilterRequest, fields: Fields, type = "application/json"): void {
  headers.set("Content-Type", `${type}; charset=utf-8`);
  body.replace(JSON.stringify(fields));
}
