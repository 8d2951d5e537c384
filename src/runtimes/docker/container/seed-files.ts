/**
 * Seed files make any image fit for the sandbox's user: an account, a home, and the plan's files.
 * The engine unpacks archives with the bind mounts in place, so nothing here may lie in one.
 */

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import type Dockerode from "dockerode";
import type { GatewayControl } from "../../../../gateway/protocol/roles.js";
import { foldersOf } from "../../../host/environment.js";
import { isWithin } from "../../../host/paths.js";
import { needsCaBundle, SYSTEM_ROOT_FILES, trustFiles } from "../../gateway-access.js";
import {
  type Plan,
  SANDBOX_HOME,
  SANDBOX_USER,
  SANDBOX_WORKSPACE,
  type SandboxFile,
  type SandboxLink,
} from "../../plan.js";
import { type ArchiveEntry, packArchive, readContainerFile } from "../engine/archive.js";
import { tolerating } from "../engine/engine.js";
import type { SandboxImage } from "../images/sandbox-image.js";
import type { DockerRun } from "../run.js";
import { inheritedGroups } from "./inherited.js";

const PASSWD = "/etc/passwd";
const GROUP = "/etc/group";
const MAX_CACHED_PATHS = 200;
/** A file's time comes from a clock that the kernel moves only at each tick. */
const FILE_CLOCK_LAG_MS = 20;

/** The image's own account files. */
interface Accounts {
  passwd: string;
  group: string;
  /** Paths that the image was found not to have. */
  lacks?: string[];
}

/** The container must not have started yet. */
export async function putSeedFiles(
  run: DockerRun,
  image: SandboxImage,
  container: Dockerode.Container,
  gateway: Promise<GatewayControl | undefined>,
): Promise<void> {
  const { network } = run.plan;
  const accounts = await accountsOf(run, image, container);
  const links = await linksFor(run, image, container, accounts);
  const files = [...run.plan.files];
  if (network.kind === "gateway" && needsCaBundle(network.gateway)) {
    let roots: string | undefined;
    for (const path of SYSTEM_ROOT_FILES) roots ??= await readContainerFile(container, path);
    files.push(...trustFiles(network.gateway, (await gateway)?.caCertificate, roots));
  }
  const workdir = run.plan.workdir && (await isNew(container, run.plan.workdir)) ? run.plan.workdir : undefined;
  const group = withNames(accounts.group, inheritedGroups(run));
  const entries = seedFiles({ ...run.plan, links, workdir }, { ...accounts, group }, files);
  await container.putArchive(await packArchive(entries), { path: "/", copyUIDGID: false });
}

/** Whether the image lacks a folder. The engine makes a missing working folder with the container, owned by root. */
async function isNew(container: Dockerode.Container, path: string): Promise<boolean> {
  const found = await tolerating([404], container.infoArchive({ path }));
  if (!found) return true;
  const { mtime } = JSON.parse(atob(found.resume().headers["x-docker-container-path-stat"]));
  return Date.parse(mtime) > Date.parse((await container.inspect()).Created) - FILE_CLOCK_LAG_MS;
}

/** Shells and `id` complain of a group that has no name. */
function withNames(file: string, groups: number[]): string {
  const named = file.split("\n").map((line) => line.split(":")[2]);
  const missing = groups.filter((gid) => !named.includes(String(gid)));
  return [file, ...missing.map((gid) => `host-${gid}:x:${gid}:`)].join("\n");
}

