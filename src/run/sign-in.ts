/** Runs an agent's own sign-in in a locked sandbox that sees none of the user's files, and keeps the login. */
import { mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { isSignedIn, LOGIN_FOLDER, type Login } from "../agents/login.js";
import { errnoOf, HarnessError } from "../errors.js";
import type { LoadedSpec, RunSpec } from "../spec/spec.js";
import type { Run, RunOptions } from "./options.js";
import { startRunFrom } from "./run.js";

export interface SignIn {
  agent: string;
  login: Login;
  /** Passed on to the sign-in command. */
  args: string[];
  /** How the sandbox runs and reaches the network. */
  settings: RunSpec;
}

/** `attend` stays with the run. Resolves to whether there is a new login; otherwise an earlier one is left as it is. */
export async function signIn(
  request: SignIn,
  options: RunOptions,
  attend: (run: Run) => Promise<void>,
): Promise<boolean> {
  const { login } = request;
  const { callback, file } = login.method;
  mkdirSync(dirname(login.folder), { recursive: true, mode: 0o700 });
  const scratch = mkdtempSync(`${login.folder}-`);
  const fresh = { folder: join(scratch, "login"), file: join(scratch, "login", file) };
  const workspace = join(scratch, "workspace");
  try {
    for (const folder of [fresh.folder, workspace]) mkdirSync(folder);
    const run = startRunFrom({ load: async () => specFor(request, workspace, fresh.folder) }, options);
    await attend(run);
    if ((await run.result).exitCode !== 0 || !isSignedIn(fresh)) return false;
    mkdirSync(login.folder, { recursive: true, mode: 0o700 });
    renameSync(fresh.file, login.file);
    return true;
  } catch (error) {
    if (!callback || !(error instanceof HarnessError) || errnoOf(error.cause) !== "EADDRINUSE") throw error;
    throw new HarnessError("unavailable", `The browser must come back to port ${callback.port}, which is in use.`, {
      fix: `End the program that uses it, or sign in without it by adding: -- ${callback.unless}`,
    });
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

function specFor({ agent, login, args, settings }: SignIn, workspace: string, folder: string): LoadedSpec {
  const { argv, env, preset, callback } = login.method;
  const [entrypoint, ...command] = [...argv, ...args];
  return {
    ...settings,
    softwareOf: agent,
    mountsOnlyScratch: true,
    entrypoint,
    command,
    workspace,
    volumes: [{ source: folder, target: LOGIN_FOLDER }],
    env,
    ports: callback && !args.includes(callback.unless) ? [String(callback.port)] : undefined,
    egress: [`preset:${preset}`],
  };
}
