// A cold `npm ci` of this project. One ordinary install fills a registry in the lab, which then serves every round.

import { hash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { PREAMBLE, toolboxFlags } from "../../test/clients/toolbox.js";
import { servePages } from "../../test/cooldown/registry.js";
import { CHECKOUT, labFile, outsideLab } from "../../test/support/lab.js";
import { Machine } from "../../test/support/machine.js";
import { outputOf } from "../../test/support/process.js";
import { writeFiles } from "../../test/support/scratch.js";
import { compare, type Effort } from "../compare.js";

const PORT = 9545;
const HOST = `bench.spare.test:${PORT}`;
const INSTALL = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--silent"];
const WEEK_MS = 7 * 864e5;
/** What the public registry keeps of a version in its abbreviated document. */
const ABBREVIATED = /^(name|version|deprecated|\w*[dD]ependencies(Meta)?|bin|directories|dist|engines|funding|cpu|os)$/;

interface Packument {
  name: string;
  time: Record<string, string>;
  versions: Record<string, { dist: { tarball: string } }>;
}

interface Packages {
  /** The full documents. */
  documents: Packument[];
  /** For each tarball's URL, its file. */
  tarballs: Map<string, string>;
}

interface CacheEntry {
  key: string;
  path: string;
}

interface Lockfile {
  packages: Record<string, { name?: string; version: string; resolved?: string }>;
}

const project = (name: string): string => readFileSync(join(CHECKOUT, name), "utf8");
const tarballPath = (name: string, version: string): string => `/${name}/-/${name.split("/").at(-1)}-${version}.tgz`;

/** Installs once from the real registry, and reads the packages out of npm's cache. */
async function download(): Promise<Packages> {
  const folder = labFile(`../cache/npm-ci-${hash("sha256", project("package-lock.json")).slice(0, 12)}`);
  const cache = join(folder, "cache");
  if (!existsSync(join(folder, "done"))) {
    mkdirSync(folder, { recursive: true });
    for (const name of ["package.json", "package-lock.json"]) writeFileSync(join(folder, name), project(name));
    // With --before, npm asks for the full documents.
    await outputOf(outsideLab([...INSTALL, "--cache", cache, "--before", new Date().toISOString()]), { cwd: folder });
    rmSync(join(folder, "node_modules"), { recursive: true });
    writeFileSync(join(folder, "done"), "");
  }
  const cacache = createRequire(realpathSync(await outputOf(["sh", "-c", "command -v npm"])))("cacache");
  const all = Object.values<CacheEntry>(await cacache.ls(join(cache, "_cacache")));
  const entries = all.filter(({ key }) => key.startsWith("make-fetch-happen:"));
  const isTarball = ({ key }: CacheEntry): boolean => key.endsWith(".tgz");
  return {
    documents: entries.filter((entry) => !isTarball(entry)).map(({ path }) => JSON.parse(readFileSync(path, "utf8"))),
    tarballs: new Map(entries.filter(isTarball).map(({ key, path }) => [key.slice(key.indexOf("http")), path])),
  };
}

function pagesOf(document: Packument, tarballs: Map<string, string>): [string, object[]][] {
  const { name, time: _, versions, ...rest } = document;
  const pages: [string, object[]][] = [];
  for (const [version, { dist }] of Object.entries(versions)) {
    const file = tarballs.get(dist.tarball);
    if (file) pages.push([tarballPath(name, version), [{ type: "application/octet-stream", file }]]);
    dist.tarball = `https://@HOST@${tarballPath(name, version)}`;
  }
  const short = Object.entries(versions).map(([version, manifest]) => [
    version,
    Object.fromEntries(Object.entries(manifest).filter(([key]) => ABBREVIATED.test(key))),
  ]);
  const abbreviated = { ...rest, readme: undefined, name, versions: Object.fromEntries(short) };
  const forms = [
    { type: "application/vnd.npm.install-v1+json", text: JSON.stringify(abbreviated) },
    { type: "application/json", text: JSON.stringify(document) },
  ];
  return [...pages, [`/${name}`, forms]];
}

/** With `flags` it runs in a locked sandbox, and otherwise outside harness. */
function timedInstall(lockfile: Lockfile, flags?: string[]): () => Promise<number> {
  return async () => {
    const files = { "package.json": project("package.json"), "package-lock.json": JSON.stringify(lockfile) };
    const machine = new Machine({ runtime: "bubblewrap", files });
    writeFiles(machine.home, { ".npmrc": `registry=https://${HOST}/\n` });
    // The sandbox's home may be in memory, so both sides keep npm's cache in the workspace.
    const settings = `${PREAMBLE} npm_config_registry=https://${HOST}/ npm_config_cache=$PWD/.cache`;
    const command = ["sh", "-c", `${settings}; ${INSTALL.join(" ")}`];
    const locked = [...machine.cli, "run", ...toolboxFlags("bubblewrap"), "--egress", "preset:npm"];
    const started = performance.now();
    await outputOf(flags ? [...locked, ...flags, "--", ...command] : command, machine.spawnOptions());
    const took = performance.now() - started;
    for (const folder of [machine.home, machine.workspace]) rmSync(folder, { recursive: true });
    return took;
  };
}

function serve({ documents, tarballs }: Packages): Promise<AsyncDisposable> {
  return servePages(PORT, Object.fromEntries(documents.flatMap((document) => pagesOf(document, tarballs))));
}

export async function install({ rounds }: Effort): Promise<void> {
  await using _server = await serve(await download());
  const lockfile = JSON.parse(project("package-lock.json"));
  const contenders = { "npm ci": timedInstall(lockfile), "npm ci, locked": timedInstall(lockfile, []) };
  const ratios = [{ of: "npm ci, locked", to: "npm ci", atMost: 1.05 }];
  await compare({ title: "A cold npm ci of this project (ms)", contenders, ratios }, Math.min(rounds, 9));
}

export async function cooldown({ rounds }: Effort): Promise<void> {
  const packages = await download();
  await using _server = await serve(packages);

  const [plain, resolved] = [1, 2].map(() => JSON.parse(project("package-lock.json"))) as [Lockfile, Lockfile];
  let youngestMs = WEEK_MS;
  for (const [path, entry] of Object.entries(resolved.packages).filter(([path]) => path !== "")) {
    const name = entry.name ?? path.replace(/.*node_modules\//, "");
    entry.resolved = `https://${HOST}${tarballPath(name, entry.version)}`;
    const published = packages.documents.find((document) => document.name === name)?.time[entry.version];
    if (published) youngestMs = Math.min(youngestMs, Date.now() - Date.parse(published));
  }
  // A week, unless the lockfile pins something younger.
  const flags = ["--cooldown", `${Math.floor(youngestMs / 1000)}s`];

  // With addresses in the lockfile npm asks for no document, so the gateway must fetch each one itself.
  const [outside, inside] = ["npm ci", "npm ci under --cooldown"];
  const withUrls = (name: string): string => `${name}, lockfile with URLs`;
  const contenders = {
    [outside]: timedInstall(plain),
    [inside]: timedInstall(plain, flags),
    [withUrls(outside)]: timedInstall(resolved),
    [withUrls(inside)]: timedInstall(resolved, flags),
  };
  const ratios = [
    { of: inside, to: outside, atMost: 1.3 },
    { of: withUrls(inside), to: withUrls(outside), atMost: 1.3 },
  ];
  await compare({ title: "A cold npm ci under a cooldown (ms)", contenders, ratios }, Math.min(rounds, 3), 0);
}
