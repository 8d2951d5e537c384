/**
 * Enforces `Plan.resources`. systemd delegates a scope to the run, and harness divides it into two cgroups: `starter`,
 * which has no limits, and `programs`, which has them. harness itself, with the gateway and the log, stays outside.
 */
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { causeOf, HarnessError } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import { printable } from "../../host/quoting.js";
import type { ResourceLimits } from "../plan.js";
import { findSystemProgram } from "./machine.js";
import type { CommandLine, StarterProcess } from "./starter-process.js";

const CGROUP_ROOT = "/sys/fs/cgroup";
const CPU_PERIOD = 100_000;
/** The kernel rounds a memory limit down to whole pages, which are no larger than this. */
const MAX_PAGE_SIZE = 65_536;
const CONTROLLERS = { memoryBytes: "memory", cpus: "cpu", maxProcesses: "pids" } as const;

const OR_ELSE = "Or use the Docker runtime, or leave the limits out.";
const DELEGATE = [
  "Have systemd delegate it to users, then log in again:",
  "  sudo mkdir -p /etc/systemd/system/user@.service.d",
  "  printf '[Service]\\nDelegate=cpu memory pids\\n' | sudo tee /etc/systemd/system/user@.service.d/delegate.conf",
  "  sudo systemctl daemon-reload",
].join("\n");

function cannotLimit(cause: string, fix: string): HarnessError {
  return new HarnessError("unavailable", `Cannot limit the sandbox's resources: ${cause}.`, {
    fix: `${fix}\n${OR_ELSE}`,
  });
}

export class Scope {
  readonly #limits: ResourceLimits;
  readonly #unit = `harness-${randomUUID()}.scope`;
  #folder = "";
  /** How many processes in `programs` are the runtime's own. They do not count against the user's limit. */
  #helpers = 0;

  /** Undefined if there is nothing to limit. */
  static for(limits: ResourceLimits = {}): Scope | undefined {
    return Object.values(limits).some((limit) => limit !== undefined) ? new Scope(limits) : undefined;
  }

  private constructor(limits: ResourceLimits) {
    this.#limits = limits;
  }

  /** Runs a shell in the new scope. The sandbox's command line bypasses systemd-run, which may expand a `$` in it. */
  shell(env: Environment): CommandLine {
    const systemdRun = findSystemProgram("systemd-run");
    if (!systemdRun || !existsSync("/run/systemd/system")) {
      throw cannotLimit("bubblewrap needs systemd for that, and it is not running", "Run on a machine with systemd.");
    }
    if (!existsSync(join(CGROUP_ROOT, "cgroup.controllers"))) {
      throw cannotLimit("this machine does not use cgroup v2", "Boot with systemd.unified_cgroup_hierarchy=1.");
    }
    const uid = process.getuid?.();
    const bus = [`XDG_RUNTIME_DIR=${env.XDG_RUNTIME_DIR ?? `/run/user/${uid}`}`];
    if (env.DBUS_SESSION_BUS_ADDRESS) bus.push(`DBUS_SESSION_BUS_ADDRESS=${env.DBUS_SESSION_BUS_ADDRESS}`);
    // Delegate=yes also means OOMPolicy=continue, so systemd does not end the scope after a kill for memory.
    const scope = ["--scope", "--quiet", "--collect", `--unit=${this.#unit}`, "--property=Delegate=yes", "/bin/sh"];
    return uid === 0 ? [systemdRun, "--no-ask-password", ...scope] : ["env", ...bus, systemdRun, "--user", ...scope];
  }

