import { randomUUID } from "node:crypto";
import { type Stats, statSync } from "node:fs";
import { join } from "node:path";
import type { Folders } from "../host/environment.js";
import { realPath } from "../host/paths.js";
import type { SandboxFile } from "../runtimes/plan.js";
import { readAttachments } from "./attachments.js";
import { findAgent } from "./catalog.js";
import { credentialNames } from "./keys.js";
import { isSignedIn, type Login, loginOf } from "./login.js";
import { type Conversation, findConversation, findProject, type Project } from "./project.js";
import type { AgentRequest } from "./request.js";

const SKILL_FOLDERS = [".agents/skills", ".claude/skills"];
const CONTEXT_FILES = [".agents/AGENTS.md", ".claude/CLAUDE.md"];

/** What planning must know of the user's machine. */
export interface AgentFacts {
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
  /** Makes a path of the request absolute. */
  locate(path: string): string;
  /** The names of the variables that the sandbox is given. Absent for a sandbox that cannot mount a login. */
  given?: readonly string[];
}

/** Reads, and changes nothing. */
export function gatherAgentFacts(request: AgentRequest, location: AgentLocation): AgentFacts {
  const { folders, workspace, singleFile, locate } = location;
  const inHome = (path: string): HomeEntry => ({ path, source: realPath(join(folders.home, path)) });
  const project = singleFile ? undefined : findProject(workspace, folders);
  const conversationOf = (id: string): Conversation | undefined =>
    project && findConversation(project, findAgent(request.name).name, id);
  const conversation = conversationOf(request.resume ?? randomUUID());
  return {
    project,
    conversation,
    fork: request.fork && conversation?.exists ? conversationOf(randomUUID()) : undefined,
    attachments: readAttachments((request.attachments ?? []).map(locate)),
    login: loginFor(request, location),
    skills: SKILL_FOLDERS.map(inHome).filter(({ source }) => statOf(source)?.isDirectory()),
    contextFiles: CONTEXT_FILES.map(inHome).filter(({ source }) => statOf(source)?.isFile()),
    hasOldState: !singleFile && statOf(join(workspace, ".harness"))?.isDirectory() === true,
  };
}

/** A key, or a model server that the user names, wins over a login. */
function loginFor({ name, local, modelUrl }: AgentRequest, { folders, given }: AgentLocation): Login | undefined {
  const agent = findAgent(name);
  if (!agent.login || !given || local || modelUrl !== undefined) return undefined;
  const rivals = [...credentialNames(agent), ...agent.login.outrankedBy];
  const login = loginOf(agent.name, agent.login, folders);
  return !rivals.some((variable) => given.includes(variable)) && isSignedIn(login) ? login : undefined;
}

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}
