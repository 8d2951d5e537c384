import { join, posix } from "node:path";
import type { GatewayConfig } from "../../gateway/protocol/config.js";
import { type AgentPlan, planAgent } from "../agents/plan.js";
import { cooldownInstructions } from "../egress/cooldown.js";
import { gitInstructions, gitRewrites } from "../egress/git.js";
import { EMPTY_AUTO } from "../egress/list.js";
import { credentialsOf, PROVIDERS } from "../egress/providers.js";
import { invalidInput } from "../errors.js";
import { isWithin } from "../host/paths.js";
import { can } from "../runtimes/catalog.js";
import type { Mount, Plan, Program, SandboxFile } from "../runtimes/plan.js";
import type { RuntimeFacts } from "../runtimes/runtime.js";
import { isLocked } from "../spec/options.js";
import { memoryBytes } from "../spec/quantities.js";
import type { LoadedSpec, RunSpec } from "../spec/spec.js";
import { planMounts } from "../workspace/direct/mounts.js";
import type { GitSetting } from "../workspace/git-config.js";
import { credentialHelpers, seedGit } from "../workspace/git-settings.js";
import { checkMetered, limitsOf } from "./budget.js";
import { refuseUnsupported } from "./choose-runtime.js";
import { type HostFacts, specInForce } from "./facts.js";
import { withPlaceholders } from "./input/secrets.js";
import { mountHolding } from "./input/volumes.js";
import { planModelGateway, planNetwork, shareUploadCaps } from "./network.js";
import { planPod } from "./pod.js";
import { ceilingNotices } from "./policy/ceiling.js";
import { checkPlan, checkRuntime, type PlanOrigins } from "./policy/check.js";
import { checkSize, planMain, planSetup } from "./programs.js";
import { planProxyVariables } from "./proxy-variables.js";
import { planSoftware } from "./software.js";
import { planLinks, planReview, type Review } from "./workspace.js";

export interface PlannedRun {
  plan: Plan & { main: Program };
  agent?: AgentPlan;
  /** For the built-in agent's calls, which do not come from the sandbox. */
  modelGateway?: GatewayConfig;
  /** The working folder on this machine, if it must be created before the sandbox. */
  newFolder?: string;
  review: Review;
  /** What the user is told before the sandbox starts. */
  notices: string[];
}

/** Makes every choice about a run. Pure: it reads nothing but its arguments, and changes nothing. */
export function plan(asked: LoadedSpec, facts: HostFacts, runtime: RuntimeFacts): PlannedRun {
  const { policy } = facts;
  if (!policy) return planRun(asked, facts, runtime);
  checkRuntime(policy, runtime.name, facts.env);
  const planned = planRun(specInForce(asked, facts), facts, runtime);
  checkPlan(policy, planned.plan, originsOf(asked, facts, planned.agent));
  const { network } = planned.plan;
  const beyond = network.kind === "gateway" ? ceilingNotices(network.gateway, facts.setupList.rules) : [];
  return { ...planned, notices: [...policy.notices, ...beyond, ...planned.notices] };
}

function originsOf({ seed }: LoadedSpec, { draft, policy }: HostFacts, agent: AgentPlan | undefined): PlanOrigins {
  const own = [...(draft?.mounts ?? []), ...(agent?.mounts ?? [])];
  return {
    copied: [draft?.project, policy?.localRepository].filter((path) => path !== undefined),
    ownFolders: [
      ...own.flatMap((mount) => (mount.kind === "bind" ? [mount.source] : [])),
      ...(seed && policy ? [policy.checkoutFolder] : []),
    ],
  };
}

