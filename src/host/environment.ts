import { homedir, userInfo } from "node:os";
import { isAbsolute, join } from "node:path";

/** The variables of the user's machine. Only entry points read `process.env`; the rest is handed this. */
export type Environment = Readonly<Record<string, string | undefined>>;

export interface Folders {
  home: string;
  /** Audit logs, the control sockets of live runs, and what is trusted. Never visible in a sandbox. */
  state: string;
  /** What agents keep between runs. */
  data: string;
  cache: string;
}

/** The account that runs this process, as the system knows it: no variable changes it. */
export function currentAccount(): { name: string; home?: string } {
  try {
    const { username, homedir: home } = userInfo();
    return { name: username, home };
  } catch {
    // A container may run under a number that has no account.
    return { name: String(process.getuid?.()) };
  }
}

export function foldersOf(env: Environment): Folders {
  const home = env.HOME || homedir();
  const xdg = (value: string | undefined, fallback: string): string =>
    join(xdgFolder(value, join(home, fallback)), "harness");
  return {
    home,
    state: xdg(env.XDG_STATE_HOME, ".local/state"),
    data: xdg(env.XDG_DATA_HOME, ".local/share"),
    cache: xdg(env.XDG_CACHE_HOME, ".cache"),
  };
}

/** What the user has trusted of each project's harness.yaml. */
export function trustFolder({ state }: Folders): string {
  return join(state, "trust");
}

/** Where programs keep the user's settings, each in a folder of its own. */
export function configHome(env: Environment): string {
  return xdgFolder(env.XDG_CONFIG_HOME, join(foldersOf(env).home, ".config"));
}

export function userConfigFile(env: Environment): string {
  return join(configHome(env), "harness/config.yaml");
}

/** The XDG specification says to ignore a relative value. */
function xdgFolder(value: string | undefined, fallback: string): string {
  return value && isAbsolute(value) ? value : fallback;
}
