import {
  compilePolicy,
  decide,
  entryFor,
  MACHINE_HOST,
  parseHost,
  parseTarget,
  TLS_PORT,
} from "../../gateway/policy/index.js";
import type { PolicySpec } from "../../gateway/policy/spec.js";
import type { GatewayConfig } from "../../gateway/protocol/config.js";
import type { ModelSettings } from "../agents/agent.js";
import type { AgentPlan } from "../agents/plan.js";
import { cooldownWarnings } from "../egress/cooldown.js";
import { gitWarnings } from "../egress/git.js";
import { EMPTY_AUTO } from "../egress/list.js";
import { opensWholeMachine } from "../egress/machine.js";
import { HarnessError, invalidInput } from "../errors.js";
import { can } from "../runtimes/catalog.js";
import type { GatewayNetwork, NetworkPlan } from "../runtimes/plan.js";
import type { RuntimeFacts } from "../runtimes/runtime.js";
import { isLocked, OPTIONS } from "../spec/options.js";
import { nameOf } from "../spec/row.js";
import type { RunSpec } from "../spec/spec.js";
import { withModelMetered } from "./budget.js";
import type { HostFacts } from "./facts.js";
import { idleCapNotices, machineEntries } from "./input/egress.js";
import { entriesBeyond } from "./policy/ceiling.js";
import { deniedByPolicy, policySays } from "./policy/policy.js";

/** LM Studio's, for a run that names no model server. */
const DEFAULT_MODEL_PORT = 1234;

export function learnNotice({ ceiling }: PolicySpec): string {
  const effect = ceiling
    ? policySays("still holds: unlisted public hosts are let through only if it allows them")
    : "This run is not locked: unlisted public hosts are let through.";
  return `${effect} Afterwards, run \`harness audit suggest\`.`;
}

const FORWARD_NOTICE =
  "--forward needs the gateway, so this run has one. Public hosts are let through; private ones and raw TCP need --egress.";

interface Situation {
  spec: RunSpec;
  facts: HostFacts;
  runtime: RuntimeFacts;
  model: AgentPlan["model"];
  lacksKey: boolean;
}

interface PlannedNetwork {
  network: NetworkPlan;
  notices: string[];
}

export function planNetwork(situation: Situation): PlannedNetwork {
  const { spec, facts } = situation;
  if (!isLocked(spec)) return planUnlocked(situation);
  const { list, config } = facts.egress;
  if (list.localOnly) checkLocalOnly(situation);
  if (opensWholeMachine(facts.setupList)) {
    throw invalidInput("--setup-egress cannot open the whole machine.", `Name a port, as in ${MACHINE_HOST}:8080.`);
  }
  if (opensWholeMachine(list)) return planWithMachine(situation);
  const network = throughGateway(situation, config.policy.rules);
  return { network, notices: gatewayNotices(situation, network.gateway) };
}

/** The gateway of the built-in agent's own calls. It allows only the model, and all that restricts the run holds there too. */
export function planModelGateway({ egress }: HostFacts, agent: AgentPlan | undefined): GatewayConfig | undefined {
  if (!agent?.loop || !agent.model) return undefined;
  const { model } = agent;
  const { policy, filters } = egress.config;
  const entry = entryFor(model.host, model.port);
  if (policy.ceiling && entriesBeyond(policy.ceiling, [entry]).length > 0)
    throw deniedByPolicy(`does not allow the model's host ${entry}`, "Choose a model on a host that it allows.");
  refuseStraySecret(egress.config, agent.loop.model);
  const rules = [entry, ...policy.rules.filter((rule) => rule.startsWith("!"))];
  const own = { ...policy, mode: "enforce" as const, rules, requestRules: [] };
  return withModelMetered({ ...egress.config, policy: own, secrets: [], filters: { budget: filters?.budget } }, model);
}

/** The built-in agent sends the real key, and a secret may go only to its own hosts. */
function refuseStraySecret({ secrets, policy }: GatewayConfig, { key, url }: ModelSettings): void {
  const secret = secrets.find(({ value }) => value === key.trim());
  if (!secret) return;
  const { origin, protocol, host } = new URL(url);
  const target = protocol === "https:" && parseTarget(host, TLS_PORT);
  const hosts = compilePolicy({ ...policy, mode: "enforce", rules: secret.hosts, requestRules: [] });
  if (target && decide(hosts, target).allowed) return;
  throw invalidInput(
    `The secret ${secret.name} may go only to ${secret.hosts.join(", ")}, but the model is at ${origin}.`,
    "Check the model's address. If it is right, add its host to --secret.",
  );
}