function planRun(spec: LoadedSpec, facts: HostFacts, runtime: RuntimeFacts): PlannedRun {
  const inCluster = can(runtime.name, "cluster");
  // A pod's only mounts are its source's, which are copied in. The loader has refused any others.
  const asked = inCluster ? { ...spec, workspace: undefined, volumes: undefined } : spec;
  refuseUnsupported(asked, runtime.name, facts.session ? ["sessions"] : []);
  const variables = withPlaceholders(facts.variables, facts.egress.config.secrets);
  const agent = planAgentOf(spec, facts, variables);
  const { lacksKey = false, loop, model } = agent ?? {};
  const pod = inCluster ? planPod(spec, facts, agent) : undefined;
  const shared = shareUploadCaps(facts, agent);
  const { network, notices: networkNotices } = planNetwork({
    spec,
    facts: shared.facts,
    runtime,
    model: loop ? undefined : model,
    lacksKey,
  });
  if (network.kind === "gateway") networkNotices.push(...checkMetered(network.gateway, agent, facts.policy));
  const wanted = [
    ...(facts.draft?.mounts ?? [facts.workspace.mount, ...facts.outerRepository.mounts]),
    ...(agent?.mounts ?? []),
    ...facts.volumes,
  ];
  const { mounts, notices: mountNotices } = planMounts(wanted, facts.guardedPaths);
  // A pod fills its own folders, and its container runtime creates a missing one.
  const newFolder = facts.workdirIsMissing && !inCluster ? hostPathOf(spec.workdir ?? "", mounts) : undefined;
  if (newFolder) mountNotices.push(`The working folder ${spec.workdir} does not exist, so it is created.`);
  const git = seedGit(facts.userGit, gitSettingsOf(facts), facts.coveredInGit);
  const proxy = planProxyVariables(spec, facts);
  networkNotices.push(...proxy.notices);
  const finished = (program: Program): Program =>
    checkSize({ ...program, env: { ...git.env, ...proxy.env, ...program.env } });
  // Without a key `auto` allows nothing, and the agent's own notice already says that the key is missing.
  const warnings = [
    ...(spec.notices ?? []),
    ...facts.envFileNotices,
    ...facts.egress.list.warnings,
    ...facts.setupList.warnings,
  ].filter((warning) => !(lacksKey || loop) || warning !== EMPTY_AUTO);
  const files = [
    // A file that the user mounts wins over one that is generated for the agent.
    ...[...git.files, ...(agent?.files ?? [])].filter((file) => !mountHolding(file.path, facts.volumes)),
    ...(spec.payloads ?? []).map((payload) => checkPayload(payload, mounts)),
  ];
  const links = planLinks(spec, facts, mounts, files);
  return {
    plan: {
      runId: facts.runId,
      runtime: runtime.name,
      isolation: spec.isolation?.trim().replace(/^gvisor$/i, "gvisor"),
      software: planSoftware(spec, facts, softwareOf(spec, agent), facts.agent?.agent.package),
      user: userOf(facts, runtime),
      mounts,
      files,
      links,
      workdir: outsideMounts(spec.workdir, mounts, links),
      forbiddenPaths: facts.policy && [...new Set([...facts.policy.forbiddenPaths, ...facts.policy.privatePaths])],
      network,
      resources: resourcesOf(spec),
      setup:
        spec.setup === undefined ? undefined : finished(planSetup(spec.setup, spec.workdir ?? facts.draft?.workdir)),
      main: finished(planMain(spec, facts, variables, agent)),
      keepAs: spec.keepAs,
      target: spec.target,
      restart: spec.restart,
      pod,
    },
    agent,
    modelGateway: planModelGateway(shared.facts, agent),
    newFolder,
    review: planReview(spec, facts, inCluster),
    notices: [
      ...new Set([
        ...warnings,
        ...networkNotices,
        ...shared.notices,
        ...facts.guardNotices,
        ...(facts.build?.notices ?? []),
        ...mountNotices,
        ...(agent?.notices ?? []),
        ...loginNotices(spec, agent),
      ]),
    ],
  };
}

/** Set-up shares the sandbox's mounts, and often runs other people's install scripts. */
function loginNotices({ setup }: RunSpec, agent: AgentPlan | undefined): string[] {
  if (!agent?.login || setup === undefined) return [];
  return ["The set-up command gets none of your variables, but it can read your subscription's login."];
}

