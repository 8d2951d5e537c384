// pnpm, both Yarns, uv and cargo against the lab's registry, judged there. test/contract/cooldown has npm and pip.
import { afterAll, beforeAll, expect, it } from "vitest";
import { configurationFor, OLD, REFUSAL, type Registry, startRegistry, YOUNG } from "../cooldown/registry.js";
import { Machine } from "../support/machine.js";
import { describeUnless, lacksBubblewrap, lacksLab, lacksProgram } from "../support/needs.js";
import { writeFiles } from "../support/scratch.js";
import { installClients, type Toolbox } from "./clients.js";

const FILES = {
  "package.json": JSON.stringify({ dependencies: { "@lab/greeter": "^1.0.0" } }),
  "pyproject.toml": '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.8"\ndependencies = ["greeter"]\n',
  "Cargo.toml":
    '[package]\nname = "app"\nversion = "1.0.0"\n[dependencies]\ngreeter = { version = "1", registry = "lab" }\n',
  "src/lib.rs": "",
};
const NODE_VERSION = "node -p 'require(\"@lab/greeter/package.json\").version'";

const CLIENTS = [
  { name: "pnpm", install: "pnpm install", lockfile: "pnpm-lock.yaml", version: NODE_VERSION },
  {
    name: "yarn",
    install: "yarn install --registry $npm_config_registry",
    lockfile: "yarn.lock",
    version: NODE_VERSION,
  },
  { name: "berry", install: "berry install", lockfile: "yarn.lock", version: NODE_VERSION },
  { name: "uv", install: "uv sync", lockfile: "uv.lock", version: ".venv/bin/python -m greeter" },
  { name: "cargo", install: "cargo fetch", lockfile: "Cargo.lock", version: "cargo pkgid greeter | sed 's/.*@//'" },
];

describeUnless(lacksLab() ?? lacksBubblewrap() ?? lacksProgram("rustc"), "--cooldown in the lab", () => {
  let registry: Registry;
  let toolbox: Toolbox;
  beforeAll(async () => {
    [registry, toolbox] = await Promise.all([startRegistry(9544), installClients()]);
  }, 600_000);
  afterAll(() => registry?.stop());

  it.each(CLIENTS)("has $name pick the older release, and explain a lockfile with the young one", async (client) => {
    const host = registry.hostFor(client.name);
    // Yarn 4 has an age limit of its own, which would hide a fault of the gateway's.
    const script = `${toolbox.preamble}
      export npm_config_registry=https://${host}/npm/ YARN_NPM_REGISTRY_SERVER=https://${host}/npm
      export YARN_NPM_MINIMAL_AGE_GATE=0 UV_DEFAULT_INDEX=https://${host}/simple
      export CARGO_REGISTRIES_LAB_INDEX=sparse+https://${host}/crates/
      ${client.install} > output 2>&1 && ${client.version}`;
    async function install(flags: string[], files = {}) {
      const machine = new Machine({ runtime: "bubblewrap", files: { ...FILES, ...files } });
      writeFiles(machine.home, configurationFor(host));
      const cooldown = ["--egress", host, "--cooldown", "7d", ...flags];
      const { stdout, stderr } = await machine.sandbox([...toolbox.flags, ...cooldown], script);
      return { machine, version: stdout.trim(), output: machine.read("output"), summary: stderr };
    }
    const youngRequests = () => registry.requestsTo(host).filter((line) => line.includes(YOUNG)).length;

    const plain = await install([]);
    expect(plain.version, plain.output).toBe(OLD);
    expect(youngRequests()).toBe(0);

    const excepted = await install(["--cooldown-except", "greeter", "--cooldown-except", "@lab/*"]);
    expect(excepted.version, excepted.output).toBe(YOUNG);
    const whileExcepted = youngRequests();

    const pinned = await install([], { [client.lockfile]: excepted.machine.read(client.lockfile) });
    expect(pinned.version).toBe("");
    // Of a failed download, Yarn 1 shows nothing that the server wrote.
    const shown = client.name === "yarn" ? /greeter-1\.1\.0\.tgz: Request failed "403/ : REFUSAL;
    expect(pinned.output.replace(/\s+(│\s+)?/g, " ")).toMatch(shown);
    expect(pinned.summary).toMatch(REFUSAL);
    expect(youngRequests()).toBe(whileExcepted);
  });
});
