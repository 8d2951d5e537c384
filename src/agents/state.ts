/**
 * Plans what an agent's home holds. An interactive run gets the project's state. A one-shot run gets at most a folder
 * for its own conversation, so that an unattended agent can neither read that state nor plant files for a later
 * run. Either gets the subscription login that it is to use.
 */
import { basename, dirname, join, posix, relative } from "node:path";
import { HarnessError, invalidInput } from "../errors.js";
import { isWithin } from "../host/paths.js";
import { type BindMount, type Mount, SANDBOX_HOME, type SandboxFile } from "../runtimes/plan.js";
import type { Agent, LaunchOptions, StateSettings } from "./agent.js";
import type { AgentFacts } from "./facts.js";
import { LOGIN_IN_HOME } from "./login.js";
import type { Conversation, Project } from "./project.js";
import { type AgentRequest, isBuiltin } from "./request.js";

export interface HomePlan {
  mounts: Mount[];
  state?: KeptState;
  conversation?: Conversation;
  /** The conversation of which `conversation` starts as a copy. */
  origin?: Conversation;
  resume?: LaunchOptions["resume"];
}

/** What must exist on the user's machine before the sandbox starts. */
export interface KeptState {
  project: Project;
  /** A folder comes before what lies in it. */
  entries: StateEntry[];
  /** With the path on the user's machine. */
  settings?: StateSettings;
}

export interface StateEntry {
  path: string;
  isFolder: boolean;
  /** Whether an earlier sandbox could have put something else in its place. */
  exposed: boolean;
}

export function planHome(agent: Agent, request: AgentRequest, facts: AgentFacts): HomePlan {
  const { kept, ...conversation } = planKept(agent, request, facts);
  const skills = request.skills === false ? [] : facts.skills.map(({ source, path }) => bind(source, path, true));
  const context = request.contextFiles === false ? [] : contextMounts(agent, facts);
  const login = facts.login ? [bind(facts.login.folder, LOGIN_IN_HOME, false)] : [];
  // The built-in agent keeps its conversation from outside the sandbox.
  const mounts = [...(isBuiltin(request) ? [] : kept), ...skills, ...context, ...login].sort(
    (one, other) => one.target.length - other.target.length,
  );
  if (!facts.project || kept.length === 0) return { mounts, ...conversation };
  return {
    mounts,
    ...conversation,
    state: { project: facts.project, entries: entriesFor(kept, skills, context) },
  };
}

/** If the run keeps the settings' folder, they are merged into the file there. Otherwise they become a new file. */
export function planSettings(
  settings: StateSettings | undefined,
  { mounts, state }: Pick<HomePlan, "mounts" | "state">,
): { state?: KeptState; files: SandboxFile[] } {
  if (!settings) return { state, files: [] };
  const { path, values } = settings;
  const folder = mounts.find(({ target }) => target === posix.dirname(path));
  if (!state || folder?.kind !== "bind") return { state, files: [{ path, content: JSON.stringify(values) }] };
  return { state: { ...state, settings: { path: join(folder.source, posix.basename(path)), values } }, files: [] };
}

function planKept(
  agent: Agent,
  request: AgentRequest,
  facts: AgentFacts,
): Omit<HomePlan, "mounts"> & { kept: BindMount[] } {
  const { project, conversation, fork } = facts;
  const interactive = request.prompt === undefined;
  if (request.resume !== undefined && (request.ephemeral || !project)) {
    throw invalidInput(
      "--resume needs kept state, and a run with --ephemeral or --file has none.",
      "Leave one of them out.",
    );
  }
  if (request.ephemeral || !project) return { kept: [] };
  if (agent.conversations && conversation && fork) {
    const { used, session } = conversation;
    const kept = [bind(fork.folder, agent.conversations, false)];
    return { kept, conversation: { ...fork, used, session }, origin: conversation, resume: { id: session } };
  }
  const isNew = (request.json || (interactive && isBuiltin(request))) && request.resume === undefined;
  if (agent.conversations && conversation && (conversation.exists || isNew)) {
    const kept = [bind(conversation.folder, agent.conversations, false)];
    return { kept, conversation, resume: conversation.exists ? { id: conversation.session } : undefined };
  }
  if (interactive && !isBuiltin(request))
    return { kept: projectMounts(agent, project), resume: ownConversation(agent, request) };
  if (request.resume === undefined) return { kept: [] };
  throw new HarnessError("not-found", `This workspace has no ${agent.name} conversation ${request.resume}.`, {
    fix: 'Give the "conversation" of an earlier --json run, in the same folder and with the same agent.',
  });
}

/** A conversation in the agent's own history, which harness cannot copy. */
function ownConversation({ name, forks }: Agent, { resume: id, fork }: AgentRequest): LaunchOptions["resume"] {
  if (!fork || forks) return id ? { id, fork } : undefined;
  throw new HarnessError("unsupported", `${name} cannot fork a conversation of its own history.`, {
    fix: 'Give the "conversation" of an earlier --json run, or leave --fork out.',
  });
}

function projectMounts(agent: Agent, project: Project): BindMount[] {
  const own = { ".local/share/mise": "mise", ".local/state/mise": "mise-state", ...agent.state };
  const mounts = [
    bind(join(project.folder, "xdg_config"), ".config", false),
    ...Object.entries(own).map(([path, folder]) => bind(join(project.folder, agent.name, folder), path, false)),
  ];
  // A folder that is also visible inside another mount is mounted there too, so that the agent cannot replace it with a
  // link.
  const pins = mounts.flatMap((inner) =>
    mounts
      .filter((outer) => outer.source === dirname(inner.source))
      .map((outer) => ({ ...inner, target: posix.join(outer.target, basename(inner.source)) })),
  );
  return [...mounts, ...pins];
}

function contextMounts({ context }: Agent, { contextFiles }: AgentFacts): BindMount[] {
  if (!context) return [];
  const nameOf = (path: string): string => (contextFiles.length === 1 && context.reads) || basename(path);
  return contextFiles.map(({ source, path }) => bind(source, posix.join(context.folder, nameOf(path)), true));
}

/** The kept folders and their mount points. harness creates them, since an engine would do so as root and follow links. */
function entriesFor(kept: BindMount[], folders: BindMount[], files: BindMount[]): StateEntry[] {
  const mountPoints = (mounts: BindMount[]): string[] =>
    mounts.flatMap(({ target }) => {
      const outer = kept.find((candidate) => candidate.target === posix.dirname(target));
      return outer ? [join(outer.source, relative(outer.target, target))] : [];
    });
  const entry = (path: string, isFolder: boolean): StateEntry => ({
    path,
    isFolder,
    exposed: kept.some(({ source }) => source !== path && isWithin(source, path)),
  });
  const folderPaths = new Set([...kept.map(({ source }) => source), ...mountPoints([...kept, ...folders])]);
  return [
    ...[...folderPaths].sort().map((path) => entry(path, true)),
    ...mountPoints(files).map((path) => entry(path, false)),
  ];
}

function bind(source: string, pathInHome: string, readOnly: boolean): BindMount {
  return { kind: "bind", source, target: posix.join(SANDBOX_HOME, pathInHome), readOnly };
}
