// Lets harness install an agent from PyPI, from inside the lab.
import { chmodSync, existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { pinOf } from "../../src/images/pins.js";
import { outsideLab } from "../support/lab.js";
import { outputOf } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";

/** A folder for PATH, whose uv is the real one, run where it can reach its registry. It is installed under `kept`. */
export async function folderWithRealUv(kept: string) {
  const { UV_VERSION } = pinOf("hermes").args;
  const folder = join(kept, `uv-${UV_VERSION}`);
  const install = ["python3", "-m", "pip", "install", "--quiet", `--target=${folder}`, `uv==${UV_VERSION}`];
  if (!existsSync(folder)) await outputOf(outsideLab(install));
  // The system's Python may be too old, and uv does not look among pyenv's.
  const pyenv = join(homedir(), ".pyenv/versions");
  const pythons = existsSync(pyenv) ? readdirSync(pyenv).map((version) => join(pyenv, version, "bin")) : [];
  const settings = [`LAB_CALLER=${process.env.LAB_CALLER}`, `HOME=${homedir()}`, "UV_NATIVE_TLS=1"];
  const path = `PATH=${["/usr/bin:/bin", ...pythons].join(":")}`;
  const words = ["/usr/bin/env", ...settings, path, ...outsideLab([join(folder, "bin/uv")])].map((word) => `'${word}'`);
  const bin = scratchFolder({ uv: `#!/bin/sh\nexec ${words.join(" ")} "$@"\n` });
  chmodSync(join(bin, "uv"), 0o755);
  return bin;
}