function seedFiles(plan: Plan, accounts: Accounts, files: SandboxFile[]): ArchiveEntry[] {
  const { user, mounts, links = [], workdir } = plan;
  const folders = [
    SANDBOX_HOME,
    SANDBOX_WORKSPACE,
    ...[...mounts.map(({ target }) => target), ...[...files, ...links].map(({ path }) => path)].flatMap(foldersAbove),
    ...(workdir ? foldersAbove(workdir) : []),
  ];
  const owned = new Set([...folders.filter(belongsToUser), ...(workdir ? [workdir] : [])]);
  const account = `x:${user.uid}:${user.gid}::${SANDBOX_HOME}:${shellIn(accounts.passwd)}`;
  const entries: ArchiveEntry[] = [
    { name: PASSWD, content: withEntry(accounts.passwd, account), mode: 0o644 },
    { name: GROUP, content: withEntry(accounts.group, `x:${user.gid}:`), mode: 0o644 },
    // Naming each folder also replaces any link that an earlier program left in its place.
    ...[...owned].sort().map((name) => ({ name, mode: 0o755, ...user })),
    ...files.map(({ path, content, mode = 0o644 }) => ({ name: path, content, mode, ...user })),
    ...links.map(({ path, target }) => ({ name: path, linkname: target, ...user })),
  ];
  return entries
    .filter(({ name }) => !mounts.some(({ target }) => isWithin(target, name)))
    .map((entry) => ({ ...entry, name: posix.relative("/", entry.name) }));
}

/** The entry comes first, so that it is the one found for an id that the image also uses. */
function withEntry(file: string, fields: string): string {
  const others = file.split("\n").filter((line) => line && !line.startsWith(`${SANDBOX_USER}:`));
  return `${[`${SANDBOX_USER}:${fields}`, ...others].join("\n")}\n`;
}

function shellIn(passwd: string): string {
  const entry = passwd.split("\n").find((line) => line.startsWith(`${SANDBOX_USER}:`));
  return entry?.split(":")[6] || "/bin/sh";
}

function foldersAbove(path: string): string[] {
  const parent = posix.dirname(posix.resolve("/", path));
  return parent === "/" ? [] : [...foldersAbove(parent), parent];
}

function belongsToUser(folder: string): boolean {
  return isWithin(SANDBOX_HOME, folder) || isWithin(SANDBOX_WORKSPACE, folder) || folder.startsWith("/tmp/");
}

/** An image's account files never change, and the engine starts a process for each read, so they are cached. */
async function accountsOf(run: DockerRun, image: SandboxImage, container: Dockerode.Container): Promise<Accounts> {
  const read = async (): Promise<Accounts> => {
    const [passwd = "", group = ""] = await Promise.all(
      [PASSWD, GROUP].map((path) => readContainerFile(container, path)),
    );
    return { passwd, group };
  };
  const isMounted = run.plan.mounts.some(({ target }) => isWithin(target, PASSWD) || isWithin(target, GROUP));
  if (isMounted || image.isSnapshot) return read();
  const file = cacheFileOf(run, image);
  return readCache(file) ?? writeCache(file, await read());
}

/**
 * A link would replace whatever the image has at its path. A snapshot has its links already, and may have others
 * that a program has laid in their way.
 */
async function linksFor(
  run: DockerRun,
  image: SandboxImage,
  container: Dockerode.Container,
  { lacks = [] }: Accounts,
): Promise<SandboxLink[]> {
  const links: SandboxLink[] = [];
  for (const link of image.isSnapshot ? [] : (run.plan.links ?? [])) {
    const found = !lacks.includes(link.path) && (await tolerating([404], container.infoArchive({ path: link.path })));
    if (found) found.resume();
    else links.push(link);
  }
  const learnt = links.map(({ path }) => path).filter((path) => !lacks.includes(path));
  const cached = learnt.length > 0 && readCache(cacheFileOf(run, image));
  if (cached) writeCache(cacheFileOf(run, image), { ...cached, lacks: [...lacks, ...learnt].slice(-MAX_CACHED_PATHS) });
  return links;
}

function cacheFileOf(run: DockerRun, image: SandboxImage): string {
  return join(foldersOf(run.context.env).cache, "image-accounts", `${image.id.replace(/\W/g, "-")}.json`);
}

function readCache(file: string): Accounts | undefined {
  try {
    const { version, passwd, group, lacks } = JSON.parse(readFileSync(file, "utf8"));
    const isWhole = version === 1 && typeof passwd === "string" && typeof group === "string";
    return isWhole ? { passwd, group, lacks: Array.isArray(lacks) ? lacks : [] } : undefined;
  } catch {
    return undefined;
  }
}

function writeCache(file: string, accounts: Accounts): Accounts {
  try {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, JSON.stringify({ version: 1, ...accounts }));
  } catch {
    // Without a cache, the next run reads them again.
  }
  return accounts;
}
