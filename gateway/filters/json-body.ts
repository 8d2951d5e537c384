/** A JSON body is sent on as the gateway read it, since parsers differ on repeated keys and on stray bytes. */
import { type Fields, isFields, parseJson } from "../protocol/json-paths.js";
import { type Body, BodyError } from "./body.js";
import type { FilterRequest } from "./filter.js";

const MAX_JSON_BYTES = 2 ** 20;

export function parseFields(bytes: Buffer): Fields {
  const value = parseJson(bytes.toString());
  if (isFields(value)) return value;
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
