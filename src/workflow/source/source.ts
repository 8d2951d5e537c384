/** `spec.source`, checked so that git can read neither value as an option, a refspec or a command to run. */
import { posix } from "node:path";
import { invalidInput } from "../../errors.js";
import { type Repository, SANDBOX_WORKSPACE } from "../../runtimes/plan.js";
import type { WrittenSource } from "../format.js";

export type Source = Repository;

const PLAIN_URL = /^(?:(?:ssh|git):\/\/(?:\w[\w.~-]*@)?[\w[][\w.:[\]-]*|file:\/\/)\/[^?#]+$/;
const SCP_LIKE = /^(?:\w[\w.~-]*@)?\w[\w.-]*:(?![:-]|\/\/)[^@]+$/;
const NOT_A_REF = /^[-+/]|[\s\p{C}~^:?*[\\]|\.\.|@\{/u;

export function readSource(written: WrittenSource, locate: (path: string) => string): Source {
  const { ref, destination = SANDBOX_WORKSPACE } = written;
  if (ref !== undefined && NOT_A_REF.test(ref)) {
    throw invalidInput("spec.source.ref is not the name of a branch, tag or commit.", "Write it like main or v1.2.0.");
  }
  if (!posix.isAbsolute(destination)) {
    throw invalidInput(
      "spec.source.destination is not an absolute path.",
      "Name the parent folder, such as /workspace.",
    );
  }
  const remote = readRemote(written.repo, locate);
  const name = /([^/:]+?)(?:\/?\.git)?\/*$/.exec(remote.repo)?.[1];
  if (name === undefined || /^\.(\.|git)?$/i.test(name)) throw notARepository();
  return { ...remote, ref, path: posix.join(destination, name) };
}

function readRemote(text: string, locate: (path: string) => string): Pick<Source, "repo" | "login"> {
  if (/^-|\p{C}/u.test(text)) throw notARepository();
  if (/^https?:\/\//i.test(text)) return splitLogin(text);
  if (PLAIN_URL.test(text) || SCP_LIKE.test(text)) return { repo: text };
  // As for git, a colon before the first slash means that this is no path.
  if (/^[^/]*:/.test(text)) throw notARepository();
  return { repo: locate(text) };
}

function splitLogin(text: string): Pick<Source, "repo" | "login"> {
  try {
    const { origin, pathname, search, hash, username, password } = new URL(text);
    const login = { username: decodeURIComponent(username), password: decodeURIComponent(password) };
    // A password with a bare slash in it ends up in the path.
    if (search || hash || /^\/$|@/.test(pathname) || /\p{C}/u.test(login.username + login.password)) throw new Error();
    return { repo: origin + pathname, login: login.username || login.password ? login : undefined };
  } catch {
    throw notARepository();
  }
}

/** The value stays out of the message: it may hold a password. */
function notARepository(): Error {
  return invalidInput(
    "spec.source.repo is not a repository's address.",
    "Give an https, http, ssh, git or file URL, USER@HOST:PATH or a folder. Percent-encode a password.",
  );
}
