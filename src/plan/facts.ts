import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { POLICY_FILE } from "../../gateway/policy/spec.js";
import type { AgentFacts, AgentLocation } from "../agents/facts.js";
import { withoutModelKeys } from "../agents/kinds/builtin.js";
import { isBuiltin } from "../agents/request.js";
import { lockFileFor } from "../audit/lock.js";
import { defaultLogFile } from "../audit/store.js";
import { type EgressList, type ListContext, readEgress } from "../egress/list.js";
import { readEnvFiles } from "../host/env-file.js";
import { type Environment, type Folders, foldersOf } from "../host/environment.js";
import { PACKAGE_FILES, packagePath } from "../host/package.js";
import { isWithin, locatorFor, realPath } from "../host/paths.js";
import type { BindMount, PublishedPort } from "../runtimes/plan.js";
import { checkSpec } from "../spec/check-spec.js";
import { imageOptionsOf, isLocked } from "../spec/options.js";
import type { LoadedSpec, RunSpec } from "../spec/spec.js";
import { volumeOf } from "../spec/values.js";
import { type GuardFacts, gatherGuardFacts } from "../workspace/direct/facts.js";
import { type GuardedPath, guarded } from "../workspace/direct/guarded-paths.js";
import type { DraftFacts } from "../workspace/draft/facts.js";
import { readRemotes, readUserGit, type UserGit } from "../workspace/git-settings.js";
import { WORKSPACE_MODULES } from "../workspace/modules.js";
import { budgetOf } from "./budget.js";
import { runsInCluster } from "./choose-runtime.js";
import { type EgressFacts, parsePublishedPort, readEgressFacts } from "./input/egress.js";
import { type LogFacts, readLogFacts } from "./input/log.js";
import { checkMountPoints, isMissingWorkdir, readVolume, readWorkspace, type Workspace } from "./input/volumes.js";
import { PLAN_MODULES } from "./modules.js";
import { ownSettingsGuards, refuseMoved } from "./own-settings.js";
import { underCeiling } from "./policy/ceiling.js";
import { type PolicyFacts, policyFacts } from "./policy/facts.js";
import { readPolicy } from "./policy/read.js";
import { readSoftwareFacts, type SoftwareFacts } from "./software.js";

/** Who is asking for a run, and from where. */
export interface Caller {
  runId: string;
  cwd: string;
  env: Environment;
  /** Whether the program is to have the caller's terminal. */
  terminal: boolean;
  /** Whether there is input for the program. */
  stdin: boolean;
  /** A folder that will be made before the run starts. What is mounted from it is taken to exist. */
  futureFolder?: string;
  /** Whether the sandbox is to idle and take `exec` calls, in place of a main program. */
  session?: boolean;
  /** Whether the agent is to speak the Agent Client Protocol on its streams. */
  speaksAcp?: boolean;
}

/** All that planning needs from outside the spec, so that planning itself is pure. */
export interface HostFacts extends Caller, GuardFacts, SoftwareFacts {
  /** Present on a machine with a company's policy. The other facts are of the spec with its settings. */
  policy?: PolicyFacts;
  folders: Folders;
  logFile: string;
  log: LogFacts;
  invoker: { uid: number; gid: number };
  workspace: Workspace;
  /** Present if the sandbox gets a copy in place of `workspace.mount`. */
  draft?: DraftFacts;
  volumes: BindMount[];
  /** Whether the working folder lies in a mount, and does not exist there. */
  workdirIsMissing: boolean;
  ports: PublishedPort[];
  /** From the env files and the spec, with the real values of secrets. */
  variables: Record<string, string>;
  /** For the built-in agent: the variables with the models' keys, which `variables` then lacks. */
  loopVariables?: Record<string, string>;
  loginPreset?: string;
  envFileNotices: string[];
  service?: ListContext["service"];
  egress: EgressFacts;
  setupList: EgressList;
  userGit: UserGit;
  /** The URLs of the workspace's remotes. They are read only for `--git`. */
  gitRemotes: string[];
  agent?: AgentFacts;
}

/** What a run does: what it asked for, with the settings that the policy imposes. */
export function specInForce(asked: LoadedSpec, { policy }: Pick<HostFacts, "policy">): LoadedSpec {
  return policy ? { ...asked, ...policy.settings } : asked;
}

