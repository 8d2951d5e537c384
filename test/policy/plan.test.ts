import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { scratchFolder } from "../support/scratch.js";
import { planUnder } from "./policies.js";

const LIST = { egress: { allow: ["a.test", "host.docker.internal"] } };
const PROXY = { egress: { upstreamProxy: "http://proxy.test:3128", noProxy: ["inside.test"] } };
const COOLDOWN = { egress: { cooldown: "7d", cooldownExcept: ["npm:@acme/*"] } };
const DRAFT = { sandbox: { draft: true } };
const denied = (text) => ({
  code: "denied-by-policy",
  message: expect.stringMatching(`^The policy /etc/harness/policy.yaml .*${text}`),
});

it.each([
  {},
  { egress: ["none"] },
  { egress: ["host.docker.internal", "b.test"] },
  { egressMode: "learn" },
  { forward: [5432] },
  { setup: "true", setupEgress: ["b.test"] },
])("sends all the traffic of %j through a gateway that has the ceiling", async (spec) => {
  const { plan, gateway } = await planUnder(LIST, spec);
  expect(plan.network).not.toHaveProperty("directToMachine");
  expect(gateway.policy.ceiling).toEqual({ allow: LIST.egress.allow, deny: [] });
  expect(gateway.policy.mode).not.toBe("open");
});

it("gives a run without a list the policy's, or an empty one, and warns of entries beyond it", async () => {
  expect((await planUnder(LIST, {})).gateway.policy.rules).toEqual(["a.test"]);
  const wide = { egress: { allow: [".gov.uk"] } };
  expect((await planUnder(wide, {})).gateway.policy.rules).toEqual([".gov.uk"]);
  await expect(planUnder(wide, { egress: [".gov.uk"] })).rejects.toThrow("anyone can register");
  expect((await planUnder({}, {})).gateway.policy).toMatchObject({ mode: "enforce", rules: [] });
  const { notices } = await planUnder(LIST, { egress: ["a.test", "b.test"], allowRequests: ["GET c.test/**"] });
  expect(notices).toEqual(["The policy /etc/harness/policy.yaml does not allow b.test, c.test, which this run lists."]);
});

it("does not widen its presets, or drop its mirrors, for the user's own configuration", async () => {
  const policy = { egress: { allow: ["preset:npm"], cooldown: "7d", registries: { pypi: "https://m.test/simple" } } };
  const { gateway } = await planUnder(policy, {}, { env: { npm_config_registry: "https://mine.test" } });
  expect(gateway.policy.ceiling.allow).not.toContain("mine.test");
  expect(gateway.filters.cooldown.registries[0]).toMatchObject({ ecosystem: "pypi", index: "https://m.test/simple/" });
});

it("lowers limits to its own, keeps lower ones, and says what it set", async () => {
  const policy = {
    egress: { ...COOLDOWN.egress, maxUpload: ["1MB", "a.test=2kB"] },
    sandbox: { draft: true, memory: "1g", cpus: 2, maxProcesses: 100 },
    ...{ timeout: "1h", budget: { usd: 5, maxTokens: 1000 } },
  };
  const spec = {
    egress: [],
    memory: "2g",
    cpus: 1,
    cooldown: "1d",
    maxUpload: ["5MB", "a.test=1kB"],
    budgetUsd: 9,
    maxTokens: 10,
  };
  const { plan, gateway, facts, notices } = await planUnder(policy, spec);
  expect(plan.resources).toEqual({ memoryBytes: 2 ** 30, cpus: 1, maxProcesses: 100 });
  expect(gateway.uploadLimits).toEqual({ total: 1e6, perHost: { "a.test": 1000 } });
  expect(gateway.filters).toMatchObject({
    budget: { budgetUsd: 5, maxTokens: 10 },
    cooldown: { duration: "7d", except: ["npm:@acme/*"] },
  });
  expect(facts.draft).toBeDefined();
  expect(notices).toEqual([
    expect.stringMatching(
      /sets --draft, --cooldown 7d, --memory 1024 MiB, --max-processes 100, --timeout 1 h, --budget 5\.$/,
    ),
  ]);
  const stricter = await planUnder(COOLDOWN, { cooldown: "2w", cooldownExcept: ["npm:@acme/app@1.0.0"] });
  expect(stricter.gateway.filters.cooldown).toMatchObject({ duration: "2w", except: ["npm:@acme/app@1.0.0"] });
});

