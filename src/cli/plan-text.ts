import { POLICY_FILE } from "../../gateway/policy/spec.js";
import { formatBytes, formatDuration } from "../audit/wording.js";
import { describeBudget } from "../egress/budget.js";
import { describeCooldown } from "../egress/cooldown.js";
import { readableWord } from "../host/quoting.js";
import type { PublishedPort } from "../runtimes/plan.js";
import { formatMemory } from "../spec/quantities.js";
import type { MountView, NetworkView, PlanView } from "../workflow/plan-view.js";
import { sections, table } from "./output.js";

const NETWORKS: Record<NetworkView["kind"], string> = {
  open: "open: nothing is refused or logged",
  existing: "an existing one: nothing is refused or logged",
  "machine-only": "this machine only",
  gateway: "through the gateway",
};

export function formatPlan(view: PlanView): string {
  const { builtin, source, target, network, resources = {} } = view;
  return sections({
    Name: view.name,
    Runtime: view.runtime,
    Isolation: view.isolation,
    Context: target?.context,
    Namespace: target?.namespace,
    Restart: view.restart,
    Image: view.builtFrom ? `${view.image}, built from ${view.builtFrom} outside the lock` : view.image,
    Tools: view.tools?.join(", "),
    Agent: view.agent,
    Model: builtin && `${builtin.model} at ${builtin.url}, called from outside the sandbox`,
    "Model's tools": builtin && `${builtin.tools}, asking above ${builtin.askAbove}`,
    Source: source && `${source.repo} (${source.ref ?? "default branch"}) -> ${source.path}`,
    "Set-up": view.setup?.trimEnd().split("\n"),
    Command: view.command.map(readableWord).join(" ").split("\n").filter(Boolean),
    Input: view.input?.trimEnd().split("\n"),
    Folder: view.workdir,
    Timeout: view.timeoutMs && formatDuration(view.timeoutMs),
    Memory: resources.memoryBytes && formatMemory(resources.memoryBytes),
    CPUs: resources.cpus?.toString(),
    Processes: resources.maxProcesses?.toString(),
    "Kept as": view.keepAs,
    Variables: filled(view.variables),
    Mounts: view.mounts.map(mountLine),
    Payloads: view.payloads.map(({ path, bytes }) => `${path} (${formatBytes(bytes)})`),
    Network: [NETWORKS[network.kind], network.mode && `mode ${network.mode}`, network.name && `on ${network.name}`]
      .filter(Boolean)
      .join(", "),
    Rules: network.rules?.length === 0 ? "(none)" : network.rules,
    Ceiling: network.ceiling && [`from ${POLICY_FILE}`, ...(network.ceiling.allow ?? []), ...network.ceiling.deny],
    Requests: network.requestRules,
    Git: network.git?.map(gitLine),
    Cooldown: describeCooldown(network.cooldown),
    "Set-up rules": network.setupRules,
    Secrets: network.secrets?.map(({ name, hosts }) => `${name} -> ${hosts.join(", ")}`),
    "Upload caps": capLines(network),
    Budget: network.budget && describeBudget(network.budget),
    Proxy: network.upstreamProxy,
    Ports: network.ports.map(portLine),
    Forwarded: network.forwards?.map((port) => `localhost:${port} -> this machine`),
    Settings: originLines(view),
    Notices: view.notices,
  });
}

function originLines({ origins }: PlanView): string[] {
  const rows = origins.map(({ key, from }) => [key.replace(/^spec\./, ""), `from ${from.map(nearby).join(", ")}`]);
  return rows.length > 0 ? table(rows).split("\n") : [];
}

/** Leaves out the current folder. */
function nearby(place: string): string {
  return place.startsWith(`${process.cwd()}/`) ? place.slice(process.cwd().length + 1) : place;
}

/** Names, as many to a line as fit. */
function filled(names: string[]): string[] {
  return names.join(", ").match(/\S.{0,83}(?= |$)|\S+/g) ?? [];
}

function mountLine(mount: MountView): string {
  if (mount.kind === "hide") return `${mount.target} (hidden)`;
  return `${mount.source} -> ${mount.target}${mount.readOnly ? " (read-only)" : ""}`;
}

/** A rule may be masked in part, so it is not parsed again. */
function gitLine(rule: string): string {
  const [, repository, branches] = /^(.*?\/[^:]*):(.*)$/.exec(rule) ?? [];
  return branches ? `${repository}: fetch, and push to ${branches}` : `${rule}: fetch`;
}

function capLines({ uploadLimits }: NetworkView): string[] {
  const { total, perHost = {} } = uploadLimits ?? {};
  const byHost = Object.entries<number>(perHost).map(([host, bytes]) => `${formatBytes(bytes)} to ${host}`);
  return total === undefined ? byHost : [`${formatBytes(total)} in all`, ...byHost];
}

function portLine({ hostAddress, hostPort, sandboxPort, protocol }: PublishedPort): string {
  return `${hostPort}${hostAddress ? ` on ${hostAddress}` : ""} -> ${sandboxPort}/${protocol}`;
}