/** Reads, and changes nothing. */
export async function gatherFacts(asked: LoadedSpec, caller: Caller, findPolicy = readPolicy): Promise<HostFacts> {
  checkSpec(asked);
  const policy = policyFacts(await findPolicy(), asked, caller);
  const spec = specInForce(asked, { policy });
  const locate = locatorFor(caller);
  const folders = foldersOf(caller.env);
  const isFuture = (path: string): boolean => !!caller.futureFolder && isWithin(caller.futureFolder, path);
  const workspace = readWorkspace(spec, folders.home, locate, isFuture);
  const volumes = (spec.volumes ?? []).map((volume) => readVolume(volume, locate, isFuture));
  const mounts = [workspace.mount, ...volumes];
  checkMountPoints(mounts);
  refuseMoved(spec, mounts);
  const { variables, loopVariables, envFileNotices } = readVariables(spec, caller);
  const place = { workspace: realPath(locate(spec.workspace ?? ".")), env: caller.env };
  const userGit = readUserGit(place);
  const given = runsInCluster(spec, caller.env) ? undefined : givenNames(spec, variables);
  const agent = await agentFacts(spec, { ...place, folders, locate, given });
  const context: ListContext = {
    ...caller,
    registries: policy?.registries,
    policyEntries: policy?.settings.egress,
    variables,
    loginPreset: agent?.login?.method.preset,
    service: agent?.service,
  };
  const draft = await draftFacts(spec, caller, workspace.mount.source, agent);
  // A kept draft may have a link where the user has a folder.
  const present = draft && !draft.isNew ? [...draft.mounts, ...volumes] : mounts;
  const egress = await readEgressFacts(spec, context, runsInCluster(spec, caller.env) ? {} : caller.env);
  egress.config = underCeiling(egress.config, policy, spec.probePort);
  const budget = budgetOf(spec, variables, egress.config.policy.rules, agent?.service);
  if (budget) egress.config.filters = { ...egress.config.filters, budget };
  const facts = {
    ...caller,
    policy,
    ...(await readSoftwareFacts(spec, { workspace: place.workspace, folders, locate })),
    folders,
    logFile: spec.auditLog ? locate(spec.auditLog) : defaultLogFile(folders, caller.runId),
    log: await readLogFacts(spec, caller, policy),
    invoker: { uid: process.getuid?.() ?? 1000, gid: process.getgid?.() ?? 1000 },
    workspace,
    draft,
    volumes,
    workdirIsMissing: spec.workdir !== undefined && isMissingWorkdir(spec.workdir, present, isFuture),
    ports: (spec.ports ?? []).map(parsePublishedPort),
    variables,
    loopVariables,
    loginPreset: context.loginPreset,
    envFileNotices,
    service: context.service,
    egress,
    setupList: await readEgress(spec.setupEgress ?? [], context),
    userGit: await userGit,
    agent,
    gitRemotes: spec.git ? readRemotes(locate(spec.workspace ?? "."), folders.home) : [],
  };
  const guards = await gatherGuardFacts({
    ...place,
    project: draft?.project,
    mount: draft ? undefined : workspace.mount,
    volumes,
    hide: spec.hide ?? [],
    guards: pathsToGuard(spec, facts),
    isLocked: isLocked(spec),
    user: facts.userGit,
    home: folders.home,
  });
  return { ...facts, ...guards };
}

/** The variables that have a value in the sandbox. A secret may take its value from the user's environment. */
function givenNames({ secrets = [] }: RunSpec, variables: Record<string, string>): string[] {
  const named = secrets.map((secret) => secret.replace(/@.*/s, "").trim());
  return [...Object.keys(variables).filter((name) => variables[name]), ...named];
}

function readVariables(
  spec: LoadedSpec,
  caller: Caller,
): Pick<HostFacts, "variables" | "loopVariables" | "envFileNotices"> {
  const envFileNotices: string[] = [];
  const fromFiles = readEnvFiles((spec.envFiles ?? []).map(locatorFor(caller)), caller.env, (text) =>
    envFileNotices.push(text),
  );
  const all = { ...(spec.trustedPaths ? {} : fromFiles), ...spec.env };
  if (!isBuiltin(spec.agent)) return { variables: all, envFileNotices };
  return { variables: withoutModelKeys(all, spec.secrets), loopVariables: all, envFileNotices };
}

