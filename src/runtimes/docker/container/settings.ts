/** The settings of the container that one program runs in. */

import { chmodSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type Dockerode from "dockerode";
import { errnoOf, HarnessError } from "../../../errors.js";
import { type Environment, foldersOf } from "../../../host/environment.js";
import { packagePath } from "../../../host/package.js";
import { isWithin } from "../../../host/paths.js";
import { LAYER_BIN } from "../../../images/layer.js";
import { JAVA_OPTIONS } from "../../gateway-access.js";
import { type BindMount, type Mount, type Program, SANDBOX_HOME, SANDBOX_USER } from "../../plan.js";
import type { EngineTraits } from "../engine/handshake.js";
import type { Origin, SandboxImage } from "../images/sandbox-image.js";
import { LABEL } from "../labels.js";
import { networkSettings, type Wiring } from "../network/wiring.js";
import type { DockerRun, Settings } from "../run.js";
import { inheritedGroups } from "./inherited.js";
import { type Isolation, rulesForGvisor } from "./isolation.js";

export function sandboxSettings(run: DockerRun, wiring: Wiring, image: SandboxImage, program: Program): Settings {
  const { engine, plan, context } = run;
  const { HostConfig: onNetwork, ...network } = networkSettings(wiring);
  // Engines from 23 on can size the terminal before the program first looks at it.
  const size = program.terminal ? context.terminalSize : undefined;
  const [entrypoint = "", ...command] = commandLine(image.origin, program);
  return {
    Image: image.id,
    Entrypoint: [entrypoint],
    Cmd: command,
    Env: environment(image.origin, wiring, program),
    WorkingDir: program.cwd,
    User: `${plan.user.uid}:${plan.user.gid}`,
    Tty: program.terminal,
    OpenStdin: program.stdin,
    StdinOnce: program.stdin,
    Labels: { ...run.labels, [LABEL.origin]: JSON.stringify(image.origin) },
    Healthcheck: { Test: ["NONE"] },
    ...network,
    HostConfig: {
      ...hardening(engine.traits, run.isolation),
      ...mountSettings([...resolverMount(run, wiring), ...plan.mounts], context.env),
      ...onNetwork,
      ...(wiring.ports && { CapAdd: ["NET_RAW"] }),
      ...(size && { ConsoleSize: [size.rows, size.columns] }),
      GroupAdd: inheritedGroups(run).map(String),
      // Half of the memory, as Linux gives by default. The engine's 64 MiB is too little for browsers and PyTorch.
      ShmSize: Math.floor((engine.traits.memoryBytes ?? 0) / 2),
      Runtime: run.isolation?.runtime,
      Init: true,
    },
  };
}

export function commandLine(origin: Origin, { argv, replacesEntrypoint }: Program): string[] {
  if (replacesEntrypoint && argv.length > 0) return argv;
  const line = [...origin.entrypoint, ...(argv.length > 0 ? argv : origin.command)];
  if (line.length > 0) return line;
  throw new HarnessError("invalid-input", `The image ${origin.reference} has no command of its own.`, {
    fix: "Name one after --.",
  });
}

export function environment(origin: Origin, wiring: Wiring, program: Program): string[] {
  // The wiring may add to this variable, so it needs the image's value.
  const java = origin.env.find((entry) => entry.startsWith(`${JAVA_OPTIONS}=`))?.slice(JAVA_OPTIONS.length + 1);
  const variables = wiring.variables({
    ...(java && { [JAVA_OPTIONS]: java }),
    HOME: SANDBOX_HOME,
    USER: SANDBOX_USER,
    ...program.env,
  });
  // A PATH of the user's replaces the image's, which alone knows where an added agent is.
  const hasLayer = origin.env.some((entry) => entry.startsWith("PATH=") && entry.endsWith(`:${LAYER_BIN}`));
  if (hasLayer && variables.PATH !== undefined) variables.PATH += `:${LAYER_BIN}`;
  const inherited = origin.env.filter((entry) => !Object.hasOwn(variables, entry.split("=")[0] ?? ""));
  return [...inherited, ...Object.entries(variables).map(([name, value]) => `${name}=${value}`)];
}

/** The security settings of every container of a run, the gateway's included. */
export function hardening(traits: EngineTraits, isolation?: Isolation): Dockerode.HostConfig {
  return {
    CapDrop: ["ALL"],
    SecurityOpt: ["no-new-privileges", `seccomp=${seccompProfile(traits, isolation)}`],
    // The engine would otherwise keep all output on its disk, or send it to a log service.
    LogConfig: { Type: "none", Config: {} },
  };
}

/** Docker takes the profile itself, and Podman a path on its own machine. */
function seccompProfile({ podman, local }: EngineTraits, isolation: Isolation | undefined): string {
  const path = packagePath("seccomp/sandbox.json");
  if (!podman) {
    const profile = JSON.parse(readFileSync(path, "utf8"));
    return JSON.stringify(isolation?.isGvisor ? { ...profile, syscalls: rulesForGvisor(profile.syscalls) } : profile);
  }
  if (local) return path;
  throw new HarnessError("unsupported", "Podman on another machine cannot be given the sandbox's seccomp profile.", {
    fix: "Run harness on Podman's own machine, or use Docker.",
  });
}

/** `Mounts` takes any path. `Binds` splits at colons, so it is only for the options that nothing else can give. */
function mountSettings(mounts: Mount[], env: Environment): Dockerode.HostConfig {
  const binds = mounts.map((mount): BindMount => {
    if (mount.kind === "bind") return mount;
    return { kind: "bind", source: emptySource(mount.isFolder, env), target: mount.target, readOnly: true };
  });
  // `Binds` would create it, and on Podman so would `Mounts`.
  const missing = binds.find(({ source }) => !existsSync(source));
  if (missing) throw new HarnessError("invalid-input", `Cannot mount ${missing.source}: it does not exist.`);
  return {
    Mounts: binds
      .filter(({ options }) => !options?.length)
      .map(({ source, target, readOnly }) => ({ Type: "bind", Source: source, Target: target, ReadOnly: readOnly })),
    Binds: binds.filter(({ options }) => options?.length).map(bindWithOptions),
  };
}

function bindWithOptions({ source, target, readOnly, options = [] }: BindMount): string {
  if (`${source}${target}`.includes(":")) {
    throw new HarnessError("unsupported", `Docker cannot mount ${source} with ${options}: a path has a colon.`, {
      fix: "Drop the option, or rename the folder.",
    });
  }
  return `${source}:${target}:${[readOnly ? "ro" : "rw", ...options]}`;
}

/** The engine's resolver is on the container's loopback, which another kernel does not see. So name the gateway itself. */
function resolverMount({ isolation, plan, context }: DockerRun, { network }: Wiring): Mount[] {
  const target = "/etc/resolv.conf";
  if (!isolation || !network || plan.network.kind !== "gateway") return [];
  if (plan.mounts.some((mount) => isWithin(mount.target, target))) return [];
  const source = fixedSource(`resolver-${network.gateway}`, `nameserver ${network.gateway}\n`, context.env);
  return [{ kind: "bind", source, target, readOnly: true }];
}

function emptySource(isFolder: boolean, env: Environment): string {
  return isFolder ? fixedSource("empty-folder", undefined, env) : fixedSource("empty-file", "", env);
}

/** A file, or without `content` a folder. It lies in the state folder, so no sandbox can change it or swap it for a link. */
function fixedSource(name: string, content: string | undefined, env: Environment): string {
  const { state } = foldersOf(env);
  const path = join(state, name);
  mkdirSync(state, { recursive: true, mode: 0o700 });
  try {
    if (content === undefined) mkdirSync(path, { mode: 0o555 });
    else writeFileSync(path, content, { mode: 0o444, flag: "wx" });
    // The umask may have closed it to the sandbox's user.
    if (content) chmodSync(path, 0o444);
  } catch (error) {
    if (errnoOf(error) !== "EEXIST") throw error;
  }
  return path;
}
