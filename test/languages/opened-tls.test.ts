// Each language's own tools against a host whose TLS is opened. None is told anything about the run's authority.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { GREETING, type Site, startSite } from "../clients/site.js";
import { PREAMBLE, toolboxFlags } from "../clients/toolbox.js";
import { ADDRESSES, labFile, onInternet, outsideLab } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeUnless, lacksLab, lacksProgram } from "../support/needs.js";
import { outputOf, start } from "../support/process.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";

const PYTHON_PACKAGES = ["pip==26.0.1", "uv==0.13.15", "grpcio==1.86.1"];
const WHEEL = "greeter-1.0-py3-none-any.whl";

const SOURCES = {
  "wheel/greeter.py": `print("${GREETING}")`,
  "wheel/greeter-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n",
  "wheel/greeter-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
  "wheel/greeter-1.0.dist-info/RECORD": "",
  "greeter-1.0.0/Cargo.toml": '[package]\nname = "greeter"\nversion = "1.0.0"\n',
  "greeter-1.0.0/src/lib.rs": `// ${GREETING}\n`,
  "greeter.test@v1.0.0/greeting": GREETING,
  "public/greeter.test/@v/v1.0.0.info": '{"Version":"v1.0.0"}',
  "public/greeter.test/@v/v1.0.0.mod": "module greeter.test\n",
  "public/config.json": '{"dl":"https://cargo.spare.test/{crate}.crate"}',
};
const PACK = `(cd wheel && /usr/bin/python3 -m zipfile -c ../public/${WHEEL} *)
  /usr/bin/python3 -m zipfile -c public/greeter.test/@v/v1.0.0.zip greeter.test@v1.0.0
  tar czf public/greeter.crate greeter-1.0.0`;

const CLIENTS = [
  {
    name: "go",
    version: "2.0",
    command: `GOPROXY=https://go.spare.test GONOSUMDB=* /opt/go/bin/go mod download greeter.test@v1.0.0
      cat ~/go/pkg/mod/greeter.test@v1.0.0/greeting`,
  },
  {
    name: "cargo",
    version: "2.0",
    command: `export PATH=/opt/rust/bin:$PATH CARGO_REGISTRIES_LAB_INDEX=sparse+https://cargo.spare.test/
      cargo init -q --vcs none --name app && cargo add -q greeter --registry lab && cargo fetch -q
      cat ~/.cargo/registry/src/*/greeter-1.0.0/src/lib.rs`,
  },
  {
    name: "pip",
    version: "1.1",
    command: `python3 -m pip install -q --no-index --target . https://pip.spare.test/${WHEEL} && python3 greeter.py`,
  },
  {
    name: "uv",
    version: "2.0",
    command: `/opt/python/bin/uv pip install -q --target . https://uv.spare.test/${WHEEL} && python3 greeter.py`,
  },
];

describeUnless(lacksLab() ?? ["go", "cargo", "pip"].map(lacksProgram).find(Boolean), "in opened TLS,", () => {
  let site: Site;
  let grpc: ReturnType<typeof start>;
  let tools: string[];

  beforeAll(async () => {
    const python = scratchFolder();
    await outputOf(
      outsideLab(["pip", "--python", "/usr/bin/python3", "install", "--target", python, ...PYTHON_PACKAGES]),
    );
    const [go, rust] = await Promise.all([
      outputOf(["go", "env", "GOROOT"]),
      outputOf(["rustc", "--print", "sysroot"]),
    ]);
    tools = Object.entries({ go, rust, python }).flatMap(([name, path]) => ["-v", `${path.trim()}:/opt/${name}:ro`]);

    site = await startSite(ADDRESSES.spare, labFile(""));
    writeFiles(site.root, SOURCES);
    await outputOf(["sh", "-ec", PACK], { cwd: site.root });
    const cksum = createHash("sha256")
      .update(readFileSync(join(site.root, "public/greeter.crate")))
      .digest("hex");
    const release = { name: "greeter", vers: "1.0.0", deps: [], features: {}, cksum };
    writeFiles(site.root, { "public/gr/ee/greeter": JSON.stringify(release) });
    const program = join(import.meta.dirname, "../clients/programs/echo_grpc.py");
    const server = ["/usr/bin/python3", program, "serve", `${ADDRESSES.spare}:8443`, labFile("")];
    grpc = start(onInternet(["env", `PYTHONPATH=${python}`, ...server]));
    await grpc.waitFor("listening");
  });
  afterAll(() => Promise.all([site?.stop(), grpc?.stop()]));

  describeEachRuntime("with no settings", (runtime) => {
    const sandbox = (machine: Machine, flags: string[], script: string) =>
      machine.sandbox([...toolboxFlags(runtime), ...tools, ...flags], `${PREAMBLE} PYTHONPATH=/opt/python\n${script}`);

    it.each(CLIENTS)("$name installs a package over HTTP/$version", async ({ name, version, command }) => {
      const [host, machine] = [`${name}.spare.test`, new Machine({ runtime })];
      const { stdout, stderr } = await sandbox(machine, ["--allow-request", `GET,HEAD ${host}/**`], command);
      expect(stdout, stderr).toContain(GREETING);
      expect(site.requestsTo(host).at(-1).httpVersion).toBe(version);
      expect(machine.decisions()).toContainEqual(expect.objectContaining({ decision: "allow", host, method: "GET" }));
    });

    it("gRPC streams both ways with a secret, and shows the server's errors and the gateway's", async () => {
      const machine = new Machine({ runtime, env: { TOKEN: `real-${runtime}` } });
      const command = "python3 /opt/programs/echo_grpc.py call spare.test:8443 $TOKEN";
      const { stdout, stderr } = await sandbox(machine, ["--secret", "TOKEN@spare.test:8443"], command);
      expect(stdout.trim().split("\n"), stderr).toEqual([
        "True goodbye",
        expect.stringMatching(/^UNIMPLEMENTED/),
        expect.stringMatching(/^PERMISSION_DENIED harness refused this \(foreign-credential\)/),
      ]);
      expect(grpc.output.stdout).toContain(`token real-${runtime}`);
      expect(grpc.output.stdout).not.toContain("a-stranger");
    });
  });
});
