/** The command line of the inner bubblewrap, which confines one program. */
import { HarnessError } from "../../errors.js";
import { shellWord } from "../../host/quoting.js";
import type { Plan, Program } from "../plan.js";
import type { TerminalSize } from "../runtime.js";
import { DEFAULT_TERMINAL_SIZE } from "../terminal.js";
import { findSystemProgram, requireProgram } from "./machine.js";
import { JOB_FD, JOINED_PID_FD, JOINED_USER_FD, SANDBOX_ROOT, type StartRequest } from "./protocol.js";

/**
 * A joining process is visible to the sandbox before bubblewrap has loaded its seccomp filter. The kernel refuses
 * ptrace on a process with more capabilities than the tracer, so it keeps one until then: see `afterJoining`.
 */
const JOIN_OPTIONS = ["--userns", `${JOINED_USER_FD}`, "--pidns", `${JOINED_PID_FD}`, "--cap-add", "CAP_SETPCAP"];

/** bubblewrap takes 9,000 words in all, and a few are added after the check. */
const MAX_WORDS = 8980;
/** A job's script travels in one variable, which Linux limits to 128 KiB. */
const MAX_JOB_BYTES = 131_000;

export function loginShell(): string {
  return findSystemProgram("bash") ?? "/bin/sh";
}

/** `program.env` is the whole environment. With `joins`, the program shares another's user and PID namespaces. */
export function innerCommand(
  program: Program,
  user: Plan["user"],
  { joins, isRestricted }: { joins: boolean; isRestricted: boolean },
  size: TerminalSize = DEFAULT_TERMINAL_SIZE,
): Pick<StartRequest, "options" | "argv"> {
  const given = { env: program.env, argv: program.argv.length > 0 ? program.argv : [loginShell()] };
  const { env, argv } = program.terminal ? onTerminal(given, size) : given;
  const options = [
    ...["--uid", `${user.uid}`, "--gid", `${user.gid}`, "--cap-drop", "ALL"],
    ...(joins ? JOIN_OPTIONS : ["--unshare-user", "--unshare-pid"]),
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
  checkLimits(options.length + argv.length, env.HARNESS_JOB);
  // setsid gives the program its own process group, and ends with 127 or 126 if it cannot be run.
  return { options, argv: [...(joins ? afterJoining(user, isRestricted) : [requireProgram("setsid"), "--"]), ...argv] };
}

function checkLimits(words: number, job = ""): void {
  if (words <= MAX_WORDS && Buffer.byteLength(job) <= MAX_JOB_BYTES) return;
  const limit =
    words > MAX_WORDS
      ? "8,900 arguments, where each variable counts as three"
      : "128 KiB of arguments for a program on a terminal";
  throw new HarnessError("unsupported", `The bubblewrap runtime takes about ${limit}, and this command has more.`, {
    fix: "Pass them in a file, or use --runtime docker.",
  });
}

/** Drops the last capability, and closes the namespaces' descriptors, which bubblewrap leaves open. */
function afterJoining(user: Plan["user"], isRestricted: boolean): string[] {
  // AppArmor's profile forbids emptying the bounding set. Only uid 0 would get the capability back from it.
  if (isRestricted && user.uid === 0) {
    throw new HarnessError(
      "unsupported",
      "Under this machine's AppArmor profile, nothing can join a sandbox of root.",
      {
        fix: "Run harness as an ordinary user, or use the Docker runtime.",
      },
    );
  }
  const drop = ["--inh-caps=-all", ...(isRestricted ? [] : ["--bounding-set=-all"])];
  const close = `exec "$@" ${JOINED_USER_FD}<&- ${JOINED_PID_FD}<&-`;
  return [requireProgram("setpriv"), ...drop, loginShell(), "-c", close, "harness"];
}

type Launch = Pick<Program, "argv" | "env">;

/** Node cannot make a terminal, so `script` does, inside the sandbox. The user's own terminal never enters it. */
function onTerminal({ argv, env }: Launch, { rows, columns }: TerminalSize): Launch {
  const shell = loginShell();
  // The job's shell is not `script`'s own child, since `script` stops when its child does, as in a freeze. Its text is
  // in a variable so that `ps` and `pkill -f` do not find the program's command line in three more processes.
  const jobShell = `${shell} -mc 'eval "$HARNESS_JOB"' harness`;
  const command = `${requireProgram("stty")} rows ${rows} cols ${columns}; trap : TERM; ${jobShell}; exit`;
  return {
    argv: [requireProgram("script"), "--quiet", "--return", "--command", command, "/dev/null"],
    // script runs its command with $SHELL, so the job's script puts the program's own value back.
    env: { TERM: "xterm", ...env, SHELL: shell, HARNESS_JOB: jobScript(argv, env.SHELL ?? shell) },
  };
}

/**
 * Runs the program as the foreground job of a shell with job control. As the session's leader it could not be
 * suspended, since the kernel discards SIGTSTP for an orphaned process group. When the job stops, the shell writes a
 * line to the starter, and continues the job on the answer. It recurses because bash leaves a loop when a job stops.
 * Both shells catch SIGTERM, so that a `pkill bash` in the sandbox does not end the run.
 */
function jobScript(argv: string[], shell: string): string {
  return `unset HARNESS_JOB; SHELL=${shellWord(shell)}; trap : TERM; exec 9>&2 2>/dev/null
    supervise() {
      [ "$1" -gt 128 ] && kill -0 %1 || exit "$1"
      trap '' INT QUIT; echo >&${JOB_FD}; read -r _ <&${JOB_FD}; trap - INT QUIT
      if kill -0 %1; then fg %1 >/dev/null; else wait %1; fi
      supervise $?
    }
    (exec ${argv.map(shellWord).join(" ")}) 2>&9 9>&- ${JOB_FD}>&-
    supervise $?`;
}
