// One ordinary install by each client from its real registry, on bubblewrap and outside the lab's network.
import { beforeAll, expect, it } from "vitest";
import { outsideLab } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeUnless, lacksBubblewrap, lacksLab, lacksProgram } from "../support/needs.js";
import { run } from "../support/process.js";
import { installClients, type Toolbox } from "./clients.js";

const FILES = {
  "package.json": JSON.stringify({ dependencies: { debug: "^4", "@sindresorhus/is": "^4" } }),
  "pyproject.toml": '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["requests"]\n',
  "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\n[dependencies]\nitoa = "1"\nsemver = "1"\n',
  "src/lib.rs": "",
};
/** What it takes to leave the lab, and to reach a registry from this machine. */
const REAL_NETWORK = Object.fromEntries(
  ["LAB_CALLER", "NODE_EXTRA_CA_CERTS", "HTTPS_PROXY", "NO_PROXY"].map((name) => [name, process.env[name]]),
);
const NPM = { preset: "npm", fetches: ["debug", "ms", "@sindresorhus/is"] };
const PYPI = { preset: "pypi", fetches: ["requests", "idna"] };
const LOAD = "node -e 'require(\"debug\")'";

const CLIENTS = [
  { name: "npm", ...NPM, script: `npm install && ${LOAD}` },
  { name: "pnpm", ...NPM, script: `pnpm install && ${LOAD}` },
  { name: "yarn", ...NPM, script: `yarn install && ${LOAD}` },
  { name: "berry", ...NPM, script: `berry install && ${LOAD}` },
  { name: "pip", ...PYPI, script: "pip3 install --target site requests && PYTHONPATH=site python3 -c 'import idna'" },
  { name: "uv", ...PYPI, script: "uv sync && .venv/bin/python -c 'import requests'" },
  { name: "cargo", preset: "crates", fetches: ["itoa", "semver"], script: "cargo check" },
];

describeUnless(lacksLab() ?? lacksBubblewrap() ?? lacksProgram("rustc"), "--cooldown on the real registries", () => {
  let toolbox: Toolbox;
  beforeAll(async () => {
    toolbox = await installClients();
  }, 600_000);

  it.each(CLIENTS)("lets $name install a small project", async ({ preset, fetches, script }) => {
    const machine = new Machine({ runtime: "bubblewrap", files: FILES });
    const flags = ["--egress", `preset:${preset}`, "--cooldown", "7d"];
    const command = ["run", ...toolbox.flags, ...flags, "--", "sh", "-c"];
    const argv = outsideLab([...machine.cli, ...command, `${toolbox.preamble}\n${script}`]);
    const { code, stdout, stderr } = await run(argv, machine.spawnOptions({ env: REAL_NETWORK }));

    expect(code, stdout + stderr).toBe(0);
    const fetched = machine.decisions().flatMap((record) => (record.decision === "allow" && record.package) || []);
    expect(fetched.map(({ name }) => name)).toEqual(expect.arrayContaining(fetches));
    expect(fetched.filter(({ published }) => !(Date.now() - Date.parse(published) >= 7 * 864e5))).toEqual([]);
  });
});
