/**
 * A shell that takes a few steps which the engine has no setting for, and then becomes the program: it waits for the
 * gateway, checks the mounts, or sets the umask. It is used only where the program cannot notice it.
 */
import type Dockerode from "dockerode";
import { EXIT_FAILURE } from "../../../errors.js";
import { shellWord } from "../../../host/quoting.js";
import type { ShellStep } from "../../mount-check.js";
import { hasFile } from "../engine/archive.js";
import { NOT_FOUND } from "./output.js";

export const SHELL = "/bin/sh";

const BECOME_PROGRAM = `unset PWD OLDPWD SHLVL
command -v "$1" >/dev/null || [ -e "$1" ] || { printf '%s\\n' "harness: $1: ${NOT_FOUND}" >&2; exit 127; }
exec "$@"`;

/** A shell drops the variables whose names it cannot hold, and overwrites its own. */
const PLAIN_NAME = /^[A-Za-z]\w*=/;
const SHELLS_OWN = /^(BASH\w*|E?UID|IFS|LINENO|OLDPWD|OPT(ARG|ERR|IND)|PPID|PS\d|PWD|RANDOM|SECONDS|SHELLOPTS|SHLVL)=/;
/** Shells differ in how `read` treats other bytes, and it reads them one at a time. */
const SHORT_ASCII = /^[\t -~]{0,16000}$/;

/** Whether a shell would pass this command and these variables on unchanged. */
export function shellCanRun(command: string[], env: string[]): boolean {
  return (
    !command[0]?.startsWith("-") && env.every((variable) => PLAIN_NAME.test(variable) && !SHELLS_OWN.test(variable))
  );
}

export function hasShell(container: Dockerode.Container): Promise<boolean> {
  return hasFile(container, SHELL);
}

export function afterSteps(steps: ShellStep[], command: string[]): string[] {
  const script = [...steps.map((step) => step.script), BECOME_PROGRAM].join("\n");
  return [SHELL, "-c", script, "sh", ...steps.flatMap(({ args = [] }) => args), ...command];
}

export function umaskStep(umask: string): ShellStep {
  return { script: `umask ${umask}` };
}

/** Lets a container start while its gateway does. Not for a terminal, which would echo the line. */
export const WAIT_FOR_LINE: ShellStep = { script: `read -r _ || exit ${EXIT_FAILURE}` };

/** Ctrl-D, which a terminal does not echo. */
export const END_OF_FILE = "\x04";

/** Leaves time to size a terminal before its program starts. */
export const WAIT_FOR_END_OF_FILE: ShellStep = { script: "read -r _" };

/**
 * An exec that starts before its command is known. It answers an empty line to show that it is alive, and then reads a
 * line from `spareShellLine`. That line cannot hold a newline, so the shell has one in `$1`.
 */
export const SPARE_SHELL = [
  SHELL,
  "-c",
  `read -r _ && echo && read -r _line || exit ${EXIT_FAILURE}\neval "$_line"\n${BECOME_PROGRAM}`,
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
