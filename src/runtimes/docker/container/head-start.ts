/**
 * Starting a container takes as long as starting the gateway, and the program must not run before the gateway
 * listens. So if the program cannot notice it, the container starts early with a shell that waits for a
 * line on stdin, and then becomes the program.
 */
import type Dockerode from "dockerode";
import { tolerating } from "../engine/engine.js";
import type { Settings } from "../run.js";
import { NOT_FOUND } from "./output.js";

const SHELL = "/bin/sh";

const WAIT_THEN_RUN = `read -r _ || exit 125
unset PWD OLDPWD SHLVL
command -v "$1" >/dev/null || [ -e "$1" ] || { printf '%s\\n' "harness: $1: ${NOT_FOUND}" >&2; exit 127; }
exec "$@"`;

/** A shell drops the variables whose names it cannot hold, and overwrites its own. */
const PLAIN_NAME = /^[A-Za-z]\w*=/;
const SHELLS_OWN = /^(BASH\w*|E?UID|IFS|LINENO|OLDPWD|OPT(ARG|ERR|IND)|PPID|PS\d|PWD|RANDOM|SECONDS|SHELLOPTS|SHLVL)=/;

/** The settings for a head start, or undefined if the program could notice it. A terminal would echo the line. */
export function withHeadStart(settings: Settings): Settings | undefined {
  const { Tty, Env = [], Entrypoint = [], Cmd = [] } = settings;
  const command = [Entrypoint, Cmd].flat();
  if (Tty || command[0]?.startsWith("-")) return undefined;
  if (!Env.every((variable) => PLAIN_NAME.test(variable) && !SHELLS_OWN.test(variable))) return undefined;
  return {
    ...settings,
    Entrypoint: [SHELL],
    Cmd: ["-c", WAIT_THEN_RUN, "sh", ...command],
    OpenStdin: true,
    StdinOnce: true,
  };
}

export async function hasShell(container: Dockerode.Container): Promise<boolean> {
  return (await tolerating([404], container.infoArchive({ path: SHELL }))) !== undefined;
}
