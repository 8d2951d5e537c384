/** The user's machine: its bubblewrap, and the system folders that a sandbox sees read-only. */
import { spawnSync } from "node:child_process";
import { existsSync, lstatSync, readdirSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { HarnessError } from "../../errors.js";
import { type Environment, foldersOf } from "../../host/environment.js";
import { findProgram, realPath } from "../../host/paths.js";
import type { Mount } from "../plan.js";
import { type Architecture, isSupported } from "./seccomp.js";

export interface Machine {
  bwrap: string;
  architecture: Architecture;
  isRoot: boolean;
  home: string;
  /** Whether AppArmor denies capabilities to what bubblewrap starts: see apparmor.ts. */
  isRestricted: boolean;
}

const INSTALL = "Install it with your package manager, as in: sudo apt-get install bubblewrap";
const PROBE_TIMEOUT_MS = 30_000;

export function inspectMachine(env: Environment): Machine {
  const architecture = process.arch;
  if (process.platform !== "linux" || !isSupported(architecture)) {
    throw new HarnessError("unavailable", "The bubblewrap runtime needs Linux on x64 or arm64.", {
      fix: "Use Docker.",
    });
  }
  // The system's copy comes first: npm puts a project's own node_modules/.bin, which a sandbox can write, on PATH.
  const found = findSystemProgram("bwrap") ?? findProgram("bwrap", env);
  if (!found) throw new HarnessError("unavailable", "bubblewrap is not installed.", { fix: INSTALL });
  const bwrap = realPath(found);
  const isRoot = process.getuid?.() === 0;
  return { bwrap, architecture, isRoot, home: foldersOf(env).home, isRestricted: isRestricted(bwrap) };
}

/** Only root may list AppArmor's profiles, so a child of bubblewrap reports its own. */
function isRestricted(bwrap: string): boolean {
  if (!existsSync("/sys/kernel/security/apparmor")) return false;
  const probe = ["--ro-bind", "/", "/", requireProgram("cat"), "/proc/self/attr/current"];
  const { stdout } = spawnSync(bwrap, probe, { env: {}, encoding: "utf8", timeout: PROBE_TIMEOUT_MS });
  return stdout?.includes("unpriv_bwrap") ?? false;
}

export function findSystemProgram(name: string): string | undefined {
  return findProgram(name, { PATH: SYSTEM_PATH.join(":") });
}

export function requireProgram(name: string): string {
  const path = findSystemProgram(name);
  if (path) return path;
  throw new HarnessError("unavailable", `The bubblewrap runtime needs the program ${name}, which is not installed.`, {
    fix: "Install coreutils and util-linux (on Fedora, also util-linux-script).",
  });
}

/** As in "bubblewrap 0.8.0". */
export function describeBubblewrap({ bwrap }: Machine): string {
  return spawnSync(bwrap, ["--version"], { env: {}, encoding: "utf8" }).stdout?.trim() || "bubblewrap";
}

export const SYSTEM_PATH = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
export const SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];

/** What the loader needs from /etc. */
export const LOADER_SETTINGS = /^(alternatives|ld\.so\.cache|ld-musl.*)$/;

/** Only these names of /etc are shown: the rest holds keys, tokens and facts about the machine. */
export const PROGRAM_SETTINGS = new RegExp(
  `${LOADER_SETTINGS.source}|^(ssl|pki|ca-certificates|crypto-policies|os-release|debian_version|localtime|` +
    "protocols|services|mime\\.types|inputrc|terminfo|fonts|(java|python|php|perl|ruby|mono|maven|clang).*|R)$",
);

/** Where a system keeps private keys and passwords beside public files. */
const SETTINGS_UNDER_USR = ["/usr/etc", "/usr/local/etc"];

/** A file or folder of the machine that appears at the same path in the sandbox. */
export interface Shown {
  path: string;
  /** Present for a symbolic link. */
  linkTo?: string;
}

export function systemFolders(settings: RegExp): Shown[] {
  const inEtc = readdirSync("/etc").filter((name) => settings.test(name));
  return [...SYSTEM_FOLDERS, ...inEtc.map((name) => join("/etc", name))].flatMap((path) => {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (!stats) return [];
    return [stats.isSymbolicLink() ? { path, linkTo: readlinkSync(path) } : { path }];
  });
}

/** Hides the settings that not everyone may read. Root owns them, so it could read them even without capabilities. */
export function privateSettings(shown: Shown[]): Mount[] {
  const inEtc = shown.map(({ path }) => path).filter((path) => path.startsWith("/etc/"));
  return [...inEtc, ...SETTINGS_UNDER_USR].flatMap(findPrivate);
}

function findPrivate(path: string): Mount[] {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return [];
  const isFolder = stats.isDirectory();
  const forOthers = isFolder ? 0o005 : 0o004;
  if ((stats.mode & forOthers) !== forOthers) return [{ kind: "hide", target: path, isFolder }];
  if (!isFolder) return [];
  return readdirSync(path, { withFileTypes: true })
    .filter((entry) => !entry.isSymbolicLink())
    .flatMap((entry) => findPrivate(join(path, entry.name)));
}
