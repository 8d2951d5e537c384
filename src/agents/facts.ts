import { randomUUID } from "node:crypto";
import { type Stats, statSync } from "node:fs";
import { join } from "node:path";
import type { Service } from "../egress/providers.js";
import type { Environment, Folders } from "../host/environment.js";
import { realPath } from "../host/paths.js";
import type { SandboxFile } from "../runtimes/plan.js";
import type { Agent } from "./agent.js";
import { readAttachments } from "./attachments.js";
import { findAgent } from "./catalog.js";
import { credentialNames } from "./keys.js";
import { isSignedIn, type Login, loginOf } from "./login.js";
import { findInstalled, type Installed } from "./own-install.js";
import { type Conversation, findConversation, findProject, type Project } from "./project.js";
import type { AgentRequest } from "./request.js";

const SKILL_FOLDERS = [".agents/skills", ".claude/skills"];
const CONTEXT_FILES = [".agents/AGENTS.md", ".claude/CLAUDE.md"];

/** What planning must know of the user's machine. */
export interface AgentFacts {
  agent: Agent;
  /** The user's own copy of an agent that harness cannot install. */
  installed?: Installed;
  hasImage?: boolean;
  /** The agent's own provider, unless the run is to use another. */
  service?: Service;
  /** Absent when only one file is mounted, since nothing is kept then. */
  project?: Project;
  /** The conversation that the request names, or else a new one. */
  conversation?: Conversation;
  /** The new conversation that `--fork` makes of it. */
  fork?: Conversation;
  attachments: SandboxFile[];
  /** The user's subscription login, if this run is to use it. */
  login?: Login;
  skills: HomeEntry[];
  contextFiles: HomeEntry[];
  /** Whether the workspace has the `.harness/` folder in which state used to be kept. */
  hasOldState: boolean;
}

export interface HomeEntry {
  /** Relative to the user's home. */
  path: string;
  /** With links resolved. */
  source: string;
}

export interface AgentLocation {
  folders: Folders;
  /** A real path. */
  workspace: string;
  singleFile: boolean;
  env: Environment;
  /** Whether the user names an image, which then holds the agent. */
  hasImage?: boolean;
  /** The agents of the user's config. */
  ownAgents?: readonly Agent[];
  /** Makes a path of the request absolute. */
  locate(path: string): string;
  /** The names of the variables that the sandbox is given. Absent for a sandbox that cannot mount a login. */
  given?: readonly string[];
}

/** Reads, and changes nothing. */
export function gatherAgentFacts(request: AgentRequest, location: AgentLocation): AgentFacts {
  const { folders, workspace, singleFile, locate } = location;
  const agent = findAgent(request.name, location.ownAgents);
  const inHome = (path: string): HomeEntry => ({ path, source: realPath(join(folders.home, path)) });
  const project = singleFile ? undefined : findProject(workspace, folders);
  const conversationOf = (id: string): Conversation | undefined => project && findConversation(project, agent.name, id);
  const conversation = conversationOf(request.resume ?? randomUUID());
  return {
    agent,
    hasImage: location.hasImage,
    installed: location.hasImage ? undefined : findInstalled(agent, location.env),
    service: serviceFor(agent, location),
    project,
    conversation,
    fork: request.fork && conversation?.exists ? conversationOf(randomUUID()) : undefined,
    attachments: readAttachments((request.attachments ?? []).map(locate), workspace),
    login: loginFor(agent, request, location),
    skills: SKILL_FOLDERS.map(inHome).filter(({ source }) => statOf(source)?.isDirectory()),
    contextFiles: CONTEXT_FILES.map(inHome).filter(({ source }) => statOf(source)?.isFile()),
    hasOldState: !singleFile && statOf(join(workspace, ".harness"))?.isDirectory() === true,
  };
}

/** A key, or a model server that the user names, wins over a login. */
function loginFor(
  agent: Agent,
  { local, modelUrl }: AgentRequest,
  { folders, given }: AgentLocation,
): Login | undefined {
  if (!agent.login || !given || local || modelUrl !== undefined) return undefined;
  const rivals = [...credentialNames(agent), ...agent.login.outrankedBy];
  const login = loginOf(agent.name, agent.login, folders);
  return !rivals.some((variable) => given.includes(variable)) && isSignedIn(login) ? login : undefined;
}

/**
 * The agent's own provider applies if the run has its key, or if it needs none. An agent with no local model always
 * gets it, since the user may have signed in inside the agent.
 */
function serviceFor({ service, localModel }: Agent, { given }: AgentLocation): Service | undefined {
  if (!service || !given || localModel === "never" || service.keys.length === 0) return service;
  return service.keys.some((key) => given.includes(key)) ? service : undefined;
}

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}
