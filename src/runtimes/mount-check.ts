/**
 * Every guard is a mount inside another. An engine in a virtual machine shares files through layers of its own, and some
 * have dropped such mounts, or changed the owner of files, without a word. So a shell checks the mounts from inside.
 */
import { accessSync, constants } from "node:fs";
import { EXIT_FAILURE, HarnessError } from "../errors.js";
import { isWithin } from "../host/paths.js";
import { type Mount, SANDBOX_WORKSPACE } from "./plan.js";

/**
 * Takes `KIND:PATH` arguments up to `--`, with built-in commands only. An open descriptor tells which mount really
 * serves a path, which /proc/self/mountinfo alone does not. Sockets and devices cannot be opened, and are never guards.
 */
const CHECK = `(
mount_of() { id=; { while read -r key value; do [ "$key" != mnt_id: ] || id=$value; done </proc/self/fdinfo/9; } 9<"$1"; }
is_mounted() { mount_of "\${1%/*}/"; outer=$id; mount_of "$1"; [ "\${id:-$outer}" != "$outer" ]; }
is_read_only() {
  while read -r one _ _ _ _ options _; do [ "$one:\${options%%,*}" != "$id:ro" ] || return 0; done </proc/self/mountinfo
  return 1
}
fail() { printf 'harness: %s\\n' "$1" >&2; exit ${EXIT_FAILURE}; }
for check; do
  path=\${check#*:}
  [ -e "$path" ] && [ ! -f "$path" ] && [ ! -d "$path" ] && continue
  case $check in
    --) break ;;
    writable:*) [ -w "$path" ] || fail "The sandbox cannot write to $path, though you can. Check how the engine shares that folder, or mount it with :ro." ;;
    *) is_mounted "$path" && { [ "\${check%%:*}" = rw ] || is_read_only; } ||
      fail "The engine dropped the mount at $path, so a guard does not hold. Update the engine, or use --draft." ;;
  esac
done
)`;

const DROP_ARGUMENTS = `while [ "$1" != -- ]; do shift; done; shift`;

/** A part of a shell's script. It shifts its own `args` away, and exits if it fails. */
export interface ShellStep {
  script: string;
  args?: string[];
}

/** Undefined if there is nothing to check. */
export function mountCheck(mounts: Mount[]): ShellStep | undefined {
  const checks = mounts.flatMap((mount) => {
    const { target } = mount;
    const isWritable = mount.kind === "bind" && !mount.readOnly;
    if (target === SANDBOX_WORKSPACE && isWritable) return canWrite(mount.source) ? [`writable:${target}`] : [];
    const isNested = mounts.some((outer) => outer !== mount && isWithin(outer.target, target));
    return isNested ? [`${isWritable ? "rw" : "ro"}:${target}`] : [];
  });
  if (checks.length === 0) return undefined;
  return { script: `${CHECK} || exit ${EXIT_FAILURE}\n${DROP_ARGUMENTS}`, args: [...checks, "--"] };
}

/** The arguments of a shell that only checks. */
export function checkAlone({ script, args = [] }: ShellStep): string[] {
  return ["-c", script, "sh", ...args];
}

/** For a check that ran apart from the program. */
export function failedMountCheck(output: string): HarnessError {
  return new HarnessError("unsupported", output.replace(/^harness: /, "").trim() || "The mounts could not be checked.");
}

function canWrite(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
