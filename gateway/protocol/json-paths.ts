/** JSON from a sandbox or a server may have any shape. These helpers read it, by a dotted path, and never throw. */

export type Fields = Record<string, unknown>;

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function fieldsOf(value: unknown): Fields {
  return isFields(value) ? value : {};
}

export function valueAt(value: unknown, path: string): unknown {
  return path.split(".").reduce((found, key) => (found as Fields | undefined)?.[key], value);
}

export function textAt(value: unknown, path: string): string {
  const found = valueAt(value, path);
  return typeof found === "string" ? found : "";
}

/** Never negative, so that no event can win back part of a budget. */
export function amountAt(value: unknown, path: string): number {
  const found = valueAt(value, path);
  return typeof found === "number" && Number.isFinite(found) && found > 0 ? found : 0;
}

export function listAt(value: unknown, path: string): unknown[] {
  const found = valueAt(value, path);
  return Array.isArray(found) ? found : [];
}
