/** The command line of the outer bubblewrap, which makes the sandbox's network and files and runs the starter. */
import { packagePath } from "../../host/package.js";
import { realPath } from "../../host/paths.js";
import { joinFromOutside } from "./apparmor.js";
import { type FileSystem, showOptions } from "./file-system.js";
import { LOADER_SETTINGS, type Machine, systemFolders } from "./machine.js";
import { HOSTNAME } from "./seed-files.js";
import type { CommandLine } from "./starter-process.js";
import { Tools } from "./tools.js";

const STARTER = "/starter.cjs";

/** To listen on ports 53, 80 and 443, and to map its own uid 0 into each program's user namespace. */
const CAPABILITIES = ["NET_BIND_SERVICE", "SETFCAP"];
/** To start programs as the plan's user, give that user files, and signal its processes. */
const ROOT_CAPABILITIES = ["SETUID", "SETGID", "CHOWN", "KILL"];

/** Root owns /dev/null and its like, and could change their modes for the whole machine through a writable mount. */
const WITH_READ_ONLY_DEVICES = ["--mount", "sh", "-c", 'mount -o remount,bind,ro /dev && exec "$@"', "sh"];

export function outerCommand(machine: Machine, fileSystem: FileSystem, userIsRoot: boolean): CommandLine {
  const bubblewrap: CommandLine = [
    machine.bwrap,
    ...["--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"],
    ...["--hostname", HOSTNAME, "--die-with-parent", "--cap-drop", "ALL"],
    // Root gets no user namespace here: it would map only one user, and the starter could not switch to the plan's.
    ...(machine.isRoot ? [] : ["--unshare-user", "--uid", "0", "--gid", "0"]),
    ...fileSystem.options,
    // The starter's own files come last, so that no mount of the plan can lie over them.
    ...starterFiles(machine),
  ];
  const starter: CommandLine = [realPath(process.execPath), STARTER];
  const capabilities = machine.isRoot ? [...CAPABILITIES, ...ROOT_CAPABILITIES] : CAPABILITIES;
  const command: CommandLine = machine.isRestricted
    ? joinFromOutside(machine, bubblewrap, starter, capabilities)
    : [...bubblewrap, ...capabilities.flatMap((name) => ["--cap-add", `CAP_${name}`]), "--", ...starter];
  return machine.isRoot && userIsRoot ? ["unshare", ...WITH_READ_ONLY_DEVICES, ...command] : command;
}

function starterFiles(machine: Machine): string[] {
  const tools = new Tools({ HOME: machine.home }, []);
  tools.add(realPath(process.execPath));
  tools.add(machine.bwrap);
  return [
    // bubblewrap builds each program's root in /tmp.
    ...["--dir", "/tmp", "--dev", "/dev", "--proc", "/proc"],
    // For root, bubblewrap covers parts of that /proc, and the kernel allows a new mount of it only while an uncovered one exists.
    ...(machine.isRoot ? ["--dir", "/whole", "--chmod", "0700", "/whole", "--bind", "/proc", "/whole/proc"] : []),
    ...[...systemFolders(LOADER_SETTINGS), ...tools.shown].flatMap((shown) => showOptions(shown, "/")),
    ...["--ro-bind", packagePath("dist", "starter.cjs"), STARTER],
  ];
}
