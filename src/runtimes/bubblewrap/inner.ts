/** The command line of the inner bubblewrap, which confines one program. */
import { HarnessError } from "../../errors.js";
import { shellWord } from "../../host/shell-word.js";
import type { Plan, Program } from "../plan.js";
import type { TerminalSize } from "../runtime.js";
import { findSystemProgram } from "./machine.js";
import { SANDBOX_ROOT, type StartRequest } from "./protocol.js";

const DEFAULT_SIZE: TerminalSize = { rows: 24, columns: 80 };

export function loginShell(): string {
  return findSystemProgram("bash") ?? "/bin/sh";
}

/** `program.env` is the whole environment. */
export function innerCommand(
  program: Program,
  user: Plan["user"],
  size: TerminalSize = DEFAULT_SIZE,
): Pick<StartRequest, "options" | "argv"> {
  const given = { env: program.env, argv: program.argv.length > 0 ? program.argv : [loginShell()] };
  const { env, argv } = program.terminal ? onTerminal(given, size) : given;
  const options = [
    ...["--unshare-user", "--unshare-pid", "--uid", `${user.uid}`, "--gid", `${user.gid}`, "--cap-drop", "ALL"],
    ...["--dev-bind", SANDBOX_ROOT, "/", "--proc", "/proc", "--remount-ro", "/"],
    // The kernel lets root write /proc/sys even without capabilities.
    ...(user.uid === 0 ? ["--remount-ro", "/proc"] : []),
    ...["--new-session", "--chdir", program.cwd],
    ...Object.entries(env).flatMap(([name, value]) => ["--setenv", name, value]),
  ];
  // Options are separated by NUL, so one in a value would start an option of the caller's choosing.
  if ([...options, ...argv].some((text) => text.includes("\0"))) {
    throw new HarnessError("invalid-input", "A command, its folder and its variables cannot hold a NUL character.");
  }
  // setsid gives the program its own process group, and ends with 127 or 126 if it cannot be run.
  return { options, argv: [requireProgram("setsid"), "--", ...argv] };
}

type Launch = Pick<Program, "argv" | "env">;

/** Node cannot make a terminal, so `script` does, inside the sandbox. The user's own terminal never enters it. */
function onTerminal({ argv, env }: Launch, { rows, columns }: TerminalSize): Launch {
  // script runs its command with $SHELL, so the program's own $SHELL is passed under another name.
  const command = [
    `${requireProgram("stty")} rows ${rows} cols ${columns}`,
    "SHELL=$HARNESS_SHELL",
    "unset HARNESS_SHELL",
    `exec ${argv.map(shellWord).join(" ")}`,
  ].join("; ");
  return {
    argv: [requireProgram("script"), "--quiet", "--return", "--command", command, "/dev/null"],
    env: { TERM: "xterm", ...env, SHELL: loginShell(), HARNESS_SHELL: env.SHELL ?? loginShell() },
  };
}

function requireProgram(name: string): string {
  const path = findSystemProgram(name);
  if (path) return path;
  throw new HarnessError("unavailable", `The bubblewrap runtime needs the program ${name}, which is not installed.`, {
    fix: "Install coreutils and util-linux (on Fedora, also util-linux-script).",
  });
}
