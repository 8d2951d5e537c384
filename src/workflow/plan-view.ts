/** What `harness plan` shows. Fields are picked one by one, so that nothing added to a plan can leak through it. */
import type { EgressMode } from "../../gateway/policy/spec.js";
import type { UploadLimits } from "../../gateway/protocol/config.js";
import { withoutCredentials } from "../plan/input/egress.js";
import type { Mount, NetworkPlan, PublishedPort, RuntimeName } from "../runtimes/plan.js";
import type { RunSpec } from "../spec/spec.js";
import type { Preview } from "./preview.js";
import type { VariableMask } from "./variables.js";

export interface PlanView
  extends Pick<RunSpec, "name" | "image" | "setup" | "timeoutMs" | "keepAs" | "target" | "restart"> {
  version: 1;
  runtime: RuntimeName;
  agent?: string;
  source?: { repo: string; ref?: string; path: string };
  command: string[];
  /** A prompt that the agent gets on its standard input. */
  input?: string;
  workdir: string;
  /** Names only. */
  variables: string[];
  mounts: MountView[];
  payloads: { path: string; bytes: number }[];
  network: NetworkView;
  notices: string[];
}

export type MountView =
  | { kind: "bind"; source: string; target: string; readOnly: boolean; options?: string[] }
  | { kind: "hide"; target: string };

export interface PortView {
  hostAddress?: string;
  hostPort: number;
  sandboxPort: number;
  protocol: "tcp" | "udp";
}

export interface NetworkView {
  kind: NetworkPlan["kind"];
  name?: string;
  ports: PortView[];
  mode?: EgressMode;
  rules?: string[];
  setupRules?: string[];
  requestRules?: string[];
  secrets?: { name: string; hosts: string[] }[];
  uploadLimits?: UploadLimits;
  upstreamProxy?: string;
}

export function viewOf(preview: Preview): PlanView {
  const { plan, spec, agent, layout, facts, mask, notices } = preview;
  const { source, payloads = [] } = layout ?? {};
  for (const { name, value } of facts.egress.config.secrets) mask.hideVariable(name, value);
  const view = mask.data<PlanView>({
    version: 1,
    name: spec.name,
    runtime: plan.runtime,
    target: plan.target && { context: plan.target.context, namespace: plan.target.namespace },
    restart: plan.restart,
    image: spec.image,
    agent: agent?.agent,
    source: source && { repo: source.repo, ref: source.ref, path: source.path },
    setup: spec.setup,
    command: plan.main.argv,
    input: spec.entrypoint ? undefined : agent?.input?.text,
    workdir: plan.main.cwd,
    timeoutMs: spec.timeoutMs,
    keepAs: plan.keepAs,
    variables: Object.keys(plan.main.env).sort(),
    // Every run has another id, and two plans of one file should not differ.
    mounts: JSON.parse(JSON.stringify(plan.mounts.map(mountView)).replaceAll(plan.runId, "RUN")),
    payloads: [...payloads, ...(spec.payloads ?? [])].map(({ path, content }) => ({
      path,
      bytes: Buffer.byteLength(content),
    })),
    network: networkView(preview),
    notices,
  });
  if (!agent) return view;
  // Only an agent's recipe copies variables, such as a model's name or address, into its command and notices.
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

function portView({ hostAddress, hostPort, sandboxPort, protocol }: PublishedPort): PortView {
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
  return {
    kind,
    name: network.outerNetwork,
    ports,
    mode: policy.mode,
    rules: policy.rules,
    setupRules: facts.setupList.rules,
    requestRules: policy.requestRules,
    secrets: secrets.map(({ name, hosts }) => ({ name, hosts })),
    uploadLimits: uploadLimits && limitsView(uploadLimits, mask),
    upstreamProxy: upstreamProxy && withoutCredentials(upstreamProxy),
  };
}