/** The built-in agent's calls and the sandbox pass two gateways, which count apart. Each gets half of a cap that both use. */
export function shareUploadCaps(
  facts: HostFacts,
  agent: AgentPlan | undefined,
): { facts: HostFacts; notices: string[] } {
  const { config } = facts.egress;
  const host = agent?.loop && parseHost(agent.model?.host ?? "");
  const { total, perHost = {} } = config.uploadLimits ?? {};
  if (!host || (total === undefined && !Object.hasOwn(perHost, host))) return { facts, notices: [] };
  const half = (bytes: number): number => Math.floor(bytes / 2);
  const hosts = Object.entries(perHost).map(([name, bytes]) => [name, name === host ? half(bytes) : bytes]);
  const uploadLimits = { total: total && half(total), perHost: Object.fromEntries(hosts) };
  return {
    facts: { ...facts, egress: { ...facts.egress, config: { ...config, uploadLimits } } },
    notices: ["builtin's model calls and the sandbox each get half of the upload cap."],
  };
}

function planUnlocked(situation: Situation): PlannedNetwork {
  const { spec, facts, runtime } = situation;
  const { forwards } = facts.egress;
  const canBeOpen = can(runtime.name, "openNetwork");
  if (!canBeOpen || forwards.length > 0) {
    const network = throughGateway(situation, machineEntries(forwards));
    const gateway: GatewayConfig = { ...network.gateway, policy: { ...network.gateway.policy, mode: "open" } };
    return { network: { ...network, gateway }, notices: canBeOpen ? [FORWARD_NOTICE] : [] };
  }
  const idle = (["maxUpload", "upstreamProxy", "gatewayNetwork", "gatewayCa"] as const).find(
    (key) => spec[key]?.length && !(key === "upstreamProxy" && spec.network !== undefined),
  );
  if (idle)
    throw invalidInput(`${nameOf(OPTIONS[idle])} needs a gateway.`, "Add --egress LIST, or --egress-mode learn.");
  const { ports } = facts;
  if (spec.network === undefined) {
    return {
      network: { kind: "open", ports, machinePorts: modelPorts(situation), pool: facts.egress.pool },
      notices: [],
    };
  }
  const warning = "--network host gives the sandbox this machine's own network, with every service on its loopback.";
  return {
    network: { kind: "existing", name: spec.network, ports },
    notices: spec.network === "host" ? [warning] : [],
  };
}

/** For an allowlist that opens the whole of the user's machine: `none`, or the machine's name without a port. */
function planWithMachine(situation: Situation): PlannedNetwork {
  const { facts, runtime, spec } = situation;
  const { list, pool, config, forwards } = facts.egress;
  const rules = config.policy.rules.filter((rule) => rule !== MACHINE_HOST);
  const [modelPort = DEFAULT_MODEL_PORT] = modelPorts(situation);
  const named = rules.flatMap((rule) => parseTarget(rule) ?? []).filter(({ host }) => host === MACHINE_HOST);
  const machinePorts = [...new Set([modelPort, ...named.map(({ port }) => port)])];
  const entries = machineEntries(machinePorts);

  // A cap or a budget counts only what passes the gateway, a cooldown holds only there, and a forward is logged there.
  const hasLocalRegistry = config.filters?.cooldown?.hosts.some((entry) => entry.startsWith(`${MACHINE_HOST}:`));
  const needsGateway = config.uploadLimits || config.filters?.budget || hasLocalRegistry || forwards.length > 0;
  if (!runtime.bridgesToMachine || needsGateway || facts.policy) {
    const network = throughGateway(situation, [...rules, ...entries]);
    const notice = `This run has no direct way to your machine. The gateway relays only ${entries.join(", ")}.`;
    return { network, notices: [notice, ...gatewayNotices(situation, network.gateway)] };
  }
  const notice = `The sandbox reaches all of this machine, and that traffic is not logged. Tighter: --egress ${entries.join(",")}`;
  if (list.localOnly && !spec.setupEgress?.length) {
    return { network: { kind: "machine-only", pool, machinePorts, ports: tcpPorts(facts) }, notices: [notice] };
  }
  const network = { ...throughGateway(situation, config.policy.rules), directToMachine: { machinePorts } };
  return { network, notices: [notice, ...gatewayNotices(situation, network.gateway)] };
}

