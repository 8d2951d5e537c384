/** The rules of `--git`: which repositories may be fetched, and which of their branches pushed to. */
import { EntryError } from "./host-pattern.js";
import { entryFor, MAX_ENTRY_LENGTH, parseRule } from "./rule.js";
import { formatTarget, parseTarget, type Target, TLS_PORT } from "./target.js";
import { MAX_STARS, misusesStars, pathMatcher } from "./wildcard.js";

export interface GitRule {
  /** The canonical spelling. */
  text: string;
  target: Target;
  /** Without `.git` or outer slashes, as in `acme/app`. In lower case on GitHub, which ignores case. */
  path: string;
  /** A glob. Without one, the repository is read-only. */
  branches?: string;
}

/** All that the rules allow in one repository. */
export interface Repository extends Pick<GitRule, "target" | "path"> {
  /** As in `github.com/acme/app`. */
  name: string;
  globs: string[];
  mayPush(branch: string): boolean;
}

export const GITHUB = "github.com";

const EXAMPLE = "github.com/acme/app, or 'github.com/acme/app:agent/*' to allow pushes";
const RULE = /^((?:https?:\/\/)?[^/\s]+)\/(?!\/)([^:]*)(?::(.*))?$/is;
const SEGMENT = /^(?!\.+$)(?:[\w.~+-]|%20)+$/;
const MAX_REF_LENGTH = 1024;
/** What git-check-ref-format forbids, and the mark that is left by bytes that are not UTF-8. */
const NOT_IN_A_REF = /[\p{Cc} ~^:?*[\\\ufffd]|\.\.|@\{|\/\/|^\/|[/.]$|(?:^|\/)\.|\.lock(?:\/|$)/u;

export function parseGitRule(written: string): GitRule {
  const text = written.trim();
  const [, hostText, pathText, branches] = (text.length <= MAX_ENTRY_LENGTH && RULE.exec(text)) || [];
  if (hostText === undefined || pathText === undefined || hostText.includes("@")) {
    throw new EntryError("it is not HOST/OWNER/REPO[:BRANCH-GLOB]", `Write it as ${EXAMPLE}, for an ssh remote too.`);
  }
  const target = readHost(hostText);
  const path = readPath(pathText, target);
  if (branches !== undefined) checkGlob(branches);
  return { text: nameOf({ target, path }) + (branches === undefined ? "" : `:${branches}`), target, path, branches };
}

/** Throws `EntryError` if a rule is malformed. */
export function repositoriesOf(rules: readonly string[]): Repository[] {
  const repositories = new Map<string, Repository>();
  for (const { target, path, branches } of rules.map(parseGitRule)) {
    const name = nameOf({ target, path });
    const globs = [...(repositories.get(name)?.globs ?? []), ...(branches === undefined ? [] : [branches])];
    const matchers = globs.map((glob) => pathMatcher(`/${glob}`));
    const mayPush = (branch: string): boolean => isRefName(branch) && matchers.some((matches) => matches(`/${branch}`));
    repositories.set(name, { name, target, path, globs, mayPush });
  }
  return [...repositories.values()];
}

/** A phrase, as in "fetch, and push to agent/*". */
export function describeAccess({ globs }: Repository): string {
  return globs.length > 0 ? `fetch, and push to ${globs.join(" or ")}` : "fetch only";
}

export function isRefName(name: string): boolean {
  return name !== "" && name.length <= MAX_REF_LENGTH && !NOT_IN_A_REF.test(name);
}

export function isOnGitHub({ target }: Pick<GitRule, "target">): boolean {
  return target.host === GITHUB && target.port === TLS_PORT;
}

/** A host without a dot keeps its port, which tells it from an owner's name. */
function nameOf({ target, path }: Pick<GitRule, "target" | "path">): string {
  return `${target.host.includes(".") ? entryFor(target.host, target.port) : formatTarget(target)}/${path}`;
}

function readHost(text: string): Target {
  if (/:[^\d/]+$/.test(text) || !/[.:]/.test(text)) {
    throw new EntryError("it does not start with a host and a slash", `Write it as ${EXAMPLE}.`);
  }
  const rule = parseRule(text);
  const target = parseTarget(rule.text, rule.port);
  if (!target) throw new EntryError("it does not name one host and port", `Write it as ${EXAMPLE}.`);
  if (target.host === `www.${GITHUB}`) throw new EntryError("that name only redirects", `Write ${GITHUB}.`);
  return target;
}

function readPath(text: string, target: Target): string {
  const path = (isOnGitHub({ target }) ? text.toLowerCase() : text).replace(/(?:\.git)?\/?$/, "");
  const segments = path.split("/");
  const isWhole = !isOnGitHub({ target }) || segments.length === 2;
  if (isWhole && !path.endsWith(".git") && segments.every((segment) => SEGMENT.test(segment))) return path;
  throw new EntryError(
    "it does not name one repository",
    `Give each repository its own rule, without wildcards, as in ${EXAMPLE}.`,
  );
}

function checkGlob(glob: string): void {
  if (glob.startsWith("refs/")) {
    throw new EntryError("only branches can be pushed", "Name them without refs/heads/, as in agent/*.");
  }
  if (/[,{}]|^[!+]/.test(glob) || !isRefName(glob.replaceAll("*", "x"))) {
    throw new EntryError(
      "what follows the colon is not a branch, or a pattern for branches",
      "Only * and ** are special, as in agent/*. Give one rule for each pattern.",
    );
  }
  if (misusesStars(glob)) {
    throw new EntryError(
      `** must stand alone between slashes, at most ${MAX_STARS} times, and each part may hold at most ${MAX_STARS} stars`,
      "Use * within one part of a name, and agent/** for any depth.",
    );
  }
}
