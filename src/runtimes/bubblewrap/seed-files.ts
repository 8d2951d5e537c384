/** The files put into the sandbox before anything starts, and the gateway's place in its network, which they name. */
import { readFileSync } from "node:fs";
import { type Placement, PROXY_PORT } from "../../../gateway/protocol/config.js";
import { HarnessError, messageOf } from "../../errors.js";
import { isWithin } from "../../host/paths.js";
import { SYSTEM_ROOT_FILES } from "../gateway-access.js";
import { type Mount, type Plan, SANDBOX_HOME, SANDBOX_USER, type SandboxFile } from "../plan.js";
import { asInSandbox } from "./failure.js";
import type { FilesRequest } from "./protocol.js";
import type { StarterProcess } from "./starter-process.js";

export const HOSTNAME = "sandbox";

/** All of 127/8 is loopback. Using 127.77.0.0/24 leaves 127.0.0.1 to the program's own servers. */
export const PLACEMENT: Placement = {
  address: "127.77.0.1",
  proxyPort: PROXY_PORT,
  transparent: true,
  // Only ssh: the gateway shares the sandbox's network, whose own servers may want any port from 1024 up.
  watchedPorts: [22],
  spareAddresses: Array.from({ length: 253 }, (_, index) => `127.77.0.${index + 2}`),
  sandboxAddress: "127.0.0.1",
};

export function settingsFiles({ uid, gid }: Plan["user"], shell: string): SandboxFile[] {
  const files = {
    // Files of every other owner appear as nobody's.
    passwd: [`${SANDBOX_USER}:x:${uid}:${gid}::${SANDBOX_HOME}:${shell}`, "nobody:x:65534:65534::/:/bin/false"],
    group: [`${SANDBOX_USER}:x:${gid}:`, "nogroup:x:65534:"],
    hostname: [HOSTNAME],
    hosts: [`127.0.0.1 localhost ${HOSTNAME}`, "::1 localhost"],
    "resolv.conf": [`nameserver ${PLACEMENT.address}`],
    "nsswitch.conf": ["passwd: files", "group: files", "hosts: files dns"],
  };
  return Object.entries(files).map(([name, lines]) => ({ path: `/etc/${name}`, content: `${lines.join("\n")}\n` }));
}

export function systemRoots(): string | undefined {
  for (const file of SYSTEM_ROOT_FILES) {
    try {
      return readFileSync(file, "utf8");
    } catch {
      // Another distribution's path.
    }
  }
  return undefined;
}

/**
 * Of two files at one path, the later wins. A file under a mount, as when the user mounts /etc/hosts, is skipped:
 * writing it would change the user's own file.
 */
export async function writeSeedFiles(starter: StarterProcess, mounts: Mount[], request: FilesRequest): Promise<void> {
  const files = [...new Map(request.files.map((file) => [file.path, file])).values()].filter(
    ({ path }) => !mounts.some(({ target }) => isWithin(target, path)),
  );
  try {
    await starter.call("writeFiles", { ...request, files });
  } catch (cause) {
    if (cause instanceof HarnessError) throw cause;
    throw new HarnessError("sandbox-failed", `Cannot put a file into the sandbox: ${asInSandbox(messageOf(cause))}`, {
      fix: "The system folders are read-only. Put the file under /home/harness or /tmp.",
      cause,
    });
  }
}
