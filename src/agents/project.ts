/** Finds the folders in which agents keep a workspace's state and conversations. */
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { amountAt, textAt } from "../../gateway/protocol/json-paths.js";
import { addUsage, NO_USAGE, type Usage, usageFrom } from "../../gateway/protocol/usage.js";
import { errnoOf, HarnessError } from "../errors.js";
import type { Folders } from "../host/environment.js";
import { type Bytes, bytesOf, child, Folder, onDisk } from "../host/folder.js";
import { isWithin, realPath } from "../host/paths.js";
import { CONVERSATION_ID } from "./request.js";

/** Says which workspace a project folder belongs to. No sandbox sees it. */
const OWNER_FILE = ".workspace";
const MAX_NAME_BYTES = 255;
/** The id comes from the sandbox, and goes on a later command line. */
const SESSION_ID = /^\w[!-~]{0,255}$/;

export interface Project {
  folder: string;
  workspace: string;
}

/** Two workspaces can map to one name (`a/b`, `a_b`). The later one gets a suffix, to keep their logins apart. */
export function findProject(workspace: string, folders: Folders): Project {
  const data = realPath(folders.data);
  const home = realPath(folders.home);
  const path = isWithin(home, workspace) ? `/${relative(home, workspace) || "home"}` : workspace;
  const name = path.replaceAll("/", "_");
  const digest = createHash("sha256").update(workspace).digest("hex").slice(0, 12);
  const plain = join(data, name);
  const suffixed = join(data, `${[...name].slice(0, 60).join("")}-${digest}`);
  const isFree = Buffer.byteLength(name) <= MAX_NAME_BYTES && (ownerOf(plain) ?? workspace) === workspace;
  return { folder: isFree && !existsSync(suffixed) ? plain : suffixed, workspace };
}

export function claimProject({ folder, workspace }: Project): void {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  try {
    writeFileSync(join(folder, OWNER_FILE), workspace, { flag: "wx" });
  } catch (error) {
    if (errnoOf(error) !== "EEXIST") throw error;
    if ((ownerOf(folder) ?? workspace) === workspace) return;
    throw new HarnessError("unavailable", `Another workspace has just taken ${folder}.`, { fix: "Try again." });
  }
}

function ownerOf(folder: string): string | undefined {
  try {
    return readFileSync(join(folder, OWNER_FILE), "utf8") || undefined;
  } catch {
    return undefined;
  }
}

/** A one-shot run's conversation, kept so that a later run can continue it. */
export interface Conversation {
  id: string;
  /** Holds the agent's own record of this conversation, and of no other. */
  folder: string;
  exists: boolean;
  /** The tokens of its runs so far. */
  used: Usage;
  /** An ACP agent's own id for it. */
  session?: string;
}

export function findConversation(project: Project, agent: string, id: string): Conversation | undefined {
  if (!CONVERSATION_ID.test(id)) return undefined;
  const folder = join(project.folder, "conversations", agent, id);
  return { id, folder, exists: existsSync(folder), ...readRecord(folder) };
}

/** A run of the original may still be swapping its files for links, so none is ever followed. */
export function copyConversation(origin: Conversation, copy: Conversation): void {
  const source = Folder.open(origin.folder);
  try {
    copyFolder(source, bytesOf(copy.folder));
  } finally {
    source.close();
  }
  recordRun(copy, NO_USAGE);
}

/** Leaves out sockets and pipes. Files keep their times, by which some agents find their latest session. */
function copyFolder(source: Folder, target: Bytes): void {
  mkdirSync(onDisk(target), { recursive: true, mode: 0o700 });
  for (const name of source.names()) {
    const path = child(target, name);
    const [stats, link] = [source.stat(name), source.readLink(name)];
    const content = stats?.isFile() && source.read(name, stats.size);
    if (link) symlinkSync(link, onDisk(path));
    else if (stats && content) {
      writeFileSync(onDisk(path), content, { mode: stats.mode & 0o777 });
      utimesSync(onDisk(path), stats.atime, stats.mtime);
    } else source.inside(name, (folder) => copyFolder(folder, path));
  }
}

export function recordRun({ folder, used, session: earlier }: Conversation, usage: Usage, given?: string): void {
  const session = given && SESSION_ID.test(given) ? given : earlier;
  try {
    writeFileSync(recordFile(folder), JSON.stringify({ version: 1, used: addUsage(used, usage), session }));
  } catch {
    // At worst the next run reports these tokens again, which is no reason to fail one that has done its work.
  }
}

function readRecord(folder: string): Pick<Conversation, "used" | "session"> {
  try {
    const record: unknown = JSON.parse(readFileSync(recordFile(folder), "utf8"));
    return {
      used: usageFrom((name) => amountAt(record, `used.${name}`)),
      session: textAt(record, "session") || undefined,
    };
  } catch {
    return { used: NO_USAGE };
  }
}

/** Next to the conversation's folder, so that no sandbox can see it. */
function recordFile(folder: string): string {
  return `${folder}.json`;
}
