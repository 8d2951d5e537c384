/**
 * Limits on memory, CPUs and processes. An engine that lacks one may start the container all the same, so its
 * description of itself, its warnings and the settings that it kept are all checked.
 */
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type Dockerode from "dockerode";
import { HarnessError, invalidInput } from "../../../errors.js";
import { deferred } from "../../../host/async.js";
import { printable } from "../../../host/quoting.js";
import type { ResourceLimits } from "../../plan.js";
import type { EngineTraits } from "../engine/handshake.js";
import type { DockerRun } from "../run.js";

/** The engine may report a kill for memory a moment after the exit that it caused. */
const LATE_EVENT_MS = 250;
const INSPECT_MS = 2000;
const ABOUT_LIMITS = /limit|swap|cgroup|cfs|discard/i;

interface Limit {
  flag: string;
  /** The smallest value that works, and how to say so. */
  least: [number, string];
  /** Each flag of the engine's `/info` that must be set, and the kernel feature that it stands for. */
  needs: Partial<Record<keyof EngineTraits["cgroups"], string>>;
  settings(value: number, traits: EngineTraits): Dockerode.HostConfig;
}

const LIMITS: Record<keyof ResourceLimits, Limit> = {
  memoryBytes: {
    flag: "--memory",
    least: [6 * 2 ** 20, "6 MiB"],
    needs: { MemoryLimit: "memory controller", SwapLimit: "swap accounting" },
    // MemorySwap is memory and swap together.
    settings: (bytes) => ({ Memory: bytes, MemorySwap: bytes }),
  },
  cpus: {
    flag: "--cpus",
    least: [0.01, "0.01"],
    needs: { CpuCfsQuota: "CPU quota" },
    // The engine refuses more CPUs than it has, though such a limit holds by itself.
    settings: (cpus, { cpuCount }) => ({ NanoCpus: Math.ceil(Math.min(cpus, cpuCount ?? cpus) * 1e9) }),
  },
  maxProcesses: {
    flag: "--max-processes",
    least: [2, "2, because the init counts"],
    needs: { PidsLimit: "pids controller" },
    settings: (count) => ({ PidsLimit: count }),
  },
};

/** Throws if the engine says that it cannot enforce one. */
export function limitSettings({ plan, engine: { traits } }: DockerRun): Dockerode.HostConfig {
  const settings = limitsIn(plan.resources).map(([{ flag, least, needs, settings }, value]) => {
    if (value < least[0]) throw invalidInput(`On Docker, ${flag} must be at least ${least[1]}.`, "Raise the limit.");
    const { cgroups, rootless, podman } = traits;
    if (cgroups.CgroupDriver === "none" || (rootless && cgroups.CgroupVersion !== "2")) {
      throw unenforceable(traits, flag, "it runs without cgroups of its own");
    }
    const lacking = Object.entries(needs).find(([name]) => !cgroups[name as keyof Limit["needs"]]);
    // On cgroup v2, Podman denies having features that it does have. It fails to start a container that lacks one.
    if (lacking && !(podman && cgroups.CgroupVersion === "2"))
      throw unenforceable(traits, flag, `it has no ${lacking[1]}`);
    return settings(value, traits);
  });
  return Object.assign({}, ...settings);
}

/** Throws unless the engine took every limit for a container that it has just created. */
export async function confirmLimits(
  { plan, engine: { traits } }: DockerRun,
  container: Dockerode.Container,
  warnings: string[],
): Promise<void> {
  const limits = limitsIn(plan.resources);
  if (limits.length === 0) return;
  const warning = warnings.find((text) => ABOUT_LIMITS.test(text))?.replace(/\.$/, "");
  const flags = limits.map(([{ flag }]) => flag).join(" with ");
  if (warning) throw unenforceable(traits, flags, `it warned: ${printable(warning)}`);
  const kept: Record<string, unknown> = { ...(await container.inspect()).HostConfig };
  for (const [{ flag, settings }, value] of limits) {
    const dropped = Object.entries(settings(value, traits)).find(([name, wanted]) => kept[name] !== wanted);
    if (dropped) throw unenforceable(traits, flag, `it dropped the setting ${dropped[0]}`);
  }
}

function limitsIn(resources: ResourceLimits = {}): [Limit, number][] {
  return Object.entries(LIMITS).flatMap(([name, limit]) => {
    const value = resources[name as keyof ResourceLimits];
    return value === undefined ? [] : [[limit, value] as [Limit, number]];
  });
}

function unenforceable({ description, rootless }: EngineTraits, flag: string, cause: string): HarnessError {
  const fix = rootless
    ? "Use cgroup v2, with the memory, cpu and pids controllers delegated to your user"
    : "Enable the controller in the kernel of the engine's machine (for swap, boot with swapaccount=1)";
  return new HarnessError("unsupported", `${description} cannot enforce ${flag}: ${cause}.`, {
    fix: `${fix}, or run without the limit.`,
  });
}

/** Whether the kernel has killed a process of a container for memory. With `mayBeLate`, it waits briefly for the news. */
export type MemoryCheck = (mayBeLate: boolean) => Promise<boolean>;

/** Docker 20.10 sets `OOMKilled` only when the container stops, so the engine's events are followed too. */
export async function watchMemory(run: DockerRun, container: Dockerode.Container): Promise<MemoryCheck> {
  const filters = { container: [container.id], event: ["oom"] };
  const event = deferred<boolean>();
  const follow = async (): Promise<Readable> => (await run.engine.docker.getEvents({ filters })) as Readable;
  const events = await run.cleanup.make("processes", follow, (stream) => stream.destroy());
  events.on("data", () => event.resolve(true));
  return async (mayBeLate) => {
    const byState = container
      .inspect()
      .then(({ State }) => State.OOMKilled || sleep(mayBeLate ? LATE_EVENT_MS : 0, false));
    // Docker 20.10 does not describe a container that has ended while nobody reads its output.
    return Promise.race([event.promise, byState.catch(() => false), sleep(INSPECT_MS, false, { ref: false })]);
  };
}
