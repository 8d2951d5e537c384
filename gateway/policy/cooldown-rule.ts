/** Which releases `--cooldown` holds back, and how it says so. */
import { EntryError } from "./host-pattern.js";

export const ECOSYSTEMS = ["npm", "pypi", "crates"] as const;
export type Ecosystem = (typeof ECOSYSTEMS)[number];

export interface PackageVersion {
  ecosystem: Ecosystem;
  name: string;
  version: string;
}

/** One version of a package. On PyPI, one file of it, since a file may be added to an old version. */
export interface Release extends PackageVersion {
  /** In milliseconds since 1970. Absent if the registry gives no date. */
  published?: number;
}

/** A value of `--cooldown-except`. What it leaves out matches anything. */
export interface Exception extends Partial<PackageVersion> {
  text: string;
  /** It may end in `*`. */
  name: string;
}

const EXCEPTION = /^(?:([a-z]+):)?(@[\w.~-]+\/(?:\*|[\w.~-]+\*?)|\w[\w.~-]*\*?)(?:(?:@|==)(\d[\w.!+-]*))?$/i;
const TIMESTAMP = /^2\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(Z|[+-]\d\d:\d\d)?$/;
const UNITS = Object.entries({ day: 864e5, hour: 36e5, minute: 6e4, second: 1e3 });

export function parseException(written: string): Exception {
  const [, prefix, name, version] = EXCEPTION.exec(written.trim()) ?? [];
  const ecosystem = ECOSYSTEMS.find((known) => known === prefix?.toLowerCase());
  if (name === undefined || (prefix && !ecosystem)) {
    throw new EntryError(
      "it is not [npm:|pypi:|crates:]NAME[@VERSION]",
      "Write one package to a flag, like left-pad, pypi:requests@2.32.0 or '@acme/*'.",
    );
  }
  return {
    text: `${ecosystem ? `${ecosystem}:` : ""}${name}${version ? `@${version}` : ""}`,
    ecosystem,
    name,
    version,
  };
}

/** A registry treats two names as one package if they have the same canonical name. */
export function canonicalName(ecosystem: Ecosystem, name: string): string {
  return ecosystem === "npm" ? name : name.toLowerCase().replace(/[-_.]+/g, "-");
}

/** Some mirrors write the year 1 or 1970 for a date that they lack, which must not pass for an old one. */
export function parseTimestamp(value: unknown): number | undefined {
  const match = typeof value === "string" ? TIMESTAMP.exec(value) : null;
  return (match && Date.parse(match[1] ? match[0] : `${match[0]}Z`)) || undefined;
}

/** Rounds down to the largest unit of which there are at least two. */
function formatAge(milliseconds: number): string {
  const [unit, size] = UNITS.find(([, size]) => milliseconds >= 2 * size) ?? ["second", 1e3];
  const count = Math.max(0, Math.floor(milliseconds / size));
  return `${count} ${unit}${count === 1 ? "" : "s"}`;
}

export class CooldownRule {
  readonly #duration: string;
  readonly #minimumAgeMs: number;
  readonly #exceptions: Exception[];

  constructor({ duration, minimumAgeMs, except }: { duration: string; minimumAgeMs: number; except: string[] }) {
    this.#duration = duration;
    this.#minimumAgeMs = minimumAgeMs;
    this.#exceptions = except.map(parseException);
  }

  /** Without a version, whether every version is excepted. */
  excepts({ ecosystem, name, version }: Omit<PackageVersion, "version"> & { version?: string }): boolean {
    return this.#exceptions.some((exception) => {
      if ((exception.ecosystem ?? ecosystem) !== ecosystem || (exception.version ?? version) !== version) return false;
      const [wanted, given] = [canonicalName(ecosystem, exception.name), canonicalName(ecosystem, name)];
      return wanted.endsWith("*") ? given.startsWith(wanted.slice(0, -1)) : given === wanted;
    });
  }

  holdsBack(release: Release, now: number): boolean {
    const isOldEnough = release.published !== undefined && now - release.published >= this.#minimumAgeMs;
    return !isOldEnough && !this.excepts(release);
  }

  /** A clause about releases of one package that are held back. */
  explain(releases: Release[], now: number): string {
    const ages = releases.map(({ name, version, published }) =>
      published === undefined
        ? `${name} ${version} has no release date`
        : `${name} ${version} is ${formatAge(now - published)} old`,
    );
    return `${ages.join(", ")}, and ${this.demand(releases[0]?.name ?? "")}`;
  }

  demand(name: string): string {
    return `--cooldown asks for an age of ${this.#duration}. The user can allow it with --cooldown-except ${name}`;
  }
}
