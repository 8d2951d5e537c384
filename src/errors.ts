import { accessSync, constants, existsSync } from "node:fs";
import { dirname } from "node:path";

/** Stable names for the kinds of failure, for programs that use the library. */
export type ErrorCode =
  /** A flag, variable, file or option is wrong. Nothing was started. */
  | "invalid-input"
  /** The request is sound, but the chosen runtime or agent cannot honour it. */
  | "unsupported"
  /** An engine, program, image or server that the run needs is absent or does not answer. */
  | "unavailable"
  /** No run, session, preset or file has the given name. */
  | "not-found"
  /** The machine's policy, /etc/harness/policy.yaml, does not allow the request. */
  | "denied-by-policy"
  | "verification-failed"
  | "audit-log-failed"
  | "gateway-failed"
  | "sandbox-failed"
  | "setup-failed";

/** A failure that the user can act on: its message gives the cause, and `fix` the remedy. */
export class HarnessError extends Error {
  override readonly name = "HarnessError";
  readonly code: ErrorCode;
  readonly fix: string | undefined;

  constructor(code: ErrorCode, message: string, options: { fix?: string; cause?: unknown } = {}) {
    super(message, { cause: options.cause });
    this.code = code;
    this.fix = options.fix;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The code of a failed system call, such as `ENOENT`. */
export function errnoOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** The exit code when the product refused the call or failed, as opposed to the sandboxed program. */
export const EXIT_FAILURE = 125;

/** The exit code when a time limit or a budget ended the run. */
export const EXIT_LIMIT = 124;

/** The exit code after SIGKILL, which also stands for a program whose sandbox went away under it. */
export const EXIT_KILLED = 137;

export function invalidInput(message: string, fix?: string): HarnessError {
  return new HarnessError("invalid-input", message, { fix });
}

const CAUSES: Record<string, string> = {
  EACCES: "permission is denied",
  EDQUOT: "the disk quota is used up",
  EEXIST: "something is there already",
  EFBIG: "the file has reached its size limit",
  EISDIR: "it is a folder",
  ELOOP: "its links lead round in a circle",
  ENAMETOOLONG: "the name is too long",
  ENOENT: "there is no such file",
  ENOSPC: "the disk is full",
  ENOTDIR: "a part of the path is not a folder",
  EPERM: "permission is denied",
  EPIPE: "its reader has gone",
  EROFS: "the file system is read-only",
};

/** Why a file could not be used, as a clause. */
export function causeOf(error: unknown): string {
  const { code = "", syscall, path } = (error ?? {}) as NodeJS.ErrnoException;
  if (code === "ENOENT" && syscall === "mkdir" && path) return whyNoFolder(path);
  // The final slash makes this false for anything but a folder.
  if (code === "EEXIST" && syscall === "mkdir" && !existsSync(`${path}/`)) return causeOf({ code: "ENOTDIR" });
  return CAUSES[code] ?? messageOf(error);
}

/** Node's recursive `mkdir` reports a read-only or full disk as ENOENT, so ask the nearest folder that exists. */
function whyNoFolder(path: string): string {
  if (!existsSync(path) && path !== dirname(path)) return whyNoFolder(dirname(path));
  try {
    accessSync(path, constants.W_OK);
    return `no folder can be made in ${path}, whose disk may be full`;
  } catch (error) {
    return causeOf(error);
  }
}

/** Words a failed call on a path that no step had its own words for. Any other error is returned as it is. */
export function explained(error: unknown): unknown {
  const { path, syscall } = (error ?? {}) as NodeJS.ErrnoException;
  if (syscall === "uv_cwd") return invalidInput("The current folder no longer exists.", "Change to one that does.");
  if (path === undefined || syscall === undefined) return error;
  const fix = "Check the path, and who may use it.";
  return new HarnessError("invalid-input", `Cannot use ${path}: ${causeOf(error)}.`, { fix, cause: error });
}
