/** The flags that every way of starting a sandbox shares, and the `RunSpec` that they say. */
import type { Command, OptionValues } from "commander";
import { invalidInput } from "../errors.js";
import { parseDuration } from "../spec/quantities.js";
import type { EgressSpec, RunSpec } from "../spec/spec.js";
import { collect, outputFile } from "./arguments.js";

/** For a flag that looks repeatable. commander would drop the earlier value in silence. */
function onlyOnce(flag: string, fix: string): (value: string, earlier?: string) => string {
  return (value, earlier) => {
    if (earlier !== undefined) throw invalidInput(`${flag} can be given only once.`, fix);
    return value;
  };
}

const lowerCase = (value: string): string => value.trim().toLowerCase();

/** The flags that also make sense for a gateway without a sandbox. */
export function addGatewayFlags(command: Command): Command {
  return command
    .optionsGroup("Network:")
    .option("--egress <list>", "allow only these: hosts, @file, preset:NAME, auto, none; repeatable", collect)
    .option("--egress-mode <mode>", "for unlisted hosts: enforce (refuse), learn (allow and mark) or ask", lowerCase)
    .option("--max-upload <[host=]size>", "cap the bytes sent in all, or to one host; repeatable", collect)
    .option("--upstream-proxy <url>", "send allowed traffic through this proxy, or none (default: $HTTPS_PROXY)")
    .option(
      "--gateway-ca <file>",
      "also trust the certificate authorities in this PEM file",
      onlyOnce("--gateway-ca", "Put all the certificates in one file."),
    );
}

/** With a workflow file, `-f` names that file, and Kubernetes is a choice. */
export function addRunFlags(command: Command, { forWorkflow = false } = {}): Command {
  const runtimes = `auto, docker, bubblewrap${forWorkflow ? ", apple or kubernetes" : " or apple"}`;
  addGatewayFlags(command)
    .option("--gateway-network <name>", "put the gateway's outer side on this existing network")
    .option("--allow-request <rule>", "allow a host for these requests only: 'GET host/path/**'; repeatable", collect)
    .option("--network <name>", "attach to an existing network, with no gateway")
    .option("--port <[ip:]host:sandbox>", "publish a port; repeatable", collect)
    .optionsGroup("Variables and keys:")
    .option("-e, --env-file <file>", "variables for the sandbox; repeatable, later wins", collect)
    .option(
      "--secret <name@hosts>",
      "keep a variable's value outside, and send it to these hosts only; repeatable",
      collect,
    )
    .option("--hide-keys", "make a secret of each provider key and GitHub token in the env files")
    .optionsGroup("Sandbox:")
    .option("--image <image>", "run in this image")
    .option("--runtime <name>", `${runtimes} (default: $HARNESS_CONTAINER_RUNTIME, or auto)`, lowerCase);
  if (!forWorkflow) command.option("-f, --file <file>", "mount only this file, not the current folder");
  return command
    .option("-v, --volumes <host:sandbox>", "mount one more file or folder, read-only with :ro; repeatable", collect)
    .option("--mount-entire-home", "allow the home folder as the workspace")
    .option("--no-verify", "skip the signature and provenance checks of a published image")
    .option(
      "--setup <command>",
      "run this shell command first, without the env files' variables",
      onlyOnce("--setup", "Join the commands with &&."),
    )
    .option("--setup-egress <list>", "hosts that only the set-up command may reach; repeatable", collect)
    .option("--timeout <duration>", "end the run after this long, as in 90s or 2h", parseDuration)
    .optionsGroup("Output:")
    .option("--name <name>", "a name by which other commands find the run")
    .option("--audit-log <file>", "write the audit log here", outputFile)
    .option("--result-file <file>", "write the outcome as JSON to this new file", outputFile)
    .option("-q, --quiet", "print no summary");
}

export function egressSpecOf(flags: OptionValues): EgressSpec {
  const { egress, egressMode, maxUpload, upstreamProxy, gatewayCa } = flags;
  return { egress, egressMode, maxUpload, upstreamProxy, gatewayCa };
}

/** A flag that was not given is `undefined`. */
export function runSpecOf(flags: OptionValues): RunSpec {
  const { gatewayNetwork, network, hideKeys, image, runtime, file, volumes, mountEntireHome } = flags;
  const { setup, setupEgress, name, auditLog, resultFile } = flags;
  return {
    ...egressSpecOf(flags),
    ...{ gatewayNetwork, network, hideKeys, image, runtime, file, volumes, mountEntireHome },
    ...{ setup, setupEgress, name, auditLog, resultFile },
    allowRequests: flags.allowRequest,
    ports: flags.port,
    envFiles: flags.envFile,
    secrets: flags.secret,
    verify: flags.verify === false ? false : undefined,
    timeoutMs: flags.timeout,
  };
}