async function agentFacts(
  spec: RunSpec,
  location: Omit<AgentLocation, "singleFile" | "hasImage">,
): Promise<AgentFacts | undefined> {
  if (!spec.agent) return undefined;
  const { gatherAgentFacts, stockAgent } = await PLAN_MODULES.agents();
  const config = stockAgent(spec.agent.name)
    ? undefined
    : (await PLAN_MODULES.userConfig()).readUserConfig(location.env);
  return gatherAgentFacts(spec.agent, {
    ...location,
    ownAgents: config?.agents,
    singleFile: spec.file !== undefined,
    hasImage: imageOptionsOf(spec).length > 0,
  });
}

async function draftFacts(
  spec: RunSpec,
  { runId, env, session }: Caller,
  workspace: string,
  facts: AgentFacts | undefined,
): Promise<DraftFacts | undefined> {
  const { draft, from, agent, keepAs, name } = spec;
  const resumed = agent?.resume === undefined ? undefined : facts?.conversation;
  if (!draft && from === undefined && !resumed) return undefined;
  // A kept sandbox and a session come back under their name, and go on in the same draft.
  const id = keepAs ?? (session ? name : undefined) ?? runId;
  const query = {
    draft,
    from,
    resumed,
    id,
    workspace,
    folders: foldersOf(env),
    env,
    inCluster: runsInCluster(spec, env),
  };
  return (await WORKSPACE_MODULES.facts()).findDraftFacts(query);
}

/** An agent must be able neither to edit its record nor to widen its next run. */
function pathsToGuard(spec: LoadedSpec, facts: Omit<HostFacts, keyof GuardFacts>): GuardedPath[] {
  const { folders, egress } = facts;
  const locate = locatorFor(facts);
  const envFiles = (spec.envFiles ?? []).map(locate);
  const hidesVariables = egress.config.secrets.length > 0 || spec.setup !== undefined || isBuiltin(spec.agent);
  const lock = spec.auditLog && lockFileFor(facts.logFile);
  const logFolder = facts.policy?.logFolder;
  const always = [
    ...ownSettingsGuards(facts.env),
    guarded(facts.logFile, { guard: "hidden", kind: "unwatched", named: spec.auditLog !== undefined }),
    ...(lock ? [guarded(lock, { guard: "hidden", kind: "unwatched", isFolder: false })] : []),
    ...(hidesVariables ? envFiles : []).map((file) => guarded(file, { guard: "hidden", kind: "secret" })),
    ...(facts.policy ? [dirname(POLICY_FILE), POLICY_FILE].map((path) => guarded(path, { guard: "read-only" })) : []),
    ...(logFolder ? [guarded(logFolder, { guard: "hidden", kind: "unwatched", isFolder: true })] : []),
    ...(spec.signKey ? [guarded(locate(spec.signKey), { guard: "hidden", kind: "secret" })] : []),
    ...(spec.resultFile ? [guarded(locate(spec.resultFile), { guard: "read-only", kind: "unwatched" })] : []),
  ];
  if (!isLocked(spec)) return always;
  const configured = [
    ...envFiles,
    ...egress.files,
    ...facts.setupList.files,
    ...(facts.build?.files ?? []),
    ...(spec.configFiles ?? []).map(locate),
  ];
  const product = PACKAGE_FILES.map((name) => packagePath(name));
  const sources = (spec.volumes ?? []).map((volume) => locate(volumeOf(volume).source));
  const others = [...product, folders.cache, locate(facts.env.HARNESS_COSIGN_KEY || folders.cache)];
  return [
    ...always,
    ...configured.filter((file) => existsSync(file)).map((file) => guarded(file, { guard: "read-only", named: true })),
    ...sources.map((source) => guarded(source, { guard: "links-only", named: true })),
    ...others.filter((path) => existsSync(path)).map((path) => guarded(path, { guard: "read-only" })),
  ];
}
