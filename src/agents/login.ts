/**
 * Subscription logins. The agent signs in and refreshes by itself, and harness never reads the tokens. A refresh token
 * works once, so each user has one login for an agent, and every run mounts that one rather than a copy.
 */
import { join } from "node:path";
import type { Folders } from "../host/environment.js";
import { entryAt, realPath } from "../host/paths.js";
import { SANDBOX_HOME } from "../runtimes/plan.js";

/** Where a login's folder is in the sandbox. */
export const LOGIN_IN_HOME = ".login";
export const LOGIN_FOLDER = `${SANDBOX_HOME}/${LOGIN_IN_HOME}`;

/** How an agent signs in to a subscription. */
export interface LoginMethod {
  /** Its own sign-in command. */
  argv: readonly [string, ...string[]];
  /** The variables that make the command store the login in `LOGIN_FOLDER`. */
  env: Readonly<Record<string, string>>;
  /** The file that it leaves there. */
  file: string;
  /** The preset with the hosts that the login needs. */
  preset: string;
  /** The port of localhost to which the browser is sent back, unless the command is given `unless`. */
  callback?: { port: number; unless: string };
  /** Variables that choose another server or another way to pay. With one of them the login stays outside. */
  outrankedBy: readonly string[];
}

export interface Login {
  folder: string;
  file: string;
  method: LoginMethod;
}

/** Where the agent's login is kept, whether or not there is one. */
export function loginOf(agent: string, method: LoginMethod, folders: Folders): Login {
  const folder = join(realPath(folders.data), "logins-v1", agent);
  return { folder, file: join(folder, method.file), method };
}

/** A sandbox may have emptied the file, or put a link in its place. */
export function isSignedIn({ file }: Pick<Login, "file">): boolean {
  const found = entryAt(file);
  return found?.isFile() === true && found.size > 0;
}
