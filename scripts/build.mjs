// Bundles the product into dist/. Libraries are bundled too: loading few files is what keeps start-up short.
import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { join, relative, sep } from "node:path";
import { setFlagsFromString } from "node:v8";
import { build } from "esbuild";
import { leanDockerode, loadedOnFirstUse, packedPriceData } from "./build-plugins.mjs";

process.chdir(join(import.meta.dirname, ".."));
const require = createRequire(import.meta.url);

/** CommonJS, because Node loads it faster than ES modules. Names stay, for stack traces. */
const common = {
  bundle: true,
  platform: "node",
  target: "node20",
  format: "cjs",
  outdir: "dist",
  outExtension: { ".js": ".cjs" },
  define: { "import.meta.dirname": "__dirname" },
  // Its usual entry point requires its other files in a way that no bundler can follow.
  alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
  supported: { "dynamic-import": false },
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  metafile: true,
  logLevel: "warning",
};

/** What these files import on demand becomes a part. Only plain data, interfaces and HarnessError cross there. */
const SEAMS = [
  "src/cli/",
  "src/run/detached/",
  "src/plan/modules.ts",
  "src/run/run.ts",
  "src/run/modules.ts",
  "src/run/builtin.ts",
  "src/run/sandbox-host.ts",
  "src/workspace/modules.ts",
  "src/runtimes/modules.ts",
  "src/runtimes/bubblewrap/open.ts",
];

const fromRoot = (path) => relative(".", path).replaceAll(sep, "/");

/** The entry point of the part that an import leads to, or nothing if it is bundled in place. */
function partFor({ path, kind, importer, resolveDir }) {
  if (kind === "entry-point" || isBuiltin(path)) return undefined;
  // The @peculiar packages share one registry of schemas, so none may hold its own copy of another.
  if (importer.includes("node_modules")) return path.startsWith("@peculiar/") ? path : undefined;
  if (!path.startsWith(".")) return path;
  const source = `./${fromRoot(join(resolveDir, path))}`;
  const atSeam = kind === "dynamic-import" && SEAMS.some((seam) => fromRoot(importer).startsWith(seam));
  return atSeam || source === "./src/errors.js" ? source : undefined;
}

/**
 * Builds the CLI and the library in parts, so that a command parses only what it uses. Parts may repeat code, which
 * is safe because none of the product's modules holds state.
 */
async function buildParts(entryPoints, known = new Set()) {
  const found = {};
  const setApart = (request) => {
    const source = partFor(request);
    if (!source) return undefined;
    const name = (source.match(/^\.\/(?:src\/)?(.*)\.js$/)?.[1] ?? `lib/${source}`).replace(/\W+/g, "-");
    if (!known.has(name)) found[name] = source;
    known.add(name);
    return { path: `./${name}.cjs`, external: true };
  };
  const parts = { name: "parts", setup: (bundler) => bundler.onResolve({ filter: /./ }, setApart) };
  const result = await build({ ...common, entryPoints, plugins: [leanDockerode, loadedOnFirstUse, parts] });
  return [result, ...(Object.keys(found).length > 0 ? await buildParts(found, known) : [])];
}

/** The parts that a run, `exec`, `diff`, `check` and `--help` load. */
const HOT_PARTS = `
  cli-main errors cli-commands-launch cli-commands-run cli-commands-check cli-commands-exec cli-commands-diff
  run-run workflow-apply agents-in-run workspace-draft-use run-builtin lib-openai lib-anthropic-ai-sdk
  runtimes-docker-runtime runtimes-bubblewrap-runtime gateway-index
  lib-commander lib-fastest-levenshtein lib-yaml lib-exodus-bytes-encoding-lite-js
  lib-ipaddr-js lib-tldts lib-dns-packet lib-dockerode lib-tar-stream`.match(/\S+/g);

function compileHotParts() {
  const { scriptOf, saveBytecode } = require("../dist/compiled-parts.cjs");
  // V8 would leave each function for its first call. It refuses bytecode that was saved under other flags.
  setFlagsFromString("--no-lazy");
  const scripts = HOT_PARTS.map((part) => [`${part}.cjs`, scriptOf(`${part}.cjs`)]);
  setFlagsFromString("--lazy");
  for (const [name, script] of scripts) saveBytecode(name, script);
}

function writeLibraryEntry() {
  const names = Object.keys(require("../dist/index.cjs")).join(", ");
  writeFileSync("dist/index.js", `import library from "./index.cjs";\n\nexport const { ${names} } = library;\n`);
}

/** Each of these runs alone, so each is one file. */
function buildPrograms() {
  const entryPoints = {
    cli: "src/cli/bin.ts",
    "compiled-parts": "src/cli/compiled-parts.ts",
    gateway: "gateway/main.ts",
    starter: "src/runtimes/bubblewrap/starter/main.ts",
    reaper: "src/runtimes/docker/reaper/main.ts",
    probe: "src/run/seal/probe.ts",
  };
  return build({ ...common, entryPoints, plugins: [leanDockerode, packedPriceData] });
}

/** The Dev Containers CLI is a program that finds its own files, so it ships as it is published, with its licences. */
function copyDevcontainerCli() {
  cpSync("node_modules/@devcontainers/cli", "dist/devcontainer", {
    recursive: true,
    filter: (path) => !path.endsWith(".md"),
  });
}

function writeLicences(results) {
  const inputs = results.flatMap((result) => Object.keys(result.metafile.inputs));
  const folders = new Set(inputs.map((file) => file.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0]).filter(Boolean));
  const notices = [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
    return `${name} ${version} (${license})\n\n${file ? readFileSync(join(folder, file), "utf8") : ""}`;
  });
  writeFileSync("dist/THIRD-PARTY-LICENSES.txt", notices.join(`\n${"-".repeat(80)}\n`));
}

rmSync("dist", { recursive: true, force: true });
const roots = { "cli-main": "src/cli/main.ts", background: "src/cli/background.ts", index: "src/index.ts" };
const results = await Promise.all([buildParts(roots), buildPrograms()]);
compileHotParts();
writeLibraryEntry();
copyDevcontainerCli();
writeLicences(results.flat());
if (!process.argv.includes("--no-types")) {
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "--emitDeclarationOnly"], { stdio: "inherit" });
}
