/** The user's registry logins, from `config.json` and the credential helpers that it names. */
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { findProgram } from "../../../host/paths.js";
import type { SoftwareContext } from "../../../images/store.js";
import type { ClientConfig } from "../engine/client-config.js";

/** The name under which the docker CLI stores a login to Docker Hub. */
const HUB = "https://index.docker.io/v1/";

/** Long enough for a helper that asks the user to unlock a keyring. */
const HELPER_TIMEOUT_MS = 120_000;

export interface Login {
  serveraddress: string;
  username?: string;
  password?: string;
  identitytoken?: string;
}

export function registryOf(image: string): string {
  const [first = "", ...rest] = image.split("/");
  const isHost = rest.length > 0 && (/[.:]/.test(first) || first === "localhost");
  return isHost && !["docker.io", "index.docker.io"].includes(first) ? first : HUB;
}

export async function loginFor(
  registry: string,
  config: ClientConfig,
  context: SoftwareContext,
): Promise<Login | undefined> {
  const helper = config.credHelpers?.[registry] ?? config.credsStore;
  return (helper ? await askHelper(helper, registry, context) : undefined) ?? storedLogin(registry, config);
}

/** A build may pull from any registry, so it is given every login. */
export async function allLogins(config: ClientConfig, context: SoftwareContext): Promise<Record<string, Login>> {
  const registries = Object.keys({ ...config.auths, ...config.credHelpers });
  const logins = await Promise.all(registries.map((registry) => loginFor(registry, config, context)));
  return Object.fromEntries(logins.flatMap((login) => (login ? [[login.serveraddress, login]] : [])));
}

function storedLogin(registry: string, config: ClientConfig): Login | undefined {
  const hostOf = (name: string): string => name.replace(/^https?:\/\/|\/.*$/g, "");
  const [, entry] = Object.entries(config.auths ?? {}).find(([name]) => hostOf(name) === hostOf(registry)) ?? [];
  if (!entry?.auth && !entry?.identitytoken) return undefined;
  const [username, ...password] = Buffer.from(entry.auth ?? "", "base64")
    .toString()
    .split(":");
  return { serveraddress: registry, username, password: password.join(":"), identitytoken: entry.identitytoken };
}

async function askHelper(helper: string, registry: string, context: SoftwareContext): Promise<Login | undefined> {
  const name = `docker-credential-${helper}`;
  try {
    const program = findProgram(name, context.env);
    if (!program) throw new Error("not on PATH");
    const running = promisify(execFile)(program, ["get"], {
      env: context.env,
      signal: context.signal,
      timeout: HELPER_TIMEOUT_MS,
      killSignal: "SIGKILL",
    });
    running.child.stdin?.on("error", () => {}).end(registry);
    const { Username, Secret } = JSON.parse((await running).stdout);
    if (Username === "<token>") return { serveraddress: registry, identitytoken: Secret };
    return { serveraddress: registry, username: Username, password: Secret };
  } catch (error) {
    context.signal.throwIfAborted();
    const hasNone = /credentials not found/i.test((error as { stdout?: string }).stdout ?? "");
    if (!hasNone) context.notify(`${name} is missing or failed, so its login for ${registry} is not used.`);
    return undefined;
  }
}
