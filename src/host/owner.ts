import { hash } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { errnoOf } from "../errors.js";

/** The PID namespace of a machine itself. Linux gives it this number everywhere. */
const FIRST_PID_NAMESPACE = "pid:[4026531836]";

/** The process that a run belongs to, named so that a reused process id is not mistaken for it. */
export interface Owner {
  /** With a mark of the machine, since two that share an engine may have the same name. */
  host: string;
  /** Process ids mean something only within one boot and one PID namespace. Empty where there is no /proc. */
  boot: string;
  namespace: string;
  pid: number;
  startedAt: string;
}

export function currentOwner(): Owner {
  return {
    host: `${hostname()}/${machineMark()}`,
    boot: orEmpty(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()),
    namespace: orEmpty(() => readlinkSync("/proc/self/ns/pid")),
    pid: process.pid,
    startedAt: startTimeOf(process.pid),
  };
}

/** True only when the owner has certainly ended. One that this process cannot see counts as alive. */
export function isGone(owner: Owner): boolean {
  const here = currentOwner();
  if (owner.host !== here.host) return false;
  if (owner.boot !== here.boot) return true;
  if (owner.namespace !== here.namespace) return false;
  try {
    process.kill(owner.pid, 0);
  } catch (error) {
    if (errnoOf(error) === "ESRCH") return true;
  }
  const startedAt = startTimeOf(owner.pid);
  return startedAt !== "" && startedAt !== owner.startedAt;
}

/** Whether the owner is stopped, as by Ctrl-Z. False for one that this process cannot see. */
export function isSuspended({ host, boot, namespace, pid }: Owner): boolean {
  const here = currentOwner();
  return host === here.host && boot === here.boot && namespace === here.namespace && statusOf(pid)[0] === "T";
}

/** Whether this process is outside any container, where its children outlive it and later runs can see that it is gone. */
export function isOnBareMachine(): boolean {
  return currentOwner().namespace === FIRST_PID_NAMESPACE;
}

/** A hash, since /etc/machine-id is confidential and anyone who can use the engine reads a run's labels. */
function machineMark(): string {
  return hash("sha256", `harness ${orEmpty(() => readFileSync("/etc/machine-id", "utf8"))}`).slice(0, 12);
}

/** The fields of /proc/PID/stat, from the state on. */
function statusOf(pid: number): string[] {
  const stat = orEmpty(() => readFileSync(`/proc/${pid}/stat`, "utf8"));
  return stat.slice(stat.lastIndexOf(")") + 2).split(" ");
}

function startTimeOf(pid: number): string {
  const fields = statusOf(pid);
  // A zombie still answers to its id, but it owns nothing any more.
  return fields[0] === "Z" ? "ended" : (fields[19] ?? "");
}

function orEmpty(read: () => string): string {
  try {
    return read();
  } catch {
    return "";
  }
}