/** The built-in agent needs nothing in the sandbox but a shell. */
function softwareOf(spec: LoadedSpec, agent: AgentPlan | undefined): string {
  return agent && !agent.loop ? agent.software : (spec.softwareOf ?? "shell");
}

/** All that git in the sandbox is told, beside the user's identity and ignore list. */
function gitSettingsOf({ egress, gitRemotes }: HostFacts): GitSetting[] {
  return [...credentialHelpers(egress.config.secrets), ...gitRewrites(egress.config.filters?.git, gitRemotes)];
}

function planAgentOf(spec: RunSpec, facts: HostFacts, variables: Record<string, string>): AgentPlan | undefined {
  if (!spec.agent || !facts.agent) return undefined;
  const { terminal, stdin } = facts;
  const named = [...Object.keys(spec.env ?? {}), ...facts.egress.config.secrets.map(({ name }) => name)];
  const keys = [...PROVIDERS.flatMap(credentialsOf), ...(facts.agent.agent.service?.keys ?? [])];
  const namesKey = keys.some((name) => named.includes(name));
  const offersKeys = Boolean(spec.envFiles?.length) || namesKey;
  const [request, metered] = [{ ...spec.agent, ...limitsOf(spec) }, facts.egress.config.filters?.budget];
  const input = { request, metered, variables, offersKeys, terminal, pipedStdin: stdin, locked: isLocked(spec) };
  const { git, cooldown } = facts.egress.config.filters ?? {};
  const instructions = [gitInstructions(git), cooldownInstructions(cooldown)].filter(Boolean).join("\n\n");
  if (facts.loopVariables) {
    const secrets = facts.egress.config.secrets.map(({ name, value }) => [name, value]);
    input.variables = { ...facts.loopVariables, ...Object.fromEntries(secrets) };
  }
  const exported = keys.filter((name) => facts.env[name]);
  return planAgent({ ...input, exported, acp: facts.speaksAcp, instructions: instructions || undefined }, facts.agent);
}

function resourcesOf({ memory, cpus, maxProcesses }: RunSpec): Plan["resources"] {
  const limits = { memoryBytes: memory === undefined ? undefined : memoryBytes(memory), cpus, maxProcesses };
  return Object.values(limits).some((limit) => limit !== undefined) ? limits : undefined;
}

/** Chosen so that files made in the sandbox belong to the user outside it. */
function userOf({ invoker, workspace }: HostFacts, runtime: RuntimeFacts): Plan["user"] {
  if (runtime.rootless) return { uid: 0, gid: 0 };
  return invoker.uid === 0 ? workspace.owner : invoker;
}

/** Docker would create a missing working folder as root, and bubblewrap would fail. So harness creates it, as the user. */
function hostPathOf(workdir: string, mounts: Mount[]): string {
  const mount = mountHolding(workdir, mounts);
  if (mount?.kind === "bind" && !mount.readOnly) return join(mount.source, posix.relative(mount.target, workdir));
  throw invalidInput(
    `The working folder ${workdir} does not exist, and its mount is read-only.`,
    "Create it, or check the path.",
  );
}

function outsideMounts(workdir: string | undefined, mounts: Mount[], links: Plan["links"] = []): string | undefined {
  const path = posix.resolve(workdir ?? "/");
  const isProvided = path === "/" || mountHolding(path, mounts) || links.some((link) => isWithin(link.path, path));
  return isProvided ? undefined : path;
}

function checkPayload(payload: SandboxFile, mounts: Mount[]): SandboxFile {
  if (!posix.isAbsolute(payload.path)) {
    throw invalidInput(`A payload cannot go to "${payload.path}".`, "Give an absolute path, such as /tmp/input.txt.");
  }
  const file = { ...payload, path: posix.normalize(payload.path) };
  const mount = mountHolding(file.path, mounts);
  if (!mount) return file;
  throw invalidInput(
    `The payload ${file.path} would be written to your own files, through the mount at ${mount.target}.`,
    "Choose a path outside the mounts.",
  );
}
