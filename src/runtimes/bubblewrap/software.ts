/** What a sandbox is shown beside the system folders: its agent or command, the user's tools, and harness's own Node. */
import { existsSync } from "node:fs";
import { isAbsolute, join, relative, resolve } from "node:path";
import { HarnessError } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import { isWithin } from "../../host/paths.js";
import { hostAgent } from "../../images/host-agent.js";
import type { Mount, Plan, SandboxFile } from "../plan.js";
import type { RunContext } from "../runtime.js";
import { type Shown, SYSTEM_PATH } from "./machine.js";
import { isSystem, Tools } from "./tools.js";
import { findManaged, type Managed } from "./version-managers.js";

export interface FoundSoftware {
  shown: Shown[];
  /** Covers the settings in what is shown. */
  hidden: Mount[];
  /** The sandbox's `PATH`. */
  path: string[];
  /** The start of `path`, which was asked for by name, and so also goes before a `PATH` that the user sets. */
  firstOnPath: string[];
  /** What the version managers need. */
  env: Record<string, string>;
  files: SandboxFile[];
}

export async function findSoftware(plan: Plan, context: RunContext): Promise<FoundSoftware> {
  if (plan.software.kind === "image") {
    throw new HarnessError("unsupported", "The bubblewrap runtime runs this machine's own programs, not an image.", {
      fix: "Leave the image out, or use the Docker runtime.",
    });
  }
  const agent = await hostAgent(plan.software.agent, context, plan.software.package);
  const writable = plan.mounts.flatMap((mount) => (mount.kind === "bind" && !mount.readOnly ? [mount.source] : []));
  const tools = new Tools(context.env, [...writable, ...(plan.links ?? []).map(({ path }) => path)]);
  for (const folder of agent.readOnlyFolders) tools.addFolder(folder);
  const command = plan.software.agent === "shell" ? plan.main?.argv[0] : undefined;
  // A path that lies in a mount means the sandbox's file, not the machine's.
  if (command && !plan.mounts.some((mount) => command.startsWith("/") && isWithin(mount.target, command)))
    tools.add(command);
  for (const { path } of plan.links ?? []) tools.addPythonOf(path);
  const ofCommand = tools.path;
  const firstOnPath = [...agent.path, ...(plan.software.tools ?? []).map((folder) => addTool(folder, tools, plan))];
  const { before, after, env, files } = await followUsersPath(tools, context.env, plan);
  tools.add(process.execPath);
  const path = [...new Set([...firstOnPath, ...ofCommand, ...before, ...tools.path, ...SYSTEM_PATH, ...after])];
  return { shown: tools.shown, hidden: tools.hidden, path, firstOnPath, env, files };
}

/** A tool in the project, such as a venv, is in the sandbox already. So is its folder, under the project's own path. */
function addTool(folder: string, tools: Tools, plan: Plan): string {
  const inside = inProject(folder, plan);
  return inside ? join(inside, existsSync(join(folder, "bin")) ? "bin" : "") : tools.addTool(folder);
}

/** The sandbox's path for a folder of the project. */
function inProject(folder: string, { links = [] }: Plan): string | undefined {
  const project = links.find(({ path }) => isWithin(path, folder));
  return project && join(project.target, relative(project.path, folder));
}

interface ManagedTools extends Pick<FoundSoftware, "env" | "files"> {
  /** The folders that come before the system's on the user's PATH, and those that come after. */
  before: string[];
  after: string[];
}

/** Keeps the version managers' folders, and those in view anyway, such as /usr/local/go/bin or an active venv. */
async function followUsersPath(tools: Tools, env: Environment, plan: Plan): Promise<ManagedTools> {
  const found: ManagedTools = { before: [], after: [], env: {}, files: [] };
  let { before: path } = found;
  for (const entry of new Set(env.PATH?.split(":"))) {
    if (entry === "/usr/bin") path = found.after;
    const managed = tools.mayShow(entry) && (await findManaged(resolve(entry), env));
    const folder = managed ? resolve(entry) : inView(entry, plan);
    if (folder && !SYSTEM_PATH.includes(folder)) path.push(folder);
    if (!managed) continue;
    show(managed, tools);
    for (const [name, value] of Object.entries(managed.env ?? {})) if (value) found.env[name] = value;
    found.files.push(...(managed.files ?? []));
  }
  return found;
}

function inView(folder: string, plan: Plan): string | undefined {
  if (!isAbsolute(folder)) return undefined;
  return isSystem(folder) ? resolve(folder) : inProject(folder, plan);
}

function show({ installations = [], parts = [], programs = [], command }: Managed, tools: Tools): void {
  for (const folder of installations) tools.addInstallation(folder);
  for (const part of parts) if (tools.mayShow(part)) tools.addFolder(part);
  for (const program of programs) tools.addProgram(program);
  if (command) tools.add(command);
}
