/**
 * What a child process would inherit from the user, and a container does not: further groups, and the umask.
 * Without them, a folder that a team shares is closed to the sandbox, or its new files to the team.
 */
import { readFileSync, statSync } from "node:fs";
import type { DockerRun } from "../run.js";

const ENGINES_UMASK = "0022";

/** The group of the engine's socket is left out: with it, a socket that lies in a mount would be a way out. */
export function inheritedGroups({ engine: { traits, endpoint }, plan: { user } }: DockerRun): number[] {
  // Anywhere else, this machine's ids mean nothing or cannot be mapped.
  if (!traits.local || traits.rootless || traits.remapsUsers || endpoint.kind !== "socket") return [];
  if (user.uid === 0 || user.uid !== process.getuid?.()) return [];
  const enginesGroup = statSync(endpoint.path).gid;
  return (process.getgroups?.() ?? []).filter((gid) => gid !== user.gid && gid !== enginesGroup);
}

/** In octal, if it is not the engine's own. `process.umask()` would clear it for a moment, for all threads. */
export function inheritedUmask(): string | undefined {
  if (process.platform !== "linux") return undefined;
  const [, umask] = /^Umask:\s*([0-7]{4})$/m.exec(readFileSync("/proc/self/status", "latin1")) ?? [];
  return umask === ENGINES_UMASK ? undefined : umask;
}
