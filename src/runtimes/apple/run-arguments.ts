import { invalidInput } from "../../errors.js";
import { printable } from "../../host/printable.js";
import type { PublishedPort } from "../plan.js";
import { type ApplePlan, unsupported } from "./supported.js";

type Variables = Record<string, string>;

export interface Volume {
  source: string;
  target: string;
  readOnly: boolean;
}

interface RunInputs {
  image: string;
  volumes: Volume[];
  envFile: string;
  inheritedNames: string[];
}

export function containerName(runId: string): string {
  return `harness-${runId}`;
}

/** `container` has no --security-opt, and wants each short flag and each flag's value as an argument of its own. */
export function runArguments({ runId, user, network, main }: ApplePlan, inputs: RunInputs): string[] {
  const entrypoint = main.replacesEntrypoint ? main.argv[0] : undefined;
  const command = main.argv.slice(main.replacesEntrypoint ? 1 : 0);
  return [
    ["run", "--rm", "--init", "--progress", "none"],
    ["--name", containerName(runId), "--label", `harness.run=${runId}`],
    ["--cap-drop", "ALL", "--cap-add", "NET_RAW"],
    ["--user", `${user.uid}:${user.gid}`, "--workdir", main.cwd],
    main.stdin ? ["-i"] : [],
    main.terminal ? ["-t"] : [],
    ["--env-file", inputs.envFile],
    inputs.inheritedNames.flatMap((name) => ["--env", name]),
    inputs.volumes.flatMap((volume) => ["--volume", formatVolume(volume)]),
    network.kind === "existing" ? ["--network", network.name] : [],
    network.ports.flatMap((port) => ["--publish", formatPort(port)]),
    entrypoint === undefined ? [] : ["--entrypoint", entrypoint],
    [inputs.image, ...command],
  ].flat();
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
