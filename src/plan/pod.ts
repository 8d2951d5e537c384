/** Plans a run in a cluster, which can reach nothing on the user's machine. */
import { MACHINE_HOST } from "../../gateway/policy/spec.js";
import { isLoopback, parseHost } from "../../gateway/policy/target.js";
import type { AgentPlan } from "../agents/plan.js";
import { HarnessError, invalidInput } from "../errors.js";
import type { PodPlan } from "../runtimes/plan.js";
import type { LoadedSpec, RunSpec } from "../spec/spec.js";
import type { HostFacts } from "./facts.js";
import { checkUnattended } from "./policy/check.js";

/** Each option's value, and what to do without it. */
type Options = Record<string, [present: unknown, fix: string]>;

const IN_CLUSTER = "Name a host that the cluster can reach.";
const LABEL_VALUE = /^[a-zA-Z0-9]([\w.-]{0,61}[a-zA-Z0-9])?$/;
const NAMESPACE = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

/** Refuses what only works while the CLI watches the pod. */
export function checkUnattendedPod(
  { name = "", agent, restart, timeoutMs, maxTokens, budgetUsd, otlp, signKey }: RunSpec,
  { terminal, stdin, policy }: HostFacts,
  planned: AgentPlan | undefined,
): void {
  if (policy) checkUnattended(policy, restart);
  const fix = "Only `harness apply` of a Job does that. Leave it out.";
  refuse("in a pod that runs by itself", {
    "agent.maxTokens": [agent?.maxTokens, fix],
    "agent.budgetUsd": [agent?.budgetUsd, fix],
    "--max-tokens": [maxTokens, fix],
    "--budget": [budgetUsd, fix],
    "--otlp": [otlp, fix],
    "--sign-key": [signKey, fix],
    "agent.json": [agent?.json, fix],
    [`A one-shot run of ${planned?.agent}`]: [
      planned?.turn,
      "harness must send it the prompt. Use `harness apply` of a Job.",
    ],
    "--attach": [terminal || stdin, fix],
    timeout: [restart === "always" && timeoutMs, fix],
  });
  if (LABEL_VALUE.test(name)) return;
  throw invalidInput(
    "metadata.name labels the objects in the cluster, and is not a valid label.",
    "Use up to 63 ASCII letters and digits, with . - _ only between them, as in my-agent.",
  );
}

export function planPod(spec: LoadedSpec, facts: HostFacts, agent: AgentPlan | undefined): PodPlan {
  const { name, seed = facts.draft && { files: [] }, timeoutMs } = spec;
  if (!name || !seed) {
    throw new HarnessError("unsupported", "Kubernetes runs only what a workflow file describes.", {
      fix: "Use `harness apply -f harness.yaml`. `harness init` writes such a file.",
    });
  }
  if (!NAMESPACE.test(spec.target?.namespace ?? "default")) {
    throw invalidInput(
      "spec.target.namespace is not a valid name for a namespace.",
      "Use up to 63 lower-case ASCII letters and digits, with - only between them.",
    );
  }
  const { list, config } = facts.egress;
  const rules = [...config.policy.rules, ...config.policy.requestRules, ...(config.filters?.git?.hosts ?? [])];
  refuse("on Kubernetes", {
    "The egress entry none": [list.localOnly, "To allow nothing, write allow: []."],
    [MACHINE_HOST]: [rules.some((rule) => !rule.startsWith("!") && rule.includes(MACHINE_HOST)), IN_CLUSTER],
    "A model on this machine": [agent?.model?.host === MACHINE_HOST, "Give a provider's key, or set agent.modelUrl."],
    "A proxy on this machine": [config.upstreamProxy && isOnMachine(config.upstreamProxy.url), IN_CLUSTER],
    "The image's own command": [!agent && !spec.entrypoint && !spec.command?.length, "Write it in spec.command."],
  });
  if (spec.restart === "always") checkUnattendedPod(spec, facts, agent);
  return { name, seed, timeoutMs, input: spec.entrypoint ? undefined : agent?.input?.text };
}

function isOnMachine(url: string): boolean {
  const host = parseHost(new URL(url).hostname) ?? "";
  return host === MACHINE_HOST || isLoopback(host);
}

function refuse(where: string, options: Options): void {
  const [option, [, fix] = []] = Object.entries(options).find(([, [present]]) => present) ?? [];
  if (option) throw new HarnessError("unsupported", `${option} is not supported ${where}.`, { fix });
}
