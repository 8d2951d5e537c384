/** The shell scripts of a pod's containers. What comes from the user reaches them as arguments or quoted. */
import { PRINT_PID, resumeStopped } from "../../guest-scripts.js";

/** The data volume, laid out like the sandbox's file system. The sandbox mounts folders of it, never its root. */
export const DATA = "/data";
/** Static programs, so that any image can be a sandbox. It is read-only there. */
export const TOOLS = "/.harness";
export const CARRIED = "/carried";
export const BUSYBOX = `${TOOLS}/busybox`;
/** tini, under a name that no other process has. */
const INIT = "harness-init";
/** tini again, for further programs. The other name keeps the main program's signals from them. */
const EXEC_INIT = "harness-exec";
export const ABANDONED = `${TOOLS}/abandoned`;

/** How long a container waits for the CLI to attach. */
export const PATIENCE_SECONDS = 900;

/**
 * Arguments: REPO PATH REF. This runs before the network is sealed, so it never runs git in a folder that a sandbox
 * could have written, and it never replaces files. `.cloned` records the clone in four lines: format version,
 * repository, ref and path. It is written before `.clone` is moved into place, and counts only once `.clone` is gone.
 */
export const CLONE = `refuse() { echo "$*" >&2; exit 1; }
has_files() { test -n "$(ls -A "${DATA}$1" 2>/dev/null)"; }
wanted=$(printf '%s\\n' 1 "$1" "$3" "$2")
if test -e ${DATA}/.cloned; then
  test "$(cat ${DATA}/.cloned)" = "$wanted" && test ! -e ${DATA}/.clone && exit
  { read -r _; read -r repo; read -r ref; path=$(cat); } <${DATA}/.cloned
  has_files "$path" && refuse "spec.source has changed, and $path holds a clone of $repo at $ref." \\
    "Put the source back as it was. To change it, first move that clone away, or delete the volume."
fi
test "$(realpath -m "${DATA}$2")" = "${DATA}$2" || refuse "The way to $2 has a symbolic link." \\
  "Choose another spec.source.destination."
has_files "$2" && refuse "$2 is not empty, so nothing is cloned there." \\
  "Choose another spec.source.destination, or leave the source out and move those files away."
rm -rf ${DATA}/.clone
login='!f() { printf "username=%s\\npassword=%s\\n" "$GIT_USERNAME" "$GIT_PASSWORD"; }; f'
export GIT_TERMINAL_PROMPT=0 GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="credential.$1.helper" GIT_CONFIG_VALUE_0="$login"
git clone --quiet -- "$1" ${DATA}/.clone
cd ${DATA}/.clone
if ! git checkout --quiet "$3" -- 2>/dev/null; then
  git fetch --quiet -- origin "$3"
  git checkout --quiet --detach FETCH_HEAD
fi
echo "Cloned $1 at $(git rev-parse HEAD)."
mkdir -p "$(dirname "${DATA}$2")"
printf '%s\\n' "$wanted" >${DATA}/.cloning
mv ${DATA}/.cloning ${DATA}/.cloned
mv -T ${DATA}/.clone "${DATA}$2"
`;

/** Arguments: FOLDER... `--`. Installs the static programs and makes the folders. */
const PREPARE = `cp "$(command -v busybox)" ${BUSYBOX}
cp "$(command -v tini-static)" ${TOOLS}/${INIT}
while test "$1" != --; do mkdir -p "${DATA}$1"; shift; done
shift
`;

/** The last entry of an upload. Without it, tar would accept an archive that was cut between two files. */
export const LAST_ENTRY = ".sent";

export const RECEIVE_FILES = `${PREPARE}ln ${TOOLS}/${INIT} ${TOOLS}/${EXEC_INIT}
exec tini-static -- timeout --foreground ${PATIENCE_SECONDS} sh -ec '
tar -x -p --no-same-owner -C ${DATA}
rm ${DATA}/${LAST_ENTRY} 2>/dev/null || { echo "The pod got only a part of the workspace." >&2; exit 1; }'
`;

/** Further arguments: KEY PATH MODE for each file. A repository or an earlier sandbox may have left links, and none is followed. */
export const COPY_FILES = `${PREPARE}while test $# -gt 0; do
  folder=$(dirname "${DATA}$2")
  mkdir -p "$folder"
  test "$(realpath "$folder")" = "$folder" || { echo "The way to $2 has a symbolic link." >&2; exit 1; }
  rm -f "${DATA}$2"
  cp "${CARRIED}/$1" "${DATA}$2"
  chmod "$3" "${DATA}$2"
  shift 3
done
`;

