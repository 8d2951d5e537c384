import { totalmem } from "node:os";
import { HarnessError, invalidInput } from "../../errors.js";
import { printable } from "../../host/quoting.js";
import { PRINT_PID } from "../guest-scripts.js";
import type { Plan, Program, PublishedPort } from "../plan.js";
import { type ApplePlan, unsupported } from "./supported.js";

type Variables = Record<string, string>;

export interface Volume {
  source: string;
  target: string;
  readOnly: boolean;
}

/** The arguments of a `container` process, and the variables that it takes from its own environment. */
export interface Invocation {
  args: string[];
  inherited: Variables;
}

interface VariableInputs {
  envFile: string;
  inheritedNames: string[];
}

interface RunInputs extends VariableInputs {
  image: string;
  volumes: Volume[];
}

const MIB = 1024 * 1024;
/** `container` refuses to boot a virtual machine with less. */
const MIN_MEMORY_MIB = 200;

export function containerName(runId: string): string {
  return `harness-${runId}`;
}

/** `container` has no --security-opt, and wants each short flag and each flag's value as an argument of its own. */
export function runArguments(plan: ApplePlan, inputs: RunInputs): string[] {
  const { runId, network, main } = plan;
  const entrypoint = main.replacesEntrypoint ? main.argv[0] : undefined;
  const command = main.argv.slice(main.replacesEntrypoint ? 1 : 0);
  return [
    machineArguments(plan, containerName(runId), inputs.volumes),
    ["--init", "--cap-add", "NET_RAW", "--workdir", main.cwd],
    main.stdin ? ["-i"] : [],
    main.terminal ? ["-t"] : [],
    limitArguments(plan),
    variableArguments(inputs),
    network.kind === "existing" ? ["--network", network.name] : [],
    network.ports.flatMap((port) => ["--publish", formatPort(port)]),
    entrypoint === undefined ? [] : ["--entrypoint", entrypoint],
    [inputs.image, ...command],
  ].flat();
}

/** A second machine, whose shell takes `args`. */
export function checkArguments(plan: ApplePlan, image: string, volumes: Volume[], args: string[]): string[] {
  const name = `${containerName(plan.runId)}-check`;
  return [...machineArguments(plan, name, volumes), "--entrypoint", "/bin/sh", image, ...args];
}

/** What the sandbox and the check of its mounts must have in common. */
function machineArguments({ runId, user }: ApplePlan, name: string, volumes: Volume[]): string[] {
  return [
    ["run", "--rm", "--progress", "none", "--name", name, "--label", `harness.run=${runId}`],
    ["--cap-drop", "ALL", "--user", `${user.uid}:${user.gid}`],
    volumes.flatMap((volume) => ["--volume", formatVolume(volume)]),
  ].flat();
}

/** The program inherits the user and the limits from `container run`. A shell reports its process id, for signals. */
export function execArguments(name: string, program: Program, inputs: VariableInputs): string[] {
  const flags = ["--workdir", program.cwd, ...(program.stdin ? ["-i"] : []), ...variableArguments(inputs)];
  return [...shellArguments(name, `${PRINT_PID}; exec "$@"`, ...flags), "harness", ...program.argv];
}

export function shellArguments(name: string, script: string, ...flags: string[]): string[] {
  return ["exec", ...flags, name, "/bin/sh", "-c", script];
}

/**
 * Memory and CPUs size the virtual machine. RLIMIT_NPROC counts all threads of one user, and the sandbox is that user's
 * only work in its machine. Throws for a limit that `container` cannot enforce.
 */
export function limitArguments({ resources = {}, user }: Plan): string[] {
  const { memoryBytes, cpus, maxProcesses } = resources;
  // Its own default of 1 GiB is too little for an agent and a build.
  const mib = Math.floor((memoryBytes ?? totalmem() / 2) / MIB);
  const refuse = (what: string, fix: string): never => {
    throw new HarnessError("unsupported", `Apple's container cannot enforce ${what}.`, { fix });
  };
  if (mib < MIN_MEMORY_MIB) {
    refuse(`a memory limit below ${MIN_MEMORY_MIB} MiB`, "Raise --memory, or use a Docker engine.");
  }
  if (cpus !== undefined && !Number.isInteger(cpus)) {
    refuse(`a limit of ${cpus} CPUs, only whole ones`, `Use --cpus ${Math.ceil(cpus)}, or a Docker engine.`);
  }
  if (maxProcesses !== undefined && user.uid === 0) {
    refuse("--max-processes on a sandbox that runs as root", "Run harness as an ordinary user.");
  }
  return [
    ["--memory", `${mib}M`],
    cpus ? ["--cpus", String(cpus)] : [],
    maxProcesses ? ["--ulimit", `nproc=${maxProcesses}:${maxProcesses}`] : [],
  ].flat();
}

function variableArguments({ envFile, inheritedNames }: VariableInputs): string[] {
  return ["--env-file", envFile, ...inheritedNames.flatMap((name) => ["--env", name])];
}

function formatVolume({ source, target, readOnly }: Volume): string {
  const ambiguous = [source, target].find((path) => path.includes(":"));
  if (ambiguous) throw unsupported(`a colon in a mounted path (${ambiguous})`);
  return `${source}:${target}${readOnly ? ":ro" : ""}`;
}

function formatPort({ hostAddress, hostPort, sandboxPort, protocol }: PublishedPort): string {
  const address = hostAddress?.includes(":") ? `[${hostAddress}]` : hostAddress;
  return `${address ? `${address}:` : ""}${hostPort}:${sandboxPort}/${protocol}`;
}

/** Swift, which `container` is written in, splits an env file at each of these. */
const LINE_END = /[\n\v\f\r\u0085\u2028\u2029]/;

/**
 * Keeps every value off the command line, which any user of the machine can read. Values of several lines do not fit an
 * env file, so they are `inherited`: `container` takes them from its own environment, by name.
 */
export function passVariables(variables: Variables): { envFile: string; inherited: Variables } {
  const entries = Object.entries(variables);
  const [odd] = entries.find(([name]) => !/^[^\s\u0085=#-][^\s\u0085=]*$/.test(name)) ?? [];
  if (odd !== undefined) {
    throw invalidInput(`Apple's container cannot pass a variable named "${printable(odd)}".`, "Rename it.");
  }
  const lines = entries.filter(([, value]) => !LINE_END.test(value)).map(([name, value]) => `${name}=${value}\n`);
  return {
    envFile: lines.join(""),
    inherited: Object.fromEntries(entries.filter(([, value]) => LINE_END.test(value))),
  };
}
