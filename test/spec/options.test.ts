import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { describe, expect, it } from "vitest";
import { addAgentFlags, addRunFlags, agentRequestOf, runSpecOf } from "../../src/cli/run-flags.js";
import { gatherFacts } from "../../src/plan/facts.js";
import { plan } from "../../src/plan/plan.js";
import { RUNTIME_NAMES } from "../../src/runtimes/catalog.js";
import { checkKeys } from "../../src/spec/check-spec.js";
import { AGENT_OPTIONS, isLocked, keysTakenBy, OPTIONS } from "../../src/spec/options.js";
import { nameOf } from "../../src/spec/row.js";
import { scratchFolder } from "../support/scratch.js";
import { load } from "../workflow/files.js";

const ROWS = [
  ...Object.entries(OPTIONS).map(([key, row]) => ({ key, name: key, row, ofAgent: false })),
  ...Object.entries(AGENT_OPTIONS).map(([key, row]) => ({ key, name: `agent.${key}`, row, ofAgent: true })),
];

/** What to write for an option, where "7" will not do. */
const WRITTEN = {
  ...{ memory: "512m", env: "A=b", egressMode: "learn", runtime: "auto", volumes: "/a:/b", "agent.name": "codex" },
  ...{ file: "/a", envFiles: "/a", gatewayCa: "/a", auditLog: "/a", resultFile: "/a", cooldown: "7d" },
  ...{ "agent.tools": "write", "agent.askAbove": "write" },
  ...{ "agent.effort": "high", "agent.attachments": "/a" },
  ...{ signKey: "/a", dockerfile: "/a", tools: "/a" },
};

function fromFlags(args: string[], forWorkflow: boolean) {
  const command = addRunFlags(addAgentFlags(new Command().exitOverride()), { forWorkflow });
  const flags = command.parse(args, { from: "user" }).opts();
  return { ...runSpecOf(flags), agent: agentRequestOf(flags, []) };
}

function fromFile(path: string, value: unknown) {
  const file = {
    apiVersion: "harness/v1",
    kind: "Harness",
    metadata: { name: "demo" },
    spec: { setup: { command: "x" } },
  };
  const keys = path.split(".");
  keys.slice(0, -1).reduce((section, key) => Object.assign(section, { [key]: section[key] ?? {} })[key], file)[
    keys.at(-1)
  ] = value;
  return load(JSON.stringify(file)).spec;
}

async function planned(name, spec, session = false) {
  const caller = {
    runId: "run",
    cwd: scratchFolder(),
    env: { HOME: scratchFolder() },
    terminal: false,
    stdin: false,
  };
  const facts = await gatherFacts(spec, { ...caller, session });
  return plan(spec, facts, { name, description: name, bridgesToMachine: false, rootless: false }).plan;
}

describe("the table of options", () => {
  it("gives a flag to all but these, which say why they have none", () => {
    expect(ROWS.filter(({ row }) => typeof row.flag === "string").map(({ name }) => name)).toEqual([
      ...["agent", "command", "workspace", "payloads", "keepAs", "restart", "target", "agent.args"],
      ...["agent.maxTokens", "agent.budgetUsd"],
    ]);
  });

  it.each(ROWS.filter(({ row }) => typeof row.flag !== "string"))(
    "reads $name alike from its flag and from harness.yaml, as a value that the library takes",
    ({ key, name, row, ofAgent }) => {
      const takesValue = row.flag[0].includes("<");
      const written = takesValue ? (WRITTEN[name] ?? "7") : String(!row.flag[0].includes("--no-"));
      const pick = (spec) => (ofAgent ? spec.agent : spec)[key];
      const flagged = fromFlags([nameOf(row), ...(takesValue ? [written] : [])], row.forWorkflow ?? false);
      const filed = pick(fromFile(row.key[0], key === "env" ? { A: "b" } : written));
      expect(filed).toBeDefined();
      // A file's volumes are parsed at once, because their paths start at its folder.
      if (key === "volumes")
        expect([pick(flagged), filed]).toMatchObject([[written], [{ source: "/a", target: "/b" }]]);
      else expect(pick(flagged)).toEqual(filed);
      checkKeys(flagged);
      const mistyped = { [key]: Symbol() };
      expect(() => checkKeys(ofAgent ? { agent: mistyped } : mistyped)).toThrow(`"${key}" must be`);
    },
  );

  it("locks a run by each locking option, even by an empty list of what is allowed", () => {
    const lists = [{ egress: [] }, { allowRequests: [] }, { git: [] }, { secrets: ["A@a.test"] }, { setupEgress: [] }];
    expect(
      [...lists, { egressMode: "learn" }, { hideKeys: true }, { cooldown: "7d" }].filter((spec) => !isLocked(spec)),
    ).toEqual([]);
    expect(
      [{}, { secrets: [] }, { hideKeys: false }, { egress: undefined }, { maxUpload: ["1MB"] }].filter(isLocked),
    ).toEqual([]);
  });

  it("says which options sessions and the standalone gateway do not take", () => {
    expect(Object.keys(OPTIONS).filter((key) => !keysTakenBy("sessions").includes(key))).toEqual([
      ...["agent", "command", "entrypoint", "workspace", "from", "file", "keepAs", "restart", "target"],
      ...["detach", "timeoutMs", "maxTokens", "budgetUsd", "prices", "meter", "name", "auditLog", "resultFile"],
    ]);
    expect(keysTakenBy("gateway")).toEqual([
      "egress",
      "allow",
      "egressMode",
      "maxUpload",
      "upstreamProxy",
      "gatewayCa",
      "auditLog",
      "otlp",
      "signKey",
    ]);
  });
});

