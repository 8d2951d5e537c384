// Peers that are installed into the lab's cache on first use, and not onto the machine.
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { labFile, outsideLab } from "../test/support/lab.js";
import { outputOf } from "../test/support/process.js";

/** The last release for Debian 12's Python. */
const MITMPROXY = "11.0.2";

export async function installMitmproxy(): Promise<string> {
  const folder = labFile(`../cache/mitmproxy-${MITMPROXY}`);
  const program = join(folder, "bin/mitmdump");
  if (existsSync(program)) return program;
  await outputOf(["python3", "-m", "venv", folder]);
  await outputOf(outsideLab([join(folder, "bin/pip"), "install", `mitmproxy==${MITMPROXY}`]));
  return program;
}

/** The package conflicts with `squid`, so it is only unpacked, and uses that one's libraries and helpers. */
export async function installSquidWithOpenssl(): Promise<string> {
  const folder = labFile("../cache/squid-openssl");
  const program = join(folder, "usr/sbin/squid");
  if (existsSync(program)) return program;
  mkdirSync(folder, { recursive: true });
  await outputOf(outsideLab(["apt-get", "download", "squid-openssl"]), { cwd: folder });
  const archive = readdirSync(folder).find((name) => name.endsWith(".deb")) as string;
  await outputOf(["dpkg-deb", "--extract", archive, "."], { cwd: folder });
  return program;
}
