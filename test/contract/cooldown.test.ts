// Real npm and pip under --cooldown, judged at the registry. test/registries has the other clients.
import { Ajv2020 } from "ajv/dist/2020.js";
import { afterAll, beforeAll, expect, it } from "vitest";
import schema from "../../schemas/audit-record.schema.json" with { type: "json" };
import { PREAMBLE, toolboxFlags } from "../clients/toolbox.js";
import { configurationFor, OLD, REFUSAL, type Registry, startRegistry, YOUNG } from "../cooldown/registry.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeOnOneRuntime, describeUnless, lacksLab, lacksProgram } from "../support/needs.js";
import { writeFiles } from "../support/scratch.js";

const NAME = "@lab/greeter";

function lockedTo(resolved?: string) {
  const dependencies = { [NAME]: "^1.0.0" };
  const packages = { "": { dependencies }, [`node_modules/${NAME}`]: { version: YOUNG, resolved } };
  return { "package.json": { dependencies }, "package-lock.json": { lockfileVersion: 3, packages } };
}

describeUnless(lacksLab() ?? lacksProgram("/usr/bin/pip3"), "--cooldown", () => {
  let registry: Registry;
  beforeAll(async () => {
    registry = await startRegistry(9543);
  });
  afterAll(() => registry?.stop());

  describeOnOneRuntime("with real clients", (runtime) => {
    it("has npm and pip pick the older release, during set-up too, and explains a pin of the young one", async () => {
      const host = registry.hostFor("clients");
      const projects = { url: lockedTo(`https://${host}/npm/${NAME}/-/greeter-${YOUNG}.tgz`), version: lockedTo() };
      const files = Object.entries(projects).flatMap(([folder, project]) =>
        Object.entries(project).map(([name, value]) => [`${folder}/${name}`, JSON.stringify(value)]),
      );
      const own = { "package.json": "{}", ".npmrc": "cafile=/etc/ssl/certs/ca-certificates.crt" };
      const machine = new Machine({ runtime, files: { ...Object.fromEntries(files), ...own } });
      writeFiles(machine.home, configurationFor(host));
      const start = `${PREAMBLE} npm_config_registry=https://${host}/npm/ PIP_INDEX_URL=https://${host}/simple`;
      const script = `${start} PIP_DISABLE_PIP_VERSION_CHECK=1
        for pinned in url version; do (cd $pinned; npm ci > ../$pinned.txt 2>&1); done
        pip3 install -q --target site greeter && python3 site/greeter.py
        pip3 install --target pinned greeter==${YOUNG} > pip.txt 2>&1`;
      const flags = ["--egress", "preset:npm", "--cooldown", "7d", "--setup", `${start}; npm install -s ${NAME}`];
      const { stdout, stderr } = await machine.sandbox([...toolboxFlags(runtime), ...flags], script);

      expect(stdout, stderr).toBe(`${OLD}\n`);
      expect(JSON.parse(machine.read(`node_modules/${NAME}/package.json`)).version).toBe(OLD);
      expect(registry.requestsTo(host).filter((line) => line.includes(YOUNG))).toEqual([]);
      for (const output of ["url.txt", "version.txt", "pip.txt"]) expect(machine.read(output)).toMatch(REFUSAL);
      expect(stderr).toMatch(REFUSAL);

      const fetched = machine.decisions().filter((record) => record.package && record.decision === "allow");
      expect(fetched.map((record) => record.package)).toMatchObject([
        { ecosystem: "npm", name: NAME, version: OLD },
        { ecosystem: "pypi", name: "greeter", version: OLD },
      ]);
      const log = machine.auditLog();
      expect(log).toContainEqual(expect.objectContaining({ type: "held-back", name: NAME, count: 1 }));
      const fitsSchema = new Ajv2020({ validateFormats: false }).compile(schema);
      expect(log.filter((record) => !fitsSchema(record))).toEqual([]);
      expect((await machine.harness(["audit", "suggest"])).stdout).toContain("# --cooldown '7d'\n");
    });
  });

  describeEachRuntime("on the wire", (runtime) => {
    it("lets in only the excepted young file, and no write", async () => {
      const host = registry.hostFor(runtime);
      const machine = new Machine({ runtime });
      writeFiles(machine.home, configurationFor(host));
      const [crate, wheel] = [`/dl/greeter/${YOUNG}/download`, `/files/greeter-${YOUNG}-py3-none-any.whl`];
      const script = `get() { curl -so /dev/null -w '%{http_code} ' "$@"; }
        get https://${host}${crate}; get https://${host}${wheel}; get -X PUT -d {} https://${host}/npm/mine`;
      const flags = ["--egress", host, "--cooldown", "1d", "--cooldown-except", "pypi:Greeter"];
      const { stdout, stderr } = await machine.sandbox(flags, script);

      expect(stdout, stderr).toBe("403 200 403 ");
      const expected = ["/crates/gr/ee/greeter", "/crates/config.json", wheel];
      expect(registry.requestsTo(host)).toEqual(expected.map((path) => `GET ${path}`));
    });
  });
});