it("uses only its own parent proxy, to which a user may add a login", async () => {
  const proxyOf = async (policy, HTTPS_PROXY) =>
    (await planUnder(policy, {}, { env: { HTTPS_PROXY, NO_PROXY: "*" } })).gateway.upstreamProxy;
  expect(await proxyOf({}, "http://mine.test:1")).toBeUndefined();
  expect(await proxyOf(PROXY, "http://mine.test:1")).toEqual({
    url: "http://proxy.test:3128",
    noProxy: ["inside.test"],
  });
  expect((await proxyOf(PROXY, "http://me:pw@proxy.test:3128")).url).toBe("http://me:pw@proxy.test:3128");
});

it.each([
  [LIST, { network: "host" }, "--network"],
  [LIST, { gatewayNetwork: "mine" }, "--gateway-network"],
  [LIST, { ports: ["8080:80"] }, "only on loopback"],
  [LIST, { ports: ["0.0.0.0:8080:80"] }, "only on loopback"],
  [LIST, { upstreamProxy: "http://mine.test:1" }, "names no parent proxy"],
  [PROXY, { upstreamProxy: "none" }, "through http://proxy.test:3128"],
  [{}, { egressMode: "learn" }, "would be an open network"],
  [COOLDOWN, { cooldownExcept: ["left-pad"] }, "does not except left-pad"],
  [COOLDOWN, { cooldown: "30d", cooldownExcept: ["@acme/*"] }, "does not except @acme"],
  [{ budget: { usd: 1 } }, { prices: ["*=0,0"] }, "sets the prices"],
  [DRAFT, { draft: false }, "requires a draft"],
  [DRAFT, { file: "a.txt" }, "requires a draft"],
  [DRAFT, { volumes: [".:/workspace"] }, "cannot write to"],
  [DRAFT, { volumes: [".:/mine"] }, "cannot write to"],
  [{ output: { otlp: "http://otel.test" } }, { otlp: "http://mine.test" }, "sets --otlp"],
  [LIST, { otlp: "https://me:pw@b.test" }, "does not allow b.test, which --otlp names"],
  [{ egress: { allow: ["a.test"] } }, { otlp: "http://localhost:4318" }, "host.docker.internal:4318"],
  [{ output: { signKey: "/key.pem" } }, { agent: { attachments: ["/key.pem"] } }, "keeps /key.pem out"],
  [{ output: { signKey: "/key.pem" } }, { signKey: "mine.pem" }, "sets --sign-key"],
  [{ output: { logFolder: "/logs" } }, { auditLog: "/dev/null" }, "sets --audit-log"],
])("under %j, refuses %j", async (policy, spec, text) => {
  await expect(planUnder(policy, spec)).rejects.toMatchObject(denied(text));
});

it("takes what it does allow", async () => {
  const policy = { egress: { allowGatewayNetwork: true }, ...DRAFT, images: { base: "ours" } };
  const spec = { gatewayNetwork: "db", ports: ["3000"], volumes: [".:/mine:ro"], agent: { name: "claude" } };
  const { plan } = await planUnder(policy, spec, { env: { HARNESS_BASE_IMAGE: "ours" } });
  expect(plan.network).toMatchObject({ outerNetwork: "db", ports: [{ hostPort: 3000 }] });
});

it.each(["https://a.test", "http://127.0.0.1:4318", "http://[::1]:4318"])("lets records go to %s", async (otlp) => {
  expect((await planUnder(LIST, { otlp })).facts.log.createExporter).toBeDefined();
});

