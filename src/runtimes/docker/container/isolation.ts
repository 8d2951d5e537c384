/**
 * `--isolation`: the sandbox's containers run under another runtime of the engine, such as gVisor or Kata. The gateway
 * and the relay stay under the engine's default. What would silently fail under a kernel of its own is refused here.
 */
import { basename } from "node:path";
import type Dockerode from "dockerode";
import { HarnessError } from "../../../errors.js";
import { printable } from "../../../host/quoting.js";
import type { Plan } from "../../plan.js";
import type { EngineTraits, OciRuntime } from "../engine/handshake.js";

export interface Isolation {
  /** The engine's name for the runtime. */
  runtime: string;
  /** Whether programs use the network stack of the container's namespace, and so share its loopback with the relay. */
  sharesLoopback: boolean;
  isGvisor?: boolean;
}

/** These make ordinary containers, on the machine's kernel. */
const SHARE_THE_KERNEL = /^(runc|crun|youki|sysbox-runc)$/;
/** From Docker 23 on, a containerd shim may be named without being listed. */
const SHIM = /^io\.containerd\.[\w-]+\.v\d+$/;

export function findIsolation(plan: Plan, traits: EngineTraits): Isolation | undefined {
  if (plan.isolation === undefined) return undefined;
  const { runtime, settings } = findRuntime(plan.isolation, traits);
  const program = basename(settings?.path ?? settings?.runtimeType ?? runtime);
  if (SHARE_THE_KERNEL.test(program)) return { runtime, sharesLoopback: true };

  const isGvisor = [program, runtime].some((name) => name.includes("runsc"));
  if (isGvisor) checkGvisor(plan, runtime, settings);
  const sharesLoopback = isGvisor && flagOf(settings, "network") === "host";
  if (plan.network.kind === "gateway" && plan.network.forwards && !sharesLoopback) {
    const byName = "reach the port as host.docker.internal:PORT, with that entry in --egress.";
    const fix = isGvisor ? `${addFlag("--network=host", runtime)} Or ${byName}` : `Instead, ${byName}`;
    throw refusal("--forward", runtime, "nothing outside that runtime can listen on the sandbox's loopback", fix);
  }
  if (plan.resources?.maxProcesses !== undefined) {
    const why = "the engine cannot count the processes of another kernel";
    throw refusal("--max-processes", runtime, why, "Limit --memory instead.");
  }
  return { runtime, sharesLoopback, isGvisor };
}

function findRuntime(
  asked: string,
  { runtimes, description }: EngineTraits,
): { runtime: string; settings?: OciRuntime } {
  const listed = new Map(Object.entries(runtimes));
  const runtime = asked === "gvisor" && !listed.has(asked) ? "runsc" : asked;
  if (listed.has(runtime) || SHIM.test(runtime)) return { runtime, settings: listed.get(runtime) };
  const install =
    runtime === "runsc" ? "Install gVisor and run `runsc install -- --oci-seccomp`" : "Add it to the engine";
  throw new HarnessError("unsupported", `${description} has no runtime named "${runtime}".`, {
    fix: `${install}, or give --isolation one of: ${[...listed.keys()].map(printable).join(", ")}.`,
  });
}

/**
 * Without the seccomp profile a program can make a mount namespace, and there gVisor lets it make a read-only mount
 * writable. gVisor applies the profile only when told to.
 */
function checkGvisor(plan: Plan, runtime: string, settings: OciRuntime | undefined): void {
  if (flagOf(settings, "oci-seccomp") !== "true") {
    throw new HarnessError("unsupported", "As it is set up, gVisor would ignore the sandbox's seccomp profile.", {
      fix: addFlag("--oci-seccomp", runtime),
    });
  }
  if ((plan.setup || plan.keepAs) && flagOf(settings, "overlay2") !== "none") {
    const why = "gVisor keeps the files that are written where the engine cannot save them";
    throw refusal(plan.setup ? "--setup" : "A kept sandbox", runtime, why, addFlag("--overlay2=none", runtime));
  }
}

interface SeccompRule {
  names: string[];
  action: string;
  errnoRet?: number;
}

const ENOSYS = 38;

/**
 * gVisor answers every refused call with EPERM, but glibc starts no thread unless clone3 gives ENOSYS. A call that is
 * handed to an absent tracer gives that. A tracer could let it through, so ptrace goes.
 */
export function rulesForGvisor(rules: SeccompRule[]): SeccompRule[] {
  return rules
    .map((rule) => ({ ...rule, names: rule.names.filter((name) => name !== "ptrace") }))
    .filter(({ names }) => names.length > 0)
    .map((rule) => (rule.errnoRet === ENOSYS ? { ...rule, action: "SCMP_ACT_TRACE", errnoRet: undefined } : rule));
}

export function execRefusal(): HarnessError {
  const why = "this gVisor would run it without the seccomp profile, so it could write to read-only mounts";
  const fix = "Install a release of gVisor from after March 2026, or run it as the main program.";
  return refusal("A further command", "gvisor", why, fix);
}

function refusal(what: string, runtime: string, why: string, fix: string): HarnessError {
  return new HarnessError("unsupported", `${what} cannot go with --isolation ${runtime}: ${why}.`, { fix });
}

function addFlag(flag: string, runtime: string): string {
  return `Add ${flag} to the runtimeArgs of ${runtime} in the engine's daemon.json, and restart the engine.`;
}

/** runsc takes one dash or two, and a value after `=` or as the next argument. A bare flag is true, and the last use wins. */
function flagOf(settings: OciRuntime | undefined, name: string): string | undefined {
  const uses = (settings?.runtimeArgs ?? [])
    .join(" ")
    .matchAll(new RegExp(`(?:^| )--?${name}(?:[= ]([^- ]\\S*))?(?= |$)`, "g"));
  return [...uses].map(([, value = "true"]) => value).at(-1);
}

/** An engine that does not know the setting would start an ordinary container. */
export async function confirmIsolation({ runtime }: Isolation, container: Dockerode.Container): Promise<void> {
  if ((await container.inspect()).HostConfig.Runtime === runtime) return;
  throw new HarnessError("unsupported", `The engine did not put the sandbox under the runtime ${runtime}.`, {
    fix: "Use a Docker engine, or leave --isolation out.",
  });
}
