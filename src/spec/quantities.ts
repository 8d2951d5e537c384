import { invalidInput } from "../errors.js";

const SIZE = /^(\d+(?:\.\d+)?)\s*(?:([kmgt])(i)?)?b?$/i;
const MILLISECONDS: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5 };

export function parseDuration(text: string): number {
  const milliseconds = durationIn(text);
  if (milliseconds !== undefined) return milliseconds;
  throw invalidInput(`"${text}" is not a length of time.`, "Write it like 90s, 10m, 1h30m or 7d.");
}

/** Reads `90`, `90s`, `10m` or `1h30m` as milliseconds. A bare number is seconds. */
export function durationIn(text: string): number | undefined {
  const compact = text.toLowerCase().replaceAll(" ", "");
  const written = /^[\d.]+$/.test(compact) ? `${compact}s` : compact;
  const parts = [...written.matchAll(/(\d+(?:\.\d+)?)(ms|[smhdw])/gy)];
  if (written === "" || parts.map(([part]) => part).join("") !== written) return undefined;
  return Math.round(parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (MILLISECONDS[unit] ?? 0), 0));
}

/** Elsewhere a bare number is seconds. As an age, 7 would be meant as days and protect from nothing, so it needs a unit. */
export function ageIn(text: string): number | undefined {
  const milliseconds = /[a-z]\s*$/i.test(text) ? durationIn(text) : undefined;
  return milliseconds && Number.isSafeInteger(milliseconds) ? milliseconds : undefined;
}

export function parseCooldown(text: string | undefined): { duration: string; minimumAgeMs: number } | undefined {
  if (text === undefined) return undefined;
  const minimumAgeMs = ageIn(text);
  if (minimumAgeMs) return { duration: text.toLowerCase().replaceAll(" ", ""), minimumAgeMs };
  throw invalidInput(`--cooldown "${text}" is not a length of time with its unit.`, "Write it like 12h, 7d or 2w.");
}

/** Reads `500`, `10MB` or `1.5GiB` as bytes. kB, MB and GB count in thousands; KiB, MiB and GiB in 1,024s. */
export function parseSize(text: string): number {
  const [, count, prefix, binary] = SIZE.exec(text.trim()) ?? [];
  const bytes = Math.round(Number(count) * (binary ? 1024 : 1000) ** powerOf(prefix));
  if (!Number.isSafeInteger(bytes))
    throw invalidInput(`"${text}" is not a size.`, "Write it like 500kB, 10MB or 1GiB.");
  return bytes;
}

/** Whether text is a number above zero, in digits only, as in `50000` or `2.50`. */
export function isAmount(text: string): boolean {
  return /^\d*\.?\d+$/.test(text.trim()) && Number(text) > 0;
}

/** Reads `512m`, `2g` or `2GiB` as bytes, or else returns NaN. As in Docker, every unit of memory counts in 1,024s. */
export function memoryBytes(size: number | string): number {
  if (typeof size === "number") return size;
  const [, count, prefix] = SIZE.exec(size.trim()) ?? [];
  return Math.round(Number(count) * 1024 ** powerOf(prefix));
}

export function formatMemory(bytes: number): string {
  return `${Number((bytes / 2 ** 20).toFixed(1))} MiB`;
}

function powerOf(prefix: string | undefined): number {
  return prefix ? "kmgt".indexOf(prefix.toLowerCase()) + 1 : 0;
}
