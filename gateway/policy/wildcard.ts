import { Minimatch } from "minimatch";

/** Only `*` and `**` are special. Callers validate both sides, so `?`, `[` and `\` never get here. */
const OPTIONS = { dot: true, nonegate: true, nocomment: true, nobrace: true, noext: true, platform: "linux" } as const;

/** Each further `*` in one label or segment multiplies the work that a hostile name or path can cause. */
export const MAX_STARS = 2;

export function hasTooManyStars(part: string): boolean {
  return part.split("*").length - 1 > MAX_STARS;
}

/** Whether a pattern for `pathMatcher` has too many stars, or a `**` that is not a whole segment. */
export function misusesStars(pattern: string): boolean {
  const segments = pattern.split("/");
  const others = segments.filter((segment) => segment !== "**");
  return segments.length - others.length > MAX_STARS || others.some((s) => s.includes("**") || hasTooManyStars(s));
}

export function pathMatcher(pattern: string): (path: string) => boolean {
  const compiled = new Minimatch(pattern, OPTIONS);
  // minimatch overlooks a trailing slash, but to a server it can be another resource.
  const takesSlash = pattern.endsWith("/") || pattern.endsWith("/**");
  return (path) => (takesSlash || !path.endsWith("/")) && compiled.match(path);
}

/** Matches label by label, so that no `*` crosses a dot. A leading dot stands for any depth of further labels. */
export function hostMatcher(pattern: string): (host: string) => boolean {
  const anyDepth = pattern.startsWith(".");
  const labels = pattern.slice(anyDepth ? 1 : 0).split(".");
  const compiled = new Minimatch(labels.join("/"), OPTIONS);
  return (host) => compiled.match((anyDepth ? host.split(".").slice(-labels.length) : host.split(".")).join("/"));
}

/** The labels after the last wildcard: `example.com` for `api-*.example.com` and for `example.com`. */
export function fixedDomainOf(pattern: string): string {
  return pattern.replace(/^.*\*[^.]*\.?/, "");
}