it("shares an upload cap between the sandbox and the built-in agent's calls", async () => {
  const policy = { egress: { maxUpload: ["1MB", "a.test=2kB", "b.test=2kB"] } };
  const { gateway, modelGateway } = await planUnder(policy, { agent: { name: "builtin", modelUrl: "https://a.test" } });
  const half = { total: 500_000, perHost: { "a.test": 1000, "b.test": 2000 } };
  expect([gateway.uploadLimits, modelGateway.uploadLimits]).toEqual([half, half]);
  expect(modelGateway.policy.ceiling).toEqual({ deny: [] });
});

it("lets a sign-in write its login under a required draft", async () => {
  const { facts } = await planUnder(DRAFT, { mountsOnlyScratch: true, volumes: [".:/login"] });
  expect(facts.draft).toBeUndefined();
});

it("builds a project's image only if it says so, and never from a forbidden folder or with a forbidden tool", async () => {
  const [cwd, other] = [scratchFolder({ Dockerfile: "FROM base" }), scratchFolder({ Dockerfile: "FROM base" })];
  const policy = { sandbox: { allowBuilds: true, forbiddenMounts: [other] } };
  await expect(planUnder({}, { dockerfile: "Dockerfile" }, { cwd })).rejects.toMatchObject(denied("building an image"));
  expect((await planUnder(policy, { dockerfile: "Dockerfile" }, { cwd })).plan.software.build).toBeDefined();
  for (const [spec, runtime] of [
    [{ dockerfile: join(other, "Dockerfile") }, "docker"],
    [{ tools: [other] }, "bubblewrap"],
  ]) {
    await expect(planUnder(policy, spec, { cwd, runtime })).rejects.toMatchObject(denied("out of every sandbox"));
  }
});

it("refuses another image for the gateway, and a runtime that cannot keep it", async () => {
  for (const name of ["HARNESS_REGISTRY", "HARNESS_IMAGE_TAG", "HARNESS_BASE_IMAGE", "HARNESS_POD_IMAGE"]) {
    await expect(planUnder({}, {}, { env: { [name]: "mine" } })).rejects.toMatchObject(denied(name));
  }
  await expect(planUnder({}, {}, { runtime: "apple" })).rejects.toMatchObject(denied("cannot lock a run"));
});

it("keeps a forbidden path out, however a run would come by it", async () => {
  const HOME = scratchFolder({ ".ssh/keys/id": "", "code/a.txt": "" });
  symlinkSync(join(HOME, ".ssh"), join(HOME, "link"));
  const server = createServer().listen(join(HOME, "code/own.sock"));
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const [policy, place] = [{ sandbox: { forbiddenMounts: ["~/.ssh"] } }, { env: { HOME }, cwd: join(HOME, "code") }];
  for (const spec of [
    ...["~/.ssh", "~/.ssh/keys", "~/link", "~", "own.sock"].map((source) => ({ volumes: [`${source}:/x:ro`] })),
    ...[{ workspace: "~/.ssh" }, { workspace: "~/link/keys", draft: true }, { file: "~/.ssh/keys/id" }],
    ...[{ envFiles: ["~/link/keys/id"] }, { agent: { attachments: ["../.ssh/keys/id"] } }],
    { payloadFiles: [join(HOME, ".ssh/keys/id")] },
    { seed: { repository: { repo: `file://${HOME}/.ssh`, path: "/workspace" }, files: [] } },
  ]) {
    await expect(planUnder(policy, spec, place), JSON.stringify(spec)).rejects.toMatchObject(
      denied("out of every sandbox"),
    );
  }
  const { plan } = await planUnder(policy, {}, place);
  expect(plan.forbiddenPaths).toEqual(expect.arrayContaining([join(userInfo().homedir, ".ssh"), "/run/docker.sock"]));
});
