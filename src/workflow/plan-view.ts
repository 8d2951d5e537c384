/** What `harness plan` shows. Fields are picked one by one, so that nothing added to a plan can leak through it. */
import type { Ceiling, EgressMode } from "../../gateway/policy/spec.js";
import type { UploadLimits } from "../../gateway/protocol/config.js";
import { type BudgetConfig, policyWithFilters } from "../../gateway/protocol/filters.js";
import { meteredHosts } from "../egress/budget.js";
import { type CooldownView, viewCooldown } from "../egress/cooldown.js";
import { withoutCredentials } from "../plan/input/egress.js";
import type { Mount, NetworkPlan, PublishedPort, ResourceLimits, RuntimeName } from "../runtimes/plan.js";
import type { VariableMask } from "../spec/file/variables.js";
import type { RunSpec } from "../spec/spec.js";
import type { Origin } from "./layers.js";
import type { Preview } from "./preview.js";

/** The shape of `harness plan --json`. */
export interface PlanView
  extends Pick<RunSpec, "name" | "image" | "tools" | "setup" | "timeoutMs" | "keepAs" | "target" | "restart"> {
  version: 1;
  runtime: RuntimeName;
  isolation?: string;
  /** The Dockerfile or dev container definition of `image`. */
  builtFrom?: string;
  agent?: string;
  /** The built-in agent reaches `url` from outside the sandbox, without an entry. */
  builtin?: { model: string; url: string; tools: string; askAbove: string };
  source?: { repo: string; ref?: string; path: string };
  command: string[];
  /** A prompt that the agent gets on its standard input. */
  input?: string;
  workdir: string;
  resources?: ResourceLimits;
  /** Names only. */
  variables: string[];
  mounts: MountView[];
  payloads: { path: string; bytes: number }[];
  network: NetworkView;
  /** Where each setting came from. */
  origins: Origin[];
  notices: string[];
}

export type MountView =
  | { kind: "bind"; source: string; target: string; readOnly: boolean; options?: string[] }
  | { kind: "hide"; target: string };

export interface NetworkView {
  kind: NetworkPlan["kind"];
  name?: string;
  ports: PublishedPort[];
  forwards?: number[];
  mode?: EgressMode;
  rules?: string[];
  /** From the company's policy. */
  ceiling?: Ceiling;
  setupRules?: string[];
  requestRules?: string[];
  git?: string[];
  cooldown?: CooldownView;
  secrets?: { name: string; hosts: string[] }[];
  uploadLimits?: UploadLimits;
  /** `hosts` holds only the metered hosts that are allowed. */
  budget?: BudgetConfig;
  upstreamProxy?: string;
}

export function viewOf(preview: Preview): PlanView {
  const { plan, spec, agent, layout, facts, mask, notices } = preview;
  const { software } = plan;
  const { source, payloads = [] } = layout ?? {};
  const loop = agent?.loop;
  for (const { name, value } of facts.egress.config.secrets) mask.hideVariable(name, value);
  const view = mask.data<PlanView>({
    version: 1,
    name: spec.name,
    runtime: plan.runtime,
    isolation: plan.isolation,
    target: plan.target && { context: plan.target.context, namespace: plan.target.namespace },
    restart: plan.restart,
    image: software.kind === "image" ? software.image : undefined,
    builtFrom: software.kind === "image" ? software.build?.source : undefined,
    tools: facts.tools,
    agent: agent?.agent,
    builtin: loop && { model: loop.model.name, url: loop.model.url, tools: loop.tools, askAbove: loop.askAbove },
    source: source && { repo: source.repo, ref: source.ref, path: source.path },
    setup: spec.setup,
    command: plan.main.argv,
    input: spec.entrypoint ? undefined : agent?.input?.text,
    workdir: plan.main.cwd,
    timeoutMs: spec.timeoutMs,
    resources: plan.resources,
    keepAs: plan.keepAs,
    variables: Object.keys(plan.main.env).sort(),
    // The run's id is shown as RUN, so that two plans of one file are the same.
    mounts: JSON.parse(JSON.stringify(plan.mounts.map(mountView)).replaceAll(plan.runId, "RUN")),
    payloads: [...payloads, ...(spec.payloads ?? [])].map(({ path, content }) => ({
      path,
      bytes: Buffer.byteLength(content),
    })),
    network: networkView(preview),
    origins: preview.origins ?? [],
    notices,
  });
  if (!agent) return view;
  // An agent's command and notices may repeat a variable's value, such as a model's name or address.
  for (const [name, value] of Object.entries(facts.variables)) mask.hideVariable(name, value);
  const command = view.command.map((word, at) =>
    plan.main.argv[at] === spec.agent?.prompt ? word : mask.text(plan.main.argv[at] ?? ""),
  );
  return { ...view, command, notices: mask.data(notices) };
}

function mountView(mount: Mount): MountView {
  if (mount.kind === "hide") return { kind: "hide", target: mount.target };
  const { source, target, readOnly, options } = mount;
  return { kind: "bind", source, target, readOnly, options: options?.length ? options : undefined };
}

function portView({ hostAddress, hostPort, sandboxPort, protocol }: PublishedPort): PublishedPort {
  return { hostAddress, hostPort, sandboxPort, protocol };
}

/** The hosts are keys here, and `VariableMask.data` hides only values. */
function limitsView({ total, perHost }: UploadLimits, mask: VariableMask): UploadLimits {
  const limits = Object.entries(perHost).map(([host, bytes]) => [mask.text(host), bytes]);
  return { total, perHost: Object.fromEntries(limits) };
}

function networkView({ plan: { network }, facts, mask }: Preview): NetworkView {
  const { kind } = network;
  const ports = network.ports.map(portView);
  if (kind !== "gateway") return { kind, ports, name: kind === "existing" ? network.name : undefined };
  const { policy, secrets, uploadLimits, upstreamProxy } = network.gateway;
  const budget = network.gateway.filters?.budget;
  return {
    kind,
    name: network.outerNetwork,
    ports,
    forwards: network.forwards,
    mode: policy.mode,
    rules: policy.rules,
    ceiling: policy.ceiling,
    setupRules: facts.setupList.rules,
    requestRules: policy.requestRules,
    git: network.gateway.filters?.git?.rules,
    cooldown: viewCooldown(network.gateway.filters?.cooldown, policy, facts.setupList.rules),
    secrets: secrets.map(({ name, hosts }) => ({ name, hosts })),
    uploadLimits: uploadLimits && limitsView(uploadLimits, mask),
    budget: budget && { ...budget, hosts: meteredHosts(budget, policyWithFilters(network.gateway)) },
    upstreamProxy: upstreamProxy && withoutCredentials(upstreamProxy),
  };
}
