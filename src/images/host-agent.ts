import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { HarnessError } from "../errors.js";
import { findProgram, isWithin, realPath } from "../host/paths.js";
import { shellWord } from "../host/shell-word.js";
import { cachedFolder } from "./agent-cache.js";
import type { SoftwareContext } from "./context.js";
import { examine, type Installation } from "./installation.js";
import { installPinned } from "./npm-install.js";
import { PINNED_NODE, pinOf } from "./pins.js";

/** What a sandbox made of the host's own files needs in order to run an agent. */
export interface HostAgent {
  /** A program that needs nothing beside it is listed alone, so that its folder stays hidden. */
  readOnlyFolders: string[];
  /** Folders to put first on `PATH`. */
  path: string[];
}

/** The agent that is installed on the host, or else the pinned one, with a Node that can run it. */
export async function hostAgent(agent: string, context: SoftwareContext): Promise<HostAgent> {
  if (agent === "shell") return { readOnlyFolders: [], path: [] };
  const { PACKAGE: name, VERSION: version } = pinOf(agent).args;
  const onHost = findProgram(agent, context.env);
  if (!name || !version) return systemAgent(agent, onHost);

  const installation =
    (onHost && examine(onHost, agent, name)) ||
    examine(await installPinned({ name, version, program: agent }, context), agent, name);
  if (!installation) {
    throw new HarnessError("unavailable", `${name}@${version} has no program for this machine.`, {
      fix: `Install ${agent} yourself, or use the Docker runtime.`,
    });
  }
  return withLauncher(agent, installation, context);
}

/** An agent that npm does not serve runs only from /usr, which every sandbox sees whole. */
function systemAgent(agent: string, onHost: string | undefined): HostAgent {
  if (onHost && isWithin("/usr", onHost) && isWithin("/usr", realPath(onHost)))
    return { readOnlyFolders: [], path: [] };
  throw new HarnessError("unsupported", `Without an image, ${agent} runs only when it is installed under /usr.`, {
    fix: "Install it there, or use the Docker runtime.",
  });
}

/** The launcher names the agent's Node by its path, so the commands that the agent runs still get the host's. */
async function withLauncher(agent: string, installation: Installation, context: SoftwareContext): Promise<HostAgent> {
  const node = installation.needsNode ? [await nodeFor(installation.needsNode, context)] : [];
  const words = [...node, installation.program].map(shellWord);
  const script = `#!/bin/sh\nexec ${words.join(" ")} "$@"\n`;
  const launcher = await cachedFolder(
    { name: `${agent}-launcher`, inputs: [script], env: context.env },
    async (draft) => {
      writeFileSync(join(draft, agent), script);
      chmodSync(join(draft, agent), 0o755);
    },
  );
  return { readOnlyFolders: [installation.root, ...node, launcher], path: [launcher] };
}

async function nodeFor(oldest: string, context: SoftwareContext): Promise<string> {
  if (process.versions.node.localeCompare(oldest, "en", { numeric: true }) >= 0) return realPath(process.execPath);
  const pinned = { name: `node-linux-${process.arch}`, version: PINNED_NODE, program: "node" };
  return realPath(await installPinned(pinned, context));
}