  /** Sets the limits and reads them back. `starter` was made with `shell`, and has run nothing yet. */
  async enforce(starter: StarterProcess): Promise<void> {
    const pid = await starter.shellPid().catch(() => {
      const cause = `systemd gave it no scope (${printable(starter.diagnostics.trim()) || "it did not answer"})`;
      throw cannotLimit(cause, "Log in as this user, or start the user's systemd: sudo loginctl enable-linger $USER");
    });
    try {
      const path = readFileSync(`/proc/${pid}/cgroup`, "utf8").match(/^0::(.*)$/m)?.[1] ?? "";
      if (basename(path) !== this.#unit) throw new Error("systemd did not move the sandbox into its scope");
      this.#folder = join(CGROUP_ROOT, path);
      this.#divide(pid);
      this.#setLimits();
    } catch (error) {
      throw error instanceof HarnessError ? error : cannotLimit(causeOf(error), "Check the limits' values.");
    }
  }

  /**
   * Puts a command's bubblewrap under the limits before it forks. `pid` is its id in the starter's PID namespace.
   * Returns the function to call once the command has ended.
   */
  admit(pid: number, helpers: number): () => void {
    const isIt = (candidate: string): boolean => statusOf(candidate).match(/^NSpid:.*\d\s+(\d+)$/m)?.[1] === `${pid}`;
    const found = this.#read("starter/cgroup.procs").split("\n").find(isIt);
    if (!found) throw new Error("its process is not in the run's cgroup");
    this.#write("programs/cgroup.procs", found);
    this.#countHelpers(helpers);
    return () => {
      try {
        this.#countHelpers(-helpers);
      } catch {
        // The sandbox has ended, and systemd has removed its scope.
      }
    };
  }

  ranOutOfMemory(): boolean {
    try {
      // `oom_kill` alone also counts kills for the whole machine's lack of memory.
      const events = this.#read("programs/memory.events");
      return /^oom [1-9]/m.test(events) && /^oom_kill [1-9]/m.test(events);
    } catch {
      // Memory is not limited, or the scope has gone.
      return false;
    }
  }

  /** A cgroup that gives controllers to its children may hold no process itself, so the shell moves first. */
  #divide(shellPid: number): void {
    const wanted = Object.entries(CONTROLLERS)
      .filter(([limit]) => this.#limits[limit as keyof ResourceLimits] !== undefined)
      .map(([, controller]) => controller);
    const missing = wanted.find((controller) => !this.#read("cgroup.controllers").split(" ").includes(controller));
    if (missing) throw cannotLimit(`systemd does not delegate the ${missing} controller`, DELEGATE);
    for (const name of ["starter", "programs"]) mkdirSync(join(this.#folder, name));
    this.#write("starter/cgroup.procs", `${shellPid}`);
    this.#write("cgroup.subtree_control", wanted.map((controller) => `+${controller}`).join(" "));
  }

  #setLimits(): void {
    const { memoryBytes, cpus } = this.#limits;
    if (memoryBytes !== undefined) {
      this.#set("memory.max", `${memoryBytes - (memoryBytes % MAX_PAGE_SIZE)}`);
      if (existsSync(join(this.#folder, "programs/memory.swap.max"))) this.#set("memory.swap.max", "0");
      else if (hasSwap()) throw cannotLimit("the kernel does not account for swap", "Boot with swapaccount=1.");
    }
    if (cpus !== undefined) this.#set("cpu.max", `${Math.round(cpus * CPU_PERIOD)} ${CPU_PERIOD}`);
    this.#countHelpers(0);
  }

  #countHelpers(change: number): void {
    this.#helpers += change;
    const { maxProcesses } = this.#limits;
    if (maxProcesses !== undefined) this.#set("pids.max", `${maxProcesses + this.#helpers}`);
  }

  #set(file: string, value: string): void {
    this.#write(`programs/${file}`, value);
    const held = this.#read(`programs/${file}`);
    if (held !== value) throw new Error(`the kernel holds ${held} in ${file}, not ${value}`);
  }

  #read(file: string): string {
    return readFileSync(join(this.#folder, file), "utf8").trim();
  }

  #write(file: string, value: string): void {
    writeFileSync(join(this.#folder, file), value, { flag: "r+" });
  }
}

/** Empty once the process has ended. */
function statusOf(pid: string): string {
  try {
    return readFileSync(`/proc/${pid}/status`, "utf8");
  } catch {
    return "";
  }
}

function hasSwap(): boolean {
  return !/^SwapTotal:\s+0 /m.test(readFileSync("/proc/meminfo", "utf8"));
}
