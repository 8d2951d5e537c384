// The package managers, and a sandbox that holds them. Those that the machine lacks are installed on first use.
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { PREAMBLE, toolboxFlags } from "../clients/toolbox.js";
import { labFile, outsideLab } from "../support/lab.js";
import { outputOf } from "../support/process.js";

const VERSIONS = { pnpm: "10.34.10", yarn: "1.22.22", berry: "4.19.0", uv: "0.13.15" };

export interface Toolbox {
  flags: string[];
  /** The start of a script. It defines the command `berry` for Yarn 4. */
  preamble: string;
}

export async function installClients(): Promise<Toolbox> {
  const folder = labFile(`../cache/package-managers-${Object.values(VERSIONS).join("-")}`);
  if (!existsSync(join(folder, "python/bin/uv"))) {
    mkdirSync(folder, { recursive: true });
    const { pnpm, yarn, berry, uv } = VERSIONS;
    const packages = [`pnpm@${pnpm}`, `yarn@${yarn}`, `@yarnpkg/cli-dist@${berry}`];
    // Both Yarns want the same link.
    const options = ["--prefix", folder, "--ignore-scripts", "--no-audit", "--no-bin-links"];
    await outputOf(outsideLab(["npm", "install", ...options, ...packages]));
    await outputOf(outsideLab(["/usr/bin/pip3", "install", "--target", join(folder, "python"), `uv==${uv}`]));
  }
  const rust = await outputOf(["rustc", "--print", "sysroot"]);
  const mounts = [`${folder}:/opt/clients:ro`, `${rust}:/opt/rust:ro`];
  const commands = { pnpm: "pnpm/bin/pnpm.cjs", yarn: "yarn/bin/yarn.js", berry: "@yarnpkg/cli-dist/bin/yarn.js" };
  return {
    flags: [...toolboxFlags("bubblewrap"), ...mounts.flatMap((mount) => ["-v", mount])],
    preamble: [
      PREAMBLE,
      "export PATH=$PATH:/opt/clients/python/bin:/opt/rust/bin PIP_DISABLE_PIP_VERSION_CHECK=1 NO_COLOR=1",
      "export YARN_ENABLE_TELEMETRY=0 YARN_NODE_LINKER=node-modules",
      ...Object.entries(commands).map(([name, file]) => `${name}() { node /opt/clients/node_modules/${file} "$@"; }`),
    ].join("\n"),
  };
}
