/** From what a user wrote after `--git` to the filter's settings, and what the sandbox and the user are told of them. */
import { gitScopeOf } from "../../gateway/policy/git-request.js";
import { describeAccess, isOnGitHub, parseGitRule, repositoriesOf } from "../../gateway/policy/git-rule.js";
import { formatTarget, HTTP_PORT, MACHINE_HOST, parseTarget, TLS_PORT } from "../../gateway/policy/index.js";
import type { GitConfig } from "../../gateway/protocol/filters.js";
import { invalidInput } from "../errors.js";
import { asInputError } from "./entries.js";
import type { EgressList } from "./list.js";
import { refuseUnenforceableFilter } from "./machine.js";

/** All of an ssh remote before its path, as a URL or as `USER@HOST:`. */
const SSH_PREFIX = /^(?:(?:git\+)?ssh:\/\/(?:[\w.-]+@)?([\w.-]+)(?::\d+)?\/|(?:[\w.-]+@)?([\w.-]+):(?!\/\/)\/?)/;

export function readGitRules(values: string[], list: Pick<EgressList, "rules" | "localOnly">): GitConfig | undefined {
  if (values.length === 0) return undefined;
  const rules = [...new Set(values.map(canonical))];
  const scope = gitScopeOf(repositoriesOf(rules));
  const onMachine = scope.hosts.some((entry) => parseTarget(entry)?.host === MACHINE_HOST);
  refuseUnenforceableFilter(list, "--git", onMachine);
  return { rules, ...scope };
}

function canonical(text: string): string {
  // The text stays out of the message: a remote's URL often holds a token.
  if (/^\s*(https?:\/\/[^/]*|[^/:]*:[^/]*)@/i.test(text)) {
    throw invalidInput(
      "--git takes no user name or password.",
      "Write HOST/OWNER/REPO, and give a token with --secret.",
    );
  }
  try {
    return parseGitRule(text).text;
  } catch (error) {
    throw asInputError(error, { text, line: 1 }, "--git rule");
  }
}

/** One line for each repository. */
export function describeGitRules(rules: string[] = []): string[] {
  return repositoriesOf(rules).map((repository) => `${repository.name}: ${describeAccess(repository)}`);
}

/** Warns of each entry that reaches a limited host on another port, as ssh does. */
export function gitWarnings(git: GitConfig | undefined, entries: string[]): string[] {
  const limited = git?.hosts.map((entry) => parseTarget(entry, TLS_PORT)?.host) ?? [];
  return entries
    .filter((entry) => {
      const host = parseTarget(entry, TLS_PORT)?.host;
      return host && host !== MACHINE_HOST && limited.includes(host) && !git?.hosts.includes(entry);
    })
    .map((entry) => `--git does not limit ${entry}. With a key or token, the sandbox can push anything that way.`);
}

/**
 * git settings that send the hosts' ssh remotes over HTTPS, where the gateway can read them. git matches only by
 * prefix, so another user or port is known only from `remotes`, the URLs in the workspace's own settings.
 */
export function gitRewrites(git: GitConfig | undefined, remotes: string[]): [key: string, value: string][] {
  const targets = new Map(git?.rules.map(parseGitRule).map(({ target }) => [target.host, target]));
  return [...targets.values()].flatMap((target) => {
    const name = formatTarget(target).replace(/:\d+$/, "");
    const url = new URL(`${target.port === HTTP_PORT ? "http" : "https"}://${formatTarget(target)}`);
    const own = remotes.flatMap((remote) => {
      const [prefix, inUrl, inShortForm] = SSH_PREFIX.exec(remote) ?? [];
      return prefix && (inUrl ?? inShortForm)?.toLowerCase() === name ? [prefix] : [];
    });
    const prefixes = new Set([`git@${name}:`, `git@${name}:/`, `ssh://git@${name}/`, `ssh://git@${name}:22/`, ...own]);
    return [...prefixes].map((prefix): [string, string] => [`url.${url}.insteadOf`, prefix]);
  });
}

/** For the agent's system prompt, so that it spends no turns on refusals. */
export function gitInstructions(git: GitConfig | undefined): string | undefined {
  if (!git) return undefined;
  const repositories = repositoriesOf(git.rules);
  const pushable = repositories.filter(({ globs }) => globs.length > 0);
  return [
    "This sandbox limits git. On these hosts, only these repositories can be reached:",
    ...describeGitRules(git.rules).map((line) => `- ${line}`),
    pushable.length > 0 &&
      "Give your branch a name that matches (* stops at a slash, ** does not). Pushes of other branches, tags and deletions are refused.",
    pushable.some(isOnGitHub) &&
      "With gh you can read issues and pull requests, and open a pull request from such a branch. You cannot merge it.",
  ]
    .filter(Boolean)
    .join("\n");
}
