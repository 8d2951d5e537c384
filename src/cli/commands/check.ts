import type { Command } from "commander";
import { entryFor, formatTarget } from "../../../gateway/policy/index.js";
import { plural } from "../../audit/wording.js";
import { type CheckResult, checkEgress, type TargetVerdict } from "../../egress/check.js";
import { invalidInput } from "../../errors.js";
import { readEnvFiles } from "../../host/env-file.js";
import { printable } from "../../host/quoting.js";
import { doesNotAllow, entriesBeyond } from "../../plan/policy/ceiling.js";
import { policySays } from "../../plan/policy/policy.js";
import { readPolicy } from "../../plan/policy/read.js";
import { parseCooldown } from "../../spec/quantities.js";
import { amount } from "../../spec/values.js";
import { collect } from "../arguments.js";
import { notify, print, printJson, table } from "../output.js";

interface Flags {
  egress?: string[];
  allowRequest?: string[];
  git?: string[];
  cooldown?: string;
  cooldownExcept?: string[];
  maxTokens?: number;
  budget?: number;
  price?: string[];
  meter?: string[];
  envFile?: string[];
  policy?: string;
  json?: boolean;
}

export const EXAMPLES = [
  "harness check --egress @allowlist.txt",
  "harness check --egress preset:github,.example.com github.com:22 https://api.example.com",
  "harness check --allow-request 'GET api.github.com/repos/**' 'POST https://api.github.com/gists'",
  "harness check --git 'github.com/acme/app:agent/*' github.com/acme/app:main github.com/acme/other",
];

export function configure(command: Command): void {
  command
    .argument("[targets...]", "a host, host:port, URL or 'METHOD URL'; the exit code is 1 if any is refused")
    .option("--egress <list>", "the list: entries, @file, preset:NAME, auto or none; repeatable", collect)
    .option("--allow-request <rule>", "allow a host for some methods and paths only; repeatable", collect)
    .option("--git <repo[:branches]>", "allow one repository; a target may then be REPO or REPO:BRANCH", collect)
    .option("--cooldown <duration>", "refuse releases younger than this, and make their registries read-only")
    .option("--cooldown-except <package>", "let this package in at any age; repeatable", collect)
    .option("--max-tokens <count>", "show what a limit on tokens counts and refuses", parseLimit("--max-tokens"))
    .option("--budget <usd>", "the same for a limit on cost", parseLimit("--budget"))
    .option("--price <model=in,out>", "a model's price, in USD for a million tokens; repeatable", collect)
    .option("--meter <host[:port]>", "also count the model calls to this server; repeatable", collect)
    .option("-e, --env-file <file>", "an env file, whose keys decide what auto allows; repeatable", collect)
    .option("--policy <file>", "check this file, in place of the machine's /etc/harness/policy.yaml")
    .option("--json", "print JSON")
    .action(check);
}

function parseLimit(flag: string): (text: string) => unknown {
  return (text) => amount.parse?.(text, flag, undefined);
}

async function check(targets: string[], flags: Flags): Promise<void> {
  const policy = await readPolicy(flags.policy);
  if (!policy && flags.policy !== undefined) throw invalidInput(`There is no file ${flags.policy}.`, "Check the path.");
  const { allowRequest = [], git = [], cooldownExcept, envFile = [], json } = flags;
  const cooldown = parseCooldown(flags.cooldown);
  const hasList = (flags.egress ?? []).length + allowRequest.length + git.length > 0 || cooldown !== undefined;
  // As in a run, the policy's list stands in for a missing one.
  const egress = (hasList ? flags.egress : policy?.ceiling.allow) ?? [];
  if (!hasList && !policy) {
    throw invalidInput(
      "There is no list to check.",
      "Name one, as in: harness check --egress @allowlist.txt api.example.com",
    );
  }
  const { env } = process;
  const context = { cwd: process.cwd(), env, variables: readEnvFiles(envFile, env, notify) };
  const budget = { maxTokens: flags.maxTokens, budgetUsd: flags.budget, prices: flags.price, meter: flags.meter };
  const result = await checkEgress(
    { ...budget, egress, allowRequest, git, cooldown, cooldownExcept, ceiling: policy?.ceiling, targets },
    { ...context, policyEntries: hasList ? undefined : egress },
  );
  const beyond = policy ? entriesBeyond(policy.ceiling, result.rules) : [];
  if (beyond.length > 0) result.findings.unshift({ level: "warning", message: policySays(doesNotAllow(beyond)) });
  if (json) printJson(result);
  else print(format(result));
  if (result.targets.some(({ decision }) => decision === "deny")) process.exitCode = 1;
}

function format(result: CheckResult): string {
  const findings = result.findings.map(({ level, entry, message }) =>
    printable(`${level}: ${entry ? `${entry}: ` : ""}${message}`),
  );
  return [...findings, result.targets.length > 0 ? table(result.targets.map(rowOf)) : summaryOf(result)].join("\n");
}

function summaryOf({ rules, requestRules, git, localOnly }: CheckResult): string {
  if (localOnly) return "The list is valid: your machine only.";
  const entries = plural(rules.length, "entry", "entries");
  const requests = ` and ${plural(requestRules.length, "request rule")}`;
  const repositories = git ? ` and ${plural(git.length, "--git rule")}` : "";
  return `The list is valid: ${entries}${requestRules.length > 0 ? requests : ""}${repositories}.`;
}

function rowOf({ host, port, method, path, decision, reason, why, entry, preset }: TargetVerdict): string[] {
  const request = method && `${method} ${entryFor(host, port)}${path}`;
  const advice = entry ? `; add ${entry}${preset ? ` or ${preset}` : ""}` : "";
  return [decision, request ?? (port === undefined ? host : formatTarget({ host, port })), reason, why + advice];
}
