/** Lays out the sandbox's file system, as options for the outer bubblewrap. Everything lies under `SANDBOX_ROOT`. */

import { lstatSync, statSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { POLICY_FILE } from "../../../gateway/policy/spec.js";
import { HarnessError, invalidInput } from "../../errors.js";
import { isWithin, overlap, realPath } from "../../host/paths.js";
import { type Mount, type Plan, SANDBOX_HOME, SANDBOX_WORKSPACE } from "../plan.js";
import { PROGRAM_SETTINGS, privateSettings, type Shown, SYSTEM_FOLDERS, systemFolders } from "./machine.js";
import { SANDBOX_ROOT } from "./protocol.js";

const SHARED_FOLDERS = ["/tmp", "/var/tmp", "/dev/shm"];
/** The descriptor after the starter's IPC channel. */
const FIRST_EMPTY_INPUT = 4;

export interface FileSystem {
  options: string[];
  /** How many descriptors, from `FIRST_EMPTY_INPUT` on, must read as empty: one for each hidden file. */
  emptyInputs: number;
  /** The folders that the sandbox's user is to own. None lies in a mount of the machine's files. */
  userFolders: string[];
}

export function layOutFileSystem(
  plan: Plan,
  software: { shown: Shown[]; hidden: Mount[] },
  stateFolder: string,
): FileSystem {
  const tools = software.shown;
  refuseLinkedTargets(plan.mounts);
  const system = systemFolders(PROGRAM_SETTINGS);
  const mounts = [
    ...software.hidden,
    ...hideSecondViews(plan.mounts, [stateFolder, ...(plan.forbiddenPaths ?? [])], [...system, ...tools]),
    ...(plan.user.uid === 0 ? privateSettings(system) : []),
    ...plan.mounts,
  ];
  const writable = [...writableFolders(plan), ...missingWorkdir(plan, [...system, ...tools])];
  const links = (plan.links ?? []).filter(
    (link) => ![...system, ...tools].some(({ path }) => isWithin(path, link.path) || isWithin(link.path, path)),
  );
  let emptyInputs = 0;
  const options = [
    ["--tmpfs", SANDBOX_ROOT, "--dev", inside("/dev"), "--dir", inside("/proc"), "--dir", inside("/etc")],
    ...SHARED_FOLDERS.map((folder) => ["--perms", "1777", "--tmpfs", inside(folder)]),
    ...writable.map((folder) => [...parentOptions(inside(folder)), "--tmpfs", inside(folder)]),
    ...[...system, ...tools].map((shown) => showOptions(shown, SANDBOX_ROOT)),
    ...links.map(({ path, target }) => showOptions({ path, linkTo: target }, SANDBOX_ROOT)),
    ...mounts.map((mount) => mountOptions(mount, () => FIRST_EMPTY_INPUT + emptyInputs++)),
  ].flat();
  const targets = plan.mounts.map((mount) => mount.target);
  const userFolders = [
    ...writable,
    ...[...writable, ...targets, ...[...plan.files, ...links].map(({ path }) => path)].flatMap(foldersAbove),
  ]
    .filter((folder) => [...writable, ...SHARED_FOLDERS].some((top) => isWithin(top, folder)))
    .filter((folder) => !SHARED_FOLDERS.includes(folder))
    .filter((folder) => ![...targets, ...tools.map((tool) => tool.path)].some((target) => isWithin(target, folder)));
  return { options, emptyInputs, userFolders: [...new Set(userFolders)] };
}

/** Tools are found by way of the user's `PATH`, so the plan's check of its mounts has not seen them. */
export function withoutForbidden(tools: Shown[], { forbiddenPaths }: Plan, notify: (message: string) => void): Shown[] {
  if (!forbiddenPaths) return tools;
  const left = tools.filter(
    ({ path, linkTo }) => !linkTo && forbiddenPaths.some((one) => overlap(one, realPath(path))),
  );
  const names = left.map(({ path }) => path).join(", ");
  if (names) notify(`The policy ${POLICY_FILE} keeps these tools out of the sandbox: ${names}.`);
  return tools.filter((tool) => !left.includes(tool));
}

export function showOptions({ path, linkTo }: Shown, root: string): string[] {
  const target = join(root, path);
  return [...parentOptions(target), ...(linkTo ? ["--symlink", linkTo] : ["--ro-bind", path]), target];
}

function mountOptions(mount: Mount, nextEmptyInput: () => number): string[] {
  const target = inside(mount.target);
  if (mount.kind === "bind")
    return [...parentOptions(target), mount.readOnly ? "--ro-bind" : "--bind", mount.source, target];
  return mount.isFolder
    ? ["--tmpfs", target, "--remount-ro", target]
    : ["--perms", "0444", "--ro-bind-data", `${nextEmptyInput()}`, target];
}

/** Without --dir, bubblewrap creates the folders above a mount with mode 0700. */
function parentOptions(target: string): string[] {
  return ["--dir", dirname(target)];
}

/** Home, the workspace when none is mounted, and the top folder of each file that the plan puts elsewhere. */
function writableFolders(plan: Plan): string[] {
  const taken = [...SYSTEM_FOLDERS, "/etc", "/home", "/var", "/dev", "/proc", "/tmp"];
  const tops = plan.files.flatMap((file) => foldersAbove(file.path).slice(-1)).filter((top) => !taken.includes(top));
  const folders = new Set([SANDBOX_HOME, SANDBOX_WORKSPACE, ...tops]);
  return [...folders].filter((folder) => !plan.mounts.some((mount) => mount.target === folder));
}

/** The working folder, unless the sandbox has it anyway. Nothing can be added to a folder of the machine. */
function missingWorkdir(plan: Plan, shown: Shown[]): string[] {
  const { workdir } = plan;
  if (!workdir || ["/dev", "/proc"].some((folder) => isWithin(folder, workdir))) return [];
  const holder = shown.find(({ path }) => isWithin(path, workdir));
  if (holder && !statSync(workdir, { throwIfNoEntry: false })?.isDirectory()) {
    throw invalidInput(
      `The working folder ${workdir} does not exist, and ${holder.path} is read-only.`,
      "Create it, or check the path.",
    );
  }
  const provided = [...SHARED_FOLDERS, ...writableFolders(plan), "/etc"];
  return holder || provided.some((folder) => isWithin(workdir, folder)) ? [] : [workdir];
}

function inside(path: string): string {
  return join(SANDBOX_ROOT, join("/", path));
}

/** bubblewrap follows a link on the way to a mount point, and an earlier sandbox may have left one there. */
function refuseLinkedTargets(mounts: Mount[]): void {
  mounts.forEach(({ target }, index) => {
    const link = [target, ...foldersAbove(target)]
      .flatMap((path) => machinePathOf(path, mounts.slice(0, index)) ?? [])
      .findLast((path) => lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink());
    if (!link) return;
    throw new HarnessError("invalid-input", `Cannot mount anything at ${target}: ${link} is a symbolic link.`, {
      fix: "Remove the link, or mount at the place that it leads to.",
    });
  });
}

/**
 * A workspace such as /usr/src/app is visible twice: at /workspace, and under /usr. These mounts hide the logs, and
 * whatever the plan hides, in that second place too.
 */
function hideSecondViews(mounts: Mount[], privatePaths: string[], shown: Shown[]): Mount[] {
  const hidden = mounts.flatMap((mount, index) =>
    mount.kind === "hide" ? (machinePathOf(mount.target, mounts.slice(0, index)) ?? []) : [],
  );
  return [...new Set([...hidden, ...privatePaths])]
    .filter((path) => shown.some((folder) => isWithin(folder.path, path)))
    .filter((path, _, all) => !all.some((other) => other !== path && isWithin(other, path)))
    .flatMap((target): Mount[] => {
      const stats = statSync(target, { throwIfNoEntry: false });
      return stats ? [{ kind: "hide", target, isFolder: stats.isDirectory() }] : [];
    });
}

/** The ancestors of `path`, nearest first, without `/`. */
function foldersAbove(path: string): string[] {
  const parent = dirname(path);
  return parent === dirname(parent) ? [] : [parent, ...foldersAbove(parent)];
}

/** The file of the machine that `mounts` show at `path`, if that lies inside one of them. */
function machinePathOf(path: string, mounts: Mount[]): string | undefined {
  const outer = mounts.findLast((mount) => isWithin(mount.target, path));
  return outer?.kind === "bind" && outer.target !== path ? join(outer.source, relative(outer.target, path)) : undefined;
}
