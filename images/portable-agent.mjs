// Runs in an agent's image. Copies the agent into /portable with all that it needs: Node or Python, a shell, and the C
// library. The copy then runs in any Linux image, whatever that has, and changes nothing for the image's own programs.
//
// Each program is pointed at a private loader, and the loader at a private index of libraries. Both are strings that
// are overwritten in place: moving bytes would break a program that carries a payload, as those built with Bun do.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { basename, dirname, join } from "node:path";

const STAGE = "/portable";
const PREFIX = "/opt/harness";
const [BIN, LIB, LOADER] = [`${PREFIX}/bin`, `${PREFIX}/lib`, `${PREFIX}/ld.so`];
/** These two names have the same length. */
const [SYSTEM_INDEX, INDEX] = ["/etc/ld.so.cache", `${PREFIX}/ldc`];
const CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt";
const NOT_AGENTS = /^(corepack|docker-entrypoint\.sh|fd|mise|node|nodejs|npm|npx|yarn|yarnpkg)$/;
/** Agents take these for granted. They come last on PATH, so the image's own win. */
const HELPER_PACKAGES = ["bash", "coreutils", "dash", "findutils", "grep", "ripgrep", "sed"];

const staged = (path) => join(STAGE, path);
const output = (program, ...args) => execFileSync(program, args, { encoding: "utf8" }).trim();

function copy(from, to) {
  fs.mkdirSync(dirname(staged(to)), { recursive: true });
  if (!fs.existsSync(staged(to))) output("cp", "-a", fs.realpathSync(from), staged(to));
}

function link(path, target) {
  fs.mkdirSync(dirname(staged(path)), { recursive: true });
  fs.rmSync(staged(path), { force: true });
  fs.symlinkSync(target, staged(path));
}

function startOf(file) {
  const [bytes, descriptor] = [Buffer.alloc(4096), fs.openSync(file)];
  fs.readSync(descriptor, bytes);
  fs.closeSync(descriptor);
  return bytes;
}

function copyHelpers() {
  const files = output("dpkg", "--listfiles", ...HELPER_PACKAGES).split("\n");
  const programs = [...files.filter((file) => /^(\/usr)?\/bin\/./.test(file)), "/usr/local/bin/fd", process.execPath];
  for (const file of programs) copy(file, join(BIN, basename(file)));
  copy(CERTIFICATES, `${PREFIX}/ca-certificates.crt`);
  // An image gets each of these only if it lacks it.
  link("/sh/sh", `${BIN}/sh`);
  link("/env/env", `${BIN}/env`);
  output("install", "-d", "-m", "1777", staged("/tmp/tmp"));
}

/** An npm package moves under the prefix. A folder of /opt stays where it is, since a venv names its own path. */
function copyAgent(name) {
  const file = fs.realpathSync(join("/usr/local/bin", name));
  const root = file.match(/^(\/usr\/local\/lib\/node_modules\/(@[^/]+\/)?|\/opt\/)[^/]+/)?.[0] ?? file;
  const moved = (path) => path.replace(/^\/usr\/local\/bin/, `${PREFIX}/libexec`).replace(/^\/usr\/local/, PREFIX);
  copy(root, moved(root));
  const needsNode = /^#!.*\bnode\b/.test(startOf(file).toString("latin1"));
  const settings = Object.entries(process.env).filter(([variable]) => variable.startsWith(`${name.toUpperCase()}_`));
  const launcher = [
    `#!${BIN}/sh`,
    ...settings.map(([variable, value]) => `export ${variable}="\${${variable}-${value}}"`),
    `export SHELL="\${SHELL:-$(command -v bash)}"`,
    `[ -e ${CERTIFICATES} ] || [ -e /etc/pki/tls/certs/ca-bundle.crt ] ||`,
    `  export SSL_CERT_FILE="\${SSL_CERT_FILE:-${PREFIX}/ca-certificates.crt}"`,
    `exec ${needsNode ? `${BIN}/node ` : ""}${moved(file)} "$@"\n`,
  ];
  fs.writeFileSync(staged(join(BIN, name)), launcher.join("\n"), { mode: 0o755 });
}

/** Python finds its library from its own path, and stays off PATH. */
function givePython(venv) {
  const python = fs.realpathSync("/usr/bin/python3");
  const home = `${PREFIX}/python/bin`;
  for (const part of [python, `/usr/lib/${basename(python)}`]) copy(part, part.replace("/usr", dirname(home)));
  link(`${venv}/bin/python3`, join(home, basename(python)));
  link(`${venv}/bin/python`, "python3");
  const settings = staged(`${venv}/pyvenv.cfg`);
  fs.writeFileSync(settings, fs.readFileSync(settings, "utf8").replaceAll("/usr/bin", home));
}

function stagedFiles() {
  return output(
    "find",
    STAGE,
    "-type",
    "f",
    "(",
    "-perm",
    "/111",
    "-o",
    "-regex",
    ".*\\.\\(so.*\\|node\\|cfg\\)",
    ")",
  ).split("\n");
}

function overwrite(file, position, text) {
  const descriptor = fs.openSync(file, "r+");
  fs.writeSync(descriptor, text, position);
  fs.closeSync(descriptor);
}

/** Where a 64-bit program names its loader. Undefined for a static program and most libraries. */
function loaderField(start) {
  const [PT_INTERP, table, size] = [3, Number(start.readBigUInt64LE(32)), start.readUInt16LE(54)];
  const headers = Array.from({ length: start.readUInt16LE(56) }, (_, index) => table + index * size);
  const header = headers.find((at) => at + size <= start.length && start.readUInt32LE(at) === PT_INTERP);
  return header && { position: Number(start.readBigUInt64LE(header + 8)), size: start.readUInt32LE(header + 32) };
}

function giveLibraries(files) {
  const binaries = files.filter((file) => startOf(file).toString("latin1", 0, 5) === "\x7fELF\x02");
  // ldd fails on a static program, and goes on to the next.
  const needs = spawnSync("ldd", binaries, { encoding: "utf8", maxBuffer: Infinity }).stdout;
  for (const [, name, path] of needs.matchAll(/^\t(\S+) => (\/(?:usr\/)?lib\S+)/gm))
    copy(path, join(LIB, basename(name)));

  const [, systemLoader] = output("ldd", "/bin/sh").match(/^\t(\/\S+)/m);
  const loader = fs.readFileSync(systemLoader, "latin1");
  if (!loader.includes(SYSTEM_INDEX)) throw new Error(`${systemLoader} does not name ${SYSTEM_INDEX}`);
  fs.writeFileSync(staged(LOADER), loader.replaceAll(SYSTEM_INDEX, INDEX), { encoding: "latin1", mode: 0o755 });
  output("/sbin/ldconfig", "-X", "-r", STAGE, "-C", INDEX, "-f", "/dev/null", LIB);

  for (const file of binaries) {
    const field = loaderField(startOf(file));
    if (field && field.size > LOADER.length) overwrite(file, field.position, LOADER.padEnd(field.size, "\0"));
  }
}

copyHelpers();
for (const name of fs.readdirSync("/usr/local/bin")) if (!NOT_AGENTS.test(name)) copyAgent(name);
for (const file of stagedFiles()) if (basename(file) === "pyvenv.cfg") givePython(dirname(file).slice(STAGE.length));
giveLibraries(stagedFiles());
