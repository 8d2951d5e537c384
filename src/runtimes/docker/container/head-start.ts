/**
 * A head start: a shell is started early, waits on its stdin, and then becomes the program. So a container can start
 * while the gateway does, and an exec before its command is known. It is used only if the program cannot notice it.
 */
import type Dockerode from "dockerode";
import { shellWord } from "../../../host/quoting.js";
import { hasFile } from "../engine/archive.js";
import type { Settings } from "../run.js";
import { NOT_FOUND } from "./output.js";

export const SHELL = "/bin/sh";

export const BECOME_PROGRAM = `unset PWD OLDPWD SHLVL
command -v "$1" >/dev/null || [ -e "$1" ] || { printf '%s\\n' "harness: $1: ${NOT_FOUND}" >&2; exit 127; }
exec "$@"`;

/** A shell drops the variables whose names it cannot hold, and overwrites its own. */
const PLAIN_NAME = /^[A-Za-z]\w*=/;
const SHELLS_OWN = /^(BASH\w*|E?UID|IFS|LINENO|OLDPWD|OPT(ARG|ERR|IND)|PPID|PS\d|PWD|RANDOM|SECONDS|SHELLOPTS|SHLVL)=/;
/** Shells differ in how `read` treats other bytes, and it reads them one at a time. */
const SHORT_ASCII = /^[\t -~]{0,16000}$/;

export function shellCanRun(command: string[], env: string[]): boolean {
  return (
    !command[0]?.startsWith("-") && env.every((variable) => PLAIN_NAME.test(variable) && !SHELLS_OWN.test(variable))
  );
}

export function hasShell(container: Dockerode.Container): Promise<boolean> {
  return hasFile(container, SHELL);
}

/** The settings of a container that waits for a line, if it can have a head start. A terminal would echo the line. */
export function withHeadStart(settings: Settings): Settings | undefined {
  const { Tty, Env = [], Entrypoint = [], Cmd = [] } = settings;
  const command = [Entrypoint, Cmd].flat();
  if (Tty || !shellCanRun(command, Env)) return undefined;
  return {
    ...settings,
    Entrypoint: [SHELL],
    Cmd: ["-c", `read -r _ || exit 125\n${BECOME_PROGRAM}`, "sh", ...command],
    OpenStdin: true,
    StdinOnce: true,
  };
}

/** The engine has no setting for a umask, so a shell sets it. Undefined if the program could notice that shell. */
export function underUmask(umask: string, command: string[], env: string[]): string[] | undefined {
  return shellCanRun(command, env) ? [SHELL, "-c", `umask ${umask}\n${BECOME_PROGRAM}`, "sh", ...command] : undefined;
}

export function withUmask(umask: string, settings: Settings): Settings | undefined {
  const { Env = [], Entrypoint = [], Cmd = [] } = settings;
  const [shell, ...command] = underUmask(umask, [Entrypoint, Cmd].flat(), Env) ?? [];
  return shell ? { ...settings, Entrypoint: [shell], Cmd: command } : undefined;
}

/** Ctrl-D, which a terminal does not echo. */
export const END_OF_FILE = "\x04";

/** A command with a terminal that waits for `END_OF_FILE`, so that the terminal can be sized first. */
export function untilEndOfFile(command: string[]): string[] {
  return [SHELL, "-c", `read -r _\n${BECOME_PROGRAM}`, "sh", ...command];
}

/** Answers a first, empty line with a newline. The second line is from `spareShellLine`. Its `$1` is a newline. */
export const SPARE_SHELL = [
  SHELL,
  "-c",
  `read -r _ && echo && read -r _line || exit 125\neval "$_line"\n${BECOME_PROGRAM}`,
  "harness-spare",
  "\n",
];

/** The line that gives a spare shell its variables, folder and command. Undefined if a shell might change them. */
export function spareShellLine(command: string[], env: string[], cwd: string): string | undefined {
  const quote = (...words: string[]): string => words.map(shellWord).join(" ").replaceAll("\n", `'"$1"'`);
  const cannotEnter = `{ printf 'harness: cannot enter %s\\n' ${quote(cwd)} >&2; exit 126; }`;
  const line = `cd -P ${quote(cwd)} 2>/dev/null || ${cannotEnter}; export ${quote(...env)} 2>/dev/null; set -- ${quote(...command)}`;
  return cwd.startsWith("/") && shellCanRun(command, env) && SHORT_ASCII.test(line) ? `${line}\n` : undefined;
}
