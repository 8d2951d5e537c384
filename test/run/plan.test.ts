// Choices that depend on engines which the lab does not have.
import { describe, expect, it } from "vitest";
import { gatherFacts } from "../../src/plan/facts.js";
import { plan } from "../../src/plan/plan.js";
import { scratchFolder } from "../support/scratch.js";

const LINUX = { name: "docker", description: "Docker", bridgesToMachine: true, rootless: false };
const DESKTOP = { ...LINUX, bridgesToMachine: false };

async function planned(spec, runtime = LINUX, changes = {}) {
  const caller = { runId: "run", cwd: scratchFolder(), env: { HOME: scratchFolder() }, terminal: false, stdin: false };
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

it("runs as the invoking user, and as uid 0 on a rootless engine", async () => {
  const invoker = { uid: 1234, gid: 99 };
  expect((await planned({}, LINUX, { invoker })).plan.user).toEqual(invoker);
  expect((await planned({}, { ...DESKTOP, rootless: true }, { invoker })).plan.user).toEqual({ uid: 0, gid: 0 });
});