/** Lives as long as the CLI holds its input open, and a minute more, so that the workspace can be fetched. */
export const KEEP = `timeout ${PATIENCE_SECONDS} head -c 1 >/dev/null && cat >/dev/null
touch ${ABANDONED}
sleep 60
`;

/** Arguments: FOLDER..., relative to the data volume. Reads a mark, then prints the archive, the mark and tar's code. */
export const SEND_FILES = `read -r mark
cd ${DATA}
chmod -R u+rX -- "$@" 2>/dev/null
tar -c --format=pax -- "$@"
printf %s%03d "$mark" $?
read -r _
`;

/** tini passes signals on, and finds the program on PATH where busybox would prefer one of its own. */
export const START = `exec ${TOOLS}/${INIT} -- "$@"`;

/**
 * Output printed before the CLI attaches would be lost, so this first reads a mark from the CLI and answers with an empty
 * line. After the program it prints the mark and the exit code on both streams (see `UntilMark`), and then idles.
 */
export const START_WHEN_ATTACHED = `trap "exit 143" TERM
read -r harness_mark || exit 125
echo
exec 3>&2 2>/dev/null
(exec ${TOOLS}/${INIT} -s -- "$@" 2>&3 3>&-)
code=$?
kill -KILL -1
for stream in 1 3; do printf %s%03d "$harness_mark" $code >&$stream; done
while :; do ${BUSYBOX} sleep 3600 & wait; done
`;

/** With a terminal the CLI cannot send a mark. This waits for the window size, which kubectl sets when it attaches. */
export const START_WHEN_SIZED = `trap "exit 143" TERM
until ${BUSYBOX} stty size 2>/dev/null | ${BUSYBOX} grep -q '^[1-9]'; do ${BUSYBOX} sleep 0.1; done
(${resumeStopped(`${BUSYBOX} sleep`)}) &
${START}`;

/**
 * Runs a further program. It reads two lines: a mark, and in base64 the shell code that sets the folder, variables and
 * arguments. It prints the id of the program's init first, and the mark and exit code last. It then stays a minute,
 * because Kubernetes may drop the last output of a process that exits.
 */
export const EXEC = `read -r harness_mark && read -r harness_setup || exit 125
exec 3>&2 2>/dev/null
(
  ${PRINT_PID}
  exec 2>&3 3>&-
  eval "$(printf %s "$harness_setup" | ${BUSYBOX} base64 -d)"
  exec ${TOOLS}/${EXEC_INIT} -s -- "$@"
)
code=$?
for stream in 1 3; do printf %s%03d "$harness_mark" $code >&$stream; done
exec ${BUSYBOX} sleep 60
`;

/** Argument: an init's id. The init is stopped first, so that it stays to adopt the children of each process killed. */
const KILL_TREE = `kill -STOP $1 || exit 0
children() { ${BUSYBOX} ps -o pid,ppid,stat | ${BUSYBOX} awk -v init=$1 '$2 == init && $3 !~ /^Z/ { print $1 }'; }
while pids=$(children $1); test -n "$pids"; do kill -KILL $pids; done
kill -KILL $1
`;

/** The command that signals a further program, given the id of its init. */
export function signallingExec(pid: number, name: NodeJS.Signals): string[] {
  const script = name === "SIGKILL" ? KILL_TREE : `kill -s ${name.slice("SIG".length)} $1; exit 0`;
  return [BUSYBOX, "sh", "-c", script, "signal", String(pid)];
}

/** Prints the container's `oom_kill` counter, from the file of cgroup v2 or of v1. */
export const READ_OOM_KILLS = [
  BUSYBOX,
  "cat",
  "/sys/fs/cgroup/memory.events",
  "/sys/fs/cgroup/memory/memory.oom_control",
];

/** The command that signals the program. SIGKILL also goes to all that it started. */
export function signalling(name: NodeJS.Signals): string[] {
  if (name === "SIGKILL") return [BUSYBOX, "kill", "-KILL", "-1"];
  return [BUSYBOX, "killall", `-${name.slice("SIG".length)}`, INIT];
}