function checkLocalOnly({ spec, facts, model }: Situation): void {
  const { secrets, policy } = facts.egress.config;
  const [rival] =
    Object.entries({
      "a secret": secrets.length > 0,
      "--allow-request": policy.requestRules.length > 0,
      [`--egress-mode ${policy.mode}`]: policy.mode !== "enforce",
      "--cooldown": spec.cooldown !== undefined && !spec.setupEgress?.length && !facts.policy,
      "--gateway-network": spec.gatewayNetwork !== undefined && !spec.setupEgress?.length,
      [`a model on ${model?.host}`]: model !== undefined && model.host !== MACHINE_HOST && model.local,
    }).find(([, present]) => present) ?? [];
  if (rival) {
    throw invalidInput(
      `--egress none reaches only your machine, so it cannot go with ${rival}.`,
      `Remove none. To keep a port of your machine, list ${MACHINE_HOST}:PORT.`,
    );
  }
}

function throughGateway({ spec, facts, model }: Situation, rules: string[]): GatewayNetwork {
  const { pool, config } = facts.egress;
  const modelRules = model?.local ? [entryFor(model.host, model.port)] : [];
  const policy = { ...config.policy, rules: [...new Set([...rules, ...modelRules])] };
  return {
    kind: "gateway",
    pool,
    gateway: withModelMetered({ ...config, policy }, model),
    forwards: forwardedPorts(facts),
    outerNetwork: spec.gatewayNetwork,
    ports: tcpPorts(facts),
  };
}

function modelPorts({ model }: Situation): number[] {
  return model?.host === MACHINE_HOST && model.local ? [model.port] : [];
}

function forwardedPorts({ ports, egress: { forwards } }: HostFacts): number[] | undefined {
  const both = ports.find(({ sandboxPort }) => forwards.includes(sandboxPort));
  if (!both) return forwards.length > 0 ? forwards : undefined;
  throw invalidInput(
    `Port ${both.sandboxPort} of the sandbox cannot be both forwarded and published.`,
    "Use --forward for a server on your machine, and --port for one in the sandbox.",
  );
}

function tcpPorts({ ports }: HostFacts): HostFacts["ports"] {
  const udp = ports.find(({ protocol }) => protocol === "udp");
  if (!udp) return ports;
  throw new HarnessError("unsupported", `UDP port ${udp.sandboxPort} cannot be published from a sealed network.`, {
    fix: "Publish a TCP port, or run on Docker without --egress.",
  });
}

function gatewayNotices({ spec, facts, model, lacksKey }: Situation, gateway: GatewayConfig): string[] {
  const { policy, secrets } = gateway;
  // What a policy imposes on every run is often idle in one of them.
  const notices = facts.policy?.maxUpload ? [] : idleCapNotices(gateway, facts.setupList.rules);
  notices.push(...gitWarnings(gateway.filters?.git, [...policy.rules, ...facts.setupList.rules]));
  notices.push(
    ...cooldownWarnings(facts.policy?.cooldown ? undefined : gateway.filters?.cooldown, policy, facts.setupList.rules),
  );
  if (policy.mode === "learn") notices.push(learnNotice(policy));
  // The agent has already asked for a key, and with one the notices below would not apply.
  if (lacksKey && facts.egress.list.warnings.includes(EMPTY_AUTO)) return notices;
  if (spec.hideKeys && facts.agent?.login)
    notices.push("--hide-keys does not cover your subscription's login: the sandbox can read it.");
  else if (spec.hideKeys && secrets.length === 0 && !facts.loopVariables)
    notices.push("No key is hidden: the sandbox's variables hold no known one.");
  const target = model && parseTarget(model.host, model.port);
  const verdict = target && decide(compilePolicy(policy), target);
  if (target && verdict?.reason === "denied-by-policy") {
    notices.push(policySays(`does not allow the model's host, ${entryFor(target.host, target.port)}`));
  } else if (target && policy.mode === "enforce" && !verdict?.allowed) {
    const entry = entryFor(target.host, target.port);
    notices.push(`The model's host ${target.host} is not on the allowlist. Add the entry ${entry}.`);
  }
  return notices;
}
