// Choices that depend on engines which the lab does not have.
import { describe, expect, it } from "vitest";
import { gatherFacts } from "../../src/plan/facts.js";
import { plan } from "../../src/plan/plan.js";
import { scratchFolder } from "../support/scratch.js";

const LINUX = { name: "docker", description: "Docker", bridgesToMachine: true, rootless: false };
const DESKTOP = { ...LINUX, bridgesToMachine: false };

async function planned(spec, runtime = LINUX, changes = {}, variables = {}) {
  const env = { HOME: scratchFolder(), ...variables };
  const caller = { runId: "run", cwd: scratchFolder(), env, terminal: false, stdin: false };
  return plan(spec, { ...(await gatherFacts(spec, caller)), ...changes }, runtime);
}

describe("--egress none", () => {
  it("starts no gateway where the bridge is on the machine, and names the tighter form", async () => {
    const { plan, notices } = await planned({ egress: ["none"] });
    expect(plan.network).toMatchObject({ kind: "machine-only", machinePorts: [1234] });
    expect(notices).toEqual([expect.stringMatching(/not logged.*--egress host\.docker\.internal:1234/)]);
  });

  it("relays the model's port and the named ones elsewhere, and says so", async () => {
    const agent = { prompt: "hi", modelUrl: "http://localhost:11434/v1" };
    const { plan, notices } = await planned({ agent, egress: ["none", "host.docker.internal:5432"] }, DESKTOP);
    expect(plan.network.gateway.policy.rules.toSorted()).toEqual([
      "host.docker.internal:11434",
      "host.docker.internal:5432",
    ]);
    expect(notices).toEqual([expect.stringContaining("relays only")]);
  });

  it("refuses what it would have to leave unenforced", async () => {
    await expect(planned({ egress: ["none"], egressMode: "learn" })).rejects.toThrow(/cannot go with --egress-mode/);
    await expect(planned({ egress: ["none"], env: { A: "b" }, secrets: ["A@a.test"] })).rejects.toThrow(/a secret/);
  });
});

it("relays only the model's port for a bare host.docker.internal on Desktop", async () => {
  const { network } = (await planned({ egress: ["host.docker.internal", "a.test"] }, DESKTOP)).plan;
  expect(network.directToMachine).toBeUndefined();
  expect(network.gateway.policy.rules).toEqual(["a.test", "host.docker.internal:1234"]);
});

describe("--forward", () => {
  it.each([
    [{ egress: ["a.test"] }, "enforce", ["a.test"]],
    [{ egress: ["none"] }, "enforce", ["host.docker.internal:1234"]],
    [{}, "open", []],
  ])("is an entry of a gateway's policy under %j", async (spec, mode, others) => {
    const { network } = (await planned({ ...spec, forward: [5432, " 5432 "] })).plan;
    expect(network).toMatchObject({ forwards: [5432], gateway: { policy: { mode } } });
    expect(network.gateway.policy.rules.toSorted()).toEqual([...others, "host.docker.internal:5432"]);
  });

  it.each([
    ...[0, 65_536, 1.5, "5432:5433", "db"].map((port) => [{ forward: [port] }, `--forward ${port} is not a port`]),
    [{ forward: Array.from({ length: 65 }, (_, at) => at + 1) }, "at most 64"],
    [{ forward: [3000], ports: ["3000"] }, "both forwarded and published"],
    [{ forward: [3000], network: "app" }, "cannot go with --network"],
  ])("refuses %j", async (spec, message) => {
    await expect(planned(spec)).rejects.toThrow(message);
  });

  it.each(["apple", "kubernetes"])("is refused on %s", async (name) => {
    await expect(planned({ forward: [1] }, { ...DESKTOP, name })).rejects.toThrow("cannot forward a port");
  });
});