describe("limits", () => {
  const resourcesOf = async (spec) => (await planned("docker", { ...spec, agent: undefined })).resources;

  it.each([
    ["512m", 2 ** 29],
    ["512MB", 2 ** 29],
    ["1.5G", 1.5 * 2 ** 30],
    ["2 GiB", 2 ** 31],
    ["6291456", 6 * 2 ** 20],
  ])("reads the memory %s in 1,024s, from a flag, a file and the library", async (memory, memoryBytes) => {
    const specs = [
      fromFlags(["--memory", memory], false),
      fromFile("spec.sandbox.memory", memory),
      { memory },
      { memory: memoryBytes },
    ];
    for (const spec of specs) expect(await resourcesOf({ memory: spec.memory })).toEqual({ memoryBytes });
  });

  it("plans those that are given, and no others", async () => {
    expect(await resourcesOf({})).toBeUndefined();
    expect(await resourcesOf({ maxProcesses: 64 })).toEqual({ maxProcesses: 64 });
  });

  it.each([
    ...["512", "0", "-1g", "lots", "1e9", "2gg", "99999999t"].map((written) => ["memory", written]),
    ...["0", "0.001", "half", "5000"].map((written) => ["cpus", written]),
    ...["0", "1.5", "-1", "0x10", "4000001"].map((written) => ["maxProcesses", written]),
  ])("refuses the %s %s, and gives the range", async (key, written) => {
    const row = OPTIONS[key];
    await expect(resourcesOf(fromFlags([`${nameOf(row)}=${written}`], false))).rejects.toThrow(
      `${nameOf(row)} must be a`,
    );
    expect(() => fromFile(row.key[0], written)).toThrow(`harness.yaml:1: ${row.key[0]} must be a`);
  });

  it.each([{ memory: 512 }, { memory: "2 gigs" }, { memory: Infinity }, { maxProcesses: Number.NaN }])(
    "refuses %o from the library",
    (spec) => expect(resourcesOf(spec)).rejects.toMatchObject({ code: "invalid-input" }),
  );
});

describe("what a runtime can do", () => {
  it.each([
    ["bubblewrap", { keepAs: "kept" }, "cannot keep a sandbox"],
    ["bubblewrap", { egress: [], gatewayNetwork: "outer" }, "--gateway-network"],
    ["bubblewrap", { network: "host" }, "--network"],
    ["apple", { egress: ["none"] }, "cannot lock a run (--egress"],
    ["apple", { network: "host" }, "cannot share this machine's network (--network"],
    ["apple", { setup: "true" }, "--setup"],
    ["apple", { keepAs: "kept" }, "cannot keep a sandbox"],
    ["kubernetes", { maxProcesses: 9 }, "cannot limit the number of processes (--max-processes"],
    ["docker", { target: {} }, "cannot run in a cluster"],
  ])("%s refuses %j in the plan", async (name, spec, message) => {
    await expect(planned(name, spec)).rejects.toMatchObject({
      code: "unsupported",
      message: expect.stringContaining(message),
    });
  });

  it.each(["apple", "kubernetes"])("%s refuses a session in the plan", async (name) => {
    await expect(planned(name, {}, true)).rejects.toThrow("cannot open sessions");
  });

  it("is all that code outside src/runtimes knows of one", () => {
    const src = join(import.meta.dirname, "../../src");
    const names = RUNTIME_NAMES.join("|");
    const naming = new RegExp(`"(${names})"|from "[^"]*runtimes/(${names})/`);
    const files = readdirSync(src, { recursive: true }).filter((file) => /^(?!runtimes).*\.ts$/.test(file));
    expect(files.length).toBeGreaterThan(100);
    expect(files.filter((file) => naming.test(readFileSync(join(src, file), "utf8")))).toEqual([]);
  });
});
