/** Apple's `container`: a virtual machine for each sandbox, on an open network only. docs/apple.md lists its limits. */
import { existsSync, readdirSync, statSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { MACHINE_HOST } from "../../../gateway/policy/spec.js";
import { HarnessError } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import { sandboxImage } from "../../images/obtain.js";
import type { Plan } from "../plan.js";
import type { Leftover, RunContext, Runtime, Sandbox } from "../runtime.js";
import { AppleImages, ContainerCli } from "./container-cli.js";
import { containerName, limitArguments } from "./run-arguments.js";
import { RunFolder } from "./run-folder.js";
import { openSandbox, removeRun } from "./sandbox.js";
import { supportedPlan } from "./supported.js";

const RESOLVER_FOLDER = "/etc/resolver";

export async function connect(env: Environment): Promise<Runtime> {
  const cli = new ContainerCli(env);
  const version = await cli.call(["--version"], { failure: "Apple's container does not answer", fix: "Reinstall it." });
  const description = `Apple container ${version.match(/\d+\.\d+\.\d+/)?.[0] ?? ""}`.trim();
  if (/ 0\./.test(description)) {
    throw new HarnessError("unavailable", `${description} is too old.`, { fix: "Install 1.0 or later." });
  }
  // Asked here, so that `auto` goes on to Docker while the service is stopped.
  await cli.call(["system", "status"], {
    failure: "Apple's container service is not running",
    fix: "Run `container system start`.",
  });
  return {
    facts: { name: "apple", description, bridgesToMachine: false, rootless: false },
    open: (plan, context) => open(cli, plan, context),
    prune: () => prune(cli),
  };
}

async function open(cli: ContainerCli, requested: Plan, context: RunContext): Promise<Sandbox> {
  const plan = supportedPlan(requested);
  // A limit is refused now, rather than after a pull or a build.
  limitArguments(plan);
  if (plan.main.terminal && context.virtualTerminal) {
    throw new HarnessError("unsupported", "Apple's container needs a real terminal for an interactive program.", {
      fix: "Run it in the foreground. Or detach a program that needs no terminal, and open a shell beside it: container exec -it harness-RUN sh",
    });
  }
  await warnOfMissingDnsName(cli, context);
  warnOfMountOptions(plan, context);
  const image = await sandboxImage(plan, new AppleImages(cli, context), context);
  context.signal.throwIfAborted();
  return openSandbox(cli, plan, image, context);
}

async function warnOfMissingDnsName(cli: ContainerCli, { notify, signal }: RunContext): Promise<void> {
  const { stdout } = await cli.attempt(["system", "dns", "list"], { signal });
  const create = `sudo container system dns create ${MACHINE_HOST} --localhost 203.0.113.113`;
  if (!stdout.split(/\s+/).includes(MACHINE_HOST)) notify(`To reach this Mac from the sandbox, run: ${create}`);
  else if (predatesBoot(RESOLVER_FOLDER)) {
    notify(
      `A restart closes the sandbox's way to this Mac. Open it again: sudo container system dns delete ${MACHINE_HOST} && ${create}`,
    );
  }
}

/** The name's file outlasts a restart, but the packet filter's rule that makes it work does not. */
export function predatesBoot(folder: string): boolean {
  const file = existsSync(folder) ? readdirSync(folder).find((name) => name.endsWith(MACHINE_HOST)) : undefined;
  return file !== undefined && statSync(join(folder, file)).mtimeMs < Date.now() - uptime() * 1000;
}

function warnOfMountOptions({ mounts }: Plan, { notify }: RunContext): void {
  for (const mount of mounts) {
    const ignored = mount.kind === "bind" ? mount.options?.filter((option) => !/^r[ow]$/.test(option)) : [];
    if (ignored?.length) notify(`Apple's container ignores the option ${ignored.join(",")} on ${mount.target}.`);
  }
}

async function prune(cli: ContainerCli): Promise<Leftover[]> {
  const folders = RunFolder.abandoned(cli.env);
  for (const folder of folders) await removeRun(cli, folder);
  return folders.map((folder) => ({ kind: "container", name: containerName(folder.runId) }));
}
