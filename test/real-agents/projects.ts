// Three small real projects, each as its developer has it: committed, and with its dependencies installed.
import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import { asLabUser, labUsersFolder, postgresProgram } from "../clients/daemons.js";
import { loadStockImage } from "../lab/stock-images.js";
import { docker } from "../support/engine.js";
import { outsideLab } from "../support/lab.js";
import { outputOf, start } from "../support/process.js";
import { type Files, scratchFolder } from "../support/scratch.js";
import { KEPT } from "./machines.js";

export interface Project {
  files: Files;
  /** What the developer ran in the folder, once. */
  install: string;
  /** The source file with a bug, which is `a - b` for `a + b`. */
  source: string;
  /** How the agent runs the tests, and what that prints when they pass. */
  test: string;
  passed: RegExp;
}

const [HUSKY, PYTHON_PACKAGES] = ["husky@9.1.7", ["pytest==8.4.2", "pg8000==1.31.5"]];
const DATABASE_PORT = 15433;

/** The lab reaches no registry, so the projects keep their packages in `vendor`. */
async function download(name: string, command: string) {
  const folder = join(KEPT, `vendor-${name}`);
  if (existsSync(folder)) return folder;
  await outputOf(outsideLab(["sh", "-ec", `mkdir -p "$0" && cd "$0" && ${command}`, `${folder}.part`]));
  renameSync(`${folder}.part`, folder);
  return folder;
}

export async function nodeProject(): Promise<Project> {
  const vendor = await download(HUSKY, `npm pack --silent ${HUSKY}`);
  return {
    files: {
      "package.json": JSON.stringify({
        name: "sum",
        type: "module",
        scripts: { test: "node --test", prepare: "husky" },
      }),
      ".gitignore": "node_modules\n",
      ".husky/pre-commit": "npm test\n",
      "sum.js": "export const sum = (a, b) => a - b;\n",
      "sum.test.js": `import { equal } from "node:assert";\nimport { sum } from "./sum.js";\nequal(sum(1, 2), 3);\n`,
    },
    install: `cp -R ${vendor} vendor && npm install --offline --no-audit -D ./vendor/*.tgz && npm run prepare`,
    source: "sum.js",
    // Only husky's hook runs the tests here.
    test: "npm install --offline --no-audit && git commit -am 'Fix the sum'",
    passed: /pass 1.*\] Fix the sum/s,
  };
}

export async function pythonProject(): Promise<Project> {
  const vendor = await download(PYTHON_PACKAGES.join("-"), `python3 -m pip download -q ${PYTHON_PACKAGES.join(" ")}`);
  return {
    files: {
      "requirements.txt": ["--no-index", "--find-links vendor", ...PYTHON_PACKAGES, ""].join("\n"),
      ".gitignore": ".env\n__pycache__\n",
      // As uv and Python 3.13 write it.
      ".venv/.gitignore": "*\n",
      ".env": `DATABASE_URL=postgresql://lab@localhost:${DATABASE_PORT}/postgres\n`,
      "total.py": 'QUERY = "select a - b from (values (1, 2)) as pair (a, b)"\n',
      "test_total.py": `import os, urllib.parse, pg8000.native, total

def test_total():
    url = urllib.parse.urlparse(os.environ["DATABASE_URL"])
    database = pg8000.native.Connection(url.username, url.hostname, url.path[1:], url.port)
    assert database.run(total.QUERY) == [[3]]
`,
    },
    install: `cp -R ${vendor} vendor && python3 -m venv .venv && .venv/bin/pip install --no-compile -r requirements.txt`,
    source: "total.py",
    test: "export $(cat .env) && .venv/bin/pytest -q",
    passed: /1 passed/,
  };
}

export async function rustProject(): Promise<Project> {
  return {
    files: {
      "Cargo.toml": '[package]\nname = "sum"\nversion = "1.0.0"\nedition = "2021"\n[lib]\ndoctest = false\n',
      ".gitignore": "/target\n",
      "src/lib.rs": "pub fn sum(a: i32, b: i32) -> i32 { a - b }\n#[test]\nfn adds() { assert_eq!(sum(1, 2), 3) }\n",
    },
    install: "cargo generate-lockfile --offline",
    source: "src/lib.rs",
    test: "cargo test",
    passed: /test result: ok\. 1 passed/,
  };
}

/** On the loopback of the lab's user machine. */
export async function startDatabase() {
  const cwd = labUsersFolder({});
  await outputOf(asLabUser([postgresProgram("initdb"), "--no-sync", "--no-locale", "--auth=trust", "data"]), { cwd });
  const postgres = [postgresProgram("postgres"), "-D", "data", "-p", `${DATABASE_PORT}`, "-k", ""];
  const server = start(asLabUser(postgres), { cwd });
  await server.waitFor("ready to accept connections");
  return server;
}

/** The part of this machine's Rust that builds and tests, as `cargo` and `rustup` in a folder that any user may read. */
export async function copyRust(): Promise<string> {
  const folder = scratchFolder();
  const script = `sysroot=$(rustc --print sysroot); name=$(basename "$sysroot"); to=$0/rustup/toolchains/$name
    mkdir -p "$to" rustup/update-hashes cargo/bin && cp "$(command -v rustup)" cargo/bin && ln -s rustup cargo/bin/cargo && ln -s rustup cargo/bin/rustc
    printf 'version = "12"\\ndefault_toolchain = "%s"\\n' "$name" >rustup/settings.toml
    chmod -R a+rX . && cd "$sysroot"
    parts="bin/cargo bin/rustc $(echo lib/lib*) lib/rustlib/$(rustc --print host-tuple)"
    cp -al --parents $parts "$to" || cp -a --remove-destination --parents $parts "$to"`;
  await outputOf(["sh", "-ec", script, folder], { cwd: folder });
  return folder;
}

/** Docker Hub is out of reach, so one image stands in for both of those that init proposes: the stock one, with Rust. */
export async function loadToolchainImages(rust: string) {
  await loadStockImage("pi");
  const Dockerfile = `FROM ${await loadStockImage("shell")}
    COPY . /usr/local/
    ENV RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH`;
  const python = await outputOf(["/usr/bin/python3", "-c", "import sys; print('%d.%d' % sys.version_info[:2])"]);
  const file = join(scratchFolder({ Dockerfile }), "Dockerfile");
  await docker("build", "--quiet", "--tag", "rust:1", "--tag", `python:${python}`, "--file", file, rust);
}