describe("--network behind a proxy", () => {
  const company = { https_proxy: "http://me:pw@proxy.test:3128", NO_PROXY: "db, .corp" };
  const onNetwork = (spec, env = company) => planned({ network: "app", setup: "true", ...spec }, LINUX, {}, env);

  it("says that it does not use the proxy, unless the user has chosen", async () => {
    const { plan, notices } = await onNetwork({});
    expect(JSON.stringify(plan)).not.toContain("proxy.test");
    expect(notices).toEqual([expect.stringContaining("--upstream-proxy env")]);
    expect((await onNetwork({ upstreamProxy: "none" })).notices).toEqual([]);
    expect((await onNetwork({}, {})).notices).toEqual([]);
  });

  it("hands it to each program when asked, under the sandbox's own variables", async () => {
    const { plan, notices } = await onNetwork({ upstreamProxy: "env", env: { http_proxy: "mine" } });
    const NO_PROXY = "localhost,127.0.0.1,::1,host.docker.internal,0.0.0.0,127.0.0.0/8,db,.corp";
    expect(plan.main.env).toMatchObject({ HTTPS_PROXY: company.https_proxy, NO_PROXY, http_proxy: "mine" });
    expect(plan.main.env).not.toHaveProperty("HTTP_PROXY");
    expect(plan.setup.env.https_proxy).toBe(company.https_proxy);
    expect(notices).toEqual([expect.stringContaining("can read the proxy's login")]);
  });

  it("refuses a proxy that is missing or out of reach", async () => {
    await expect(onNetwork({ upstreamProxy: "env" }, {})).rejects.toThrow("finds no HTTPS_PROXY");
    await expect(onNetwork({ upstreamProxy: "[::1]:3128" })).rejects.toThrow("loopback");
    expect((await onNetwork({ upstreamProxy: "[::1]:3128", network: "host" })).notices).toHaveLength(1);
  });
});

it("locks a run whose list is empty", async () => {
  expect((await planned({ egress: [] })).plan.network.gateway.policy).toMatchObject({ mode: "enforce", rules: [] });
});

it("refuses a cap that no gateway would count", async () => {
  await expect(planned({ maxUpload: ["1MB"] })).rejects.toThrow(/--max-upload needs a gateway/);
});

it.each([
  ["api.a.test", { egress: ["api.a.test"] }, false],
  ["API.a.test", { egress: [".a.test:8443"] }, false],
  ["10.1.2.3", { egress: ["10.1.0.0/16:5432"] }, false],
  ["[2001:db8::1]", { egress: ["[2001:db8::1]"] }, false],
  ["api.a.test", { allowRequests: ["GET api.a.test/**"] }, false],
  ["api.a.test", { setup: "true", setupEgress: ["api.a.test"] }, false],
  ["api.a.test", { egressMode: "ask" }, false],
  ["pai.a.test", { egress: ["api.a.test"] }, true],
  ["a.test", { egress: ["api.a.test"] }, true],
])("says whether a cap on %s is idle under %j: %s", async (host, spec, idle) => {
  const { notices } = await planned({ egress: [], ...spec, maxUpload: [`${host}=1MB`] });
  expect(notices).toEqual(idle ? [expect.stringContaining(`names ${host}, which no entry allows`)] : []);
});

it("refuses an option that it does not know, rather than leave the network open", async () => {
  await expect(planned({ egres: ["a.test"] })).rejects.toMatchObject({ fix: 'Did you mean "egress"?' });
  await expect(planned({ egress: null })).rejects.toThrow(/"egress" must be a list/);
});

it.each(["command", "setup"])("refuses a %s that the kernel would not start", async (key) => {
  const long = "x".repeat(131_072);
  await expect(planned({ [key]: key === "setup" ? long : [long] })).rejects.toThrow(/command is too long/);
});

it("names a variable that the kernel would not pass on", async () => {
  await expect(planned({ env: { LARGE: "x".repeat(131_072) } })).rejects.toThrow(
    "LARGE is too long: each must be under 128 KiB",
  );
});

it("runs as the invoking user, and as uid 0 on a rootless engine", async () => {
  const invoker = { uid: 1234, gid: 99 };
  expect((await planned({}, LINUX, { invoker })).plan.user).toEqual(invoker);
  expect((await planned({}, { ...DESKTOP, rootless: true }, { invoker })).plan.user).toEqual({ uid: 0, gid: 0 });
});
