// Machines on which a real agent can run.
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { loadStockImage } from "../lab/stock-images.js";
import { outsideLab } from "../support/lab.js";
import { Machine, type MachineOptions } from "../support/machine.js";
import type { RuntimeName } from "../support/needs.js";
import { outputOf } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";
import { folderWithRealUv } from "./python.js";

export const KEPT = process.env.LAB_IMAGE_CACHE ?? "/var/tmp/harness-lab-images";

/** A PATH with no agent, whose npm is the real one, run where it can reach its registry. */
export async function pathWithRealNpm() {
  const settings = ["LAB_CALLER", "HOME", "PATH", "NODE_EXTRA_CA_CERTS"].map(
    (name) => `${name}=${process.env[name] ?? ""}`,
  );
  const npm = await outputOf(["sh", "-c", "command -v npm"]);
  const words = ["/usr/bin/env", ...settings, ...outsideLab([npm])].map((word) => `'${word}'`);
  const bin = scratchFolder({ npm: `#!/bin/sh\nexec ${words.join(" ")} "$@"\n` });
  chmodSync(join(bin, "npm"), 0o755);
  return `${bin}:/usr/bin:/bin`;
}

/** On bubblewrap harness installs the software itself, into a cache that is kept beside the lab's images. */
export async function machineWith(software: string, runtime: RuntimeName, options: MachineOptions = {}) {
  if (runtime === "docker") await loadStockImage(software);
  const installs = {
    PATH: `${await folderWithRealUv(KEPT)}:${await pathWithRealNpm()}`,
    XDG_CACHE_HOME: join(KEPT, "host-cache"),
  };
  return new Machine({ ...options, runtime, env: { ...(runtime === "bubblewrap" && installs), ...options.env } });
}
