import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv } from "ajv";
import { Command } from "commander";
import { expect, it } from "vitest";
import { parse } from "yaml";
import type { AgentRequest } from "../../src/agents/request.js";
import { addAgentFlags, addRunFlags, agentRequestOf, runSpecOf } from "../../src/cli/run-flags.js";
import { OPTIONS } from "../../src/spec/options.js";
import type { LoadedSpec } from "../../src/spec/spec.js";
import { jsonSchema } from "../../src/workflow/format.js";
import { CHECKOUT } from "../support/lab.js";
import { load, ref, workflow } from "./files.js";

const EVERYTHING = workflow(`sandbox:
  runtime: docker
  isolation: gvisor
  image: node:24
  dockerfile: Dockerfile
  devcontainer: true
  tools: [~/sdk]
  verify: false
  entrypoint: /bin/env
  workspace: work
  draft: true
  from: earlier
  file: work/one.txt
  mountEntireHome: true
  workdir: /workspace/app
  volumes: [./data:/data:ro, {source: ~/cache, target: /cache, options: [z]}]
  hide: ["*.pem"]
  network: backend
  ports: [8080:80]
  forward: [5432]
  keep: true
  restart: always
  memory: 2g
  cpus: 1.5
  maxProcesses: 200
agent:
  type: codex
  prompt: go
  model: m
  modelUrl: http://localhost:1/v1
  local: true
  args: [--depth, 3]
  resume: abc
  fork: true
  effort: high
  tools: run
  askAbove: write
  maxTurns: 9
  attachments: [notes.md]
  ephemeral: true
  skills: false
  contextFiles: false
  json: true
  maxTokens: 5000
  budgetUsd: 2.50
command: [make, test]
egress:
  allow: [a.example.com, "@lists/team.txt"]
  alsoAllow: c.example.com
  mode: ask
  requests: [GET b.example.com/**]
  git: [github.com/acme/app:agent/*]
  cooldown: 7d
  cooldownExcept: [left-pad]
  maxUpload: [1MB]
  upstreamProxy: none
  gatewayNetwork: outer
  gatewayCa: ca.pem
env: {LEVEL: 1}
envFiles: [.env]
secrets: [TOKEN@a.example.com]
hideKeys: true
payloads: [{path: /tmp/run.sh, file: run.sh, mode: 0700}]
setup: {command: make deps, egress: [preset:npm]}
timeout: 1h30m
budget: {maxTokens: 9000, usd: 4, prices: ["m=1,2"], meter: llm.example.com}
detach: yes
output: {auditLog: out/audit.jsonl, otlp: "http://otel.example.com", signKey: sign.pem, resultFile: out/result.json, quiet: true}
target: {context: lab, namespace: agents}`);

const loadEverything = () => load(EVERYTHING, { env: { HOME: "/home/u" } }, { "run.sh": "true" });

it("has a place for every key of a RunSpec and of an AgentRequest", () => {
  const { spec, folder, quiet } = loadEverything();
  // A new key stops these two from compiling until the file above says it.
  const agent: Required<AgentRequest> = {
    ...{ name: "codex", prompt: "go", model: "m", modelUrl: "http://localhost:1/v1", local: true, resume: "abc" },
    ...{ args: ["--depth", "3"], ephemeral: true, skills: false, contextFiles: false, json: true },
    ...{ maxTokens: 5000, budgetUsd: 2.5, fork: true, effort: "high", attachments: [`${folder}/notes.md`] },
    ...{ tools: "run", askAbove: "write", maxTurns: 9 },
  };
  const expected: Required<
    Omit<LoadedSpec, "seed" | "probePort" | "mountsOnlyScratch" | "trustedPaths" | "subfolder">
  > = {
    ...{ name: "demo", agent, command: ["make", "test"], entrypoint: "/bin/env", timeoutMs: 5_400_000 },
    detach: true,
    ...{ otlp: "http://otel.example.com", signKey: `${folder}/sign.pem` },
    ...{ dockerfile: `${folder}/Dockerfile`, devcontainer: true, tools: ["/home/u/sdk"] },
    hide: ["*.pem"],
    allow: ["c.example.com"],
    ...{ maxTokens: 9000, budgetUsd: 4, prices: ["m=1,2"], meter: ["llm.example.com"] },
    ...{ runtime: "docker", image: "node:24", verify: false, keepAs: "demo", restart: "always" },
    ...{ workspace: `${folder}/work`, file: `${folder}/work/one.txt`, mountEntireHome: true },
    ...{ draft: true, from: "earlier" },
    ...{ workdir: "/workspace/app", network: "backend", ports: ["8080:80"], forward: ["5432"], isolation: "gvisor" },
    ...{ envFiles: [`${folder}/.env`], env: { LEVEL: "1" }, secrets: ["TOKEN@a.example.com"], hideKeys: true },
    ...{ egress: ["a.example.com", `@${folder}/lists/team.txt`], egressMode: "ask", maxUpload: ["1MB"] },
    ...{ allowRequests: ["GET b.example.com/**"], git: ["github.com/acme/app:agent/*"], upstreamProxy: "none" },
    ...{ cooldown: "7d", cooldownExcept: ["left-pad"] },
    ...{ gatewayNetwork: "outer", gatewayCa: `${folder}/ca.pem`, setup: "make deps", setupEgress: ["preset:npm"] },
    ...{ auditLog: `${folder}/out/audit.jsonl`, resultFile: `${folder}/out/result.json` },
    ...{ memory: 2 ** 31, cpus: 1.5, maxProcesses: 200 },
    target: { context: "lab", namespace: "agents" },
    volumes: [
      { source: `${folder}/data`, target: "/data", readOnly: true, options: [] },
      { source: "/home/u/cache", target: "/cache", options: ["z"] },
    ],
    payloads: [{ path: "/tmp/run.sh", content: Buffer.from("true"), mode: 0o700 }],
    notices: [],
    configFiles: [`${folder}/harness.yaml`, `${folder}/run.sh`],
    payloadFiles: [`${folder}/run.sh`],
  };
  expect(spec).toEqual(expected);
  expect(quiet).toBe(true);
  expect(Object.keys(spec).sort()).toEqual([...Object.keys(OPTIONS), "configFiles", "payloadFiles", "notices"].sort());
  expect(Object.keys(agent).sort()).toEqual([...Object.keys(agentRequestOf({}, [])), "maxTokens", "budgetUsd"].sort());
});

it("has no flag that says something outside those keys, but --quiet and --no-defaults", () => {
  const { options } = addRunFlags(addAgentFlags(new Command()));
  const saidBy = (flags: object) => JSON.stringify([runSpecOf(flags), agentRequestOf(flags, [])]);
  const silent = options.filter((option) => saidBy({ [option.attributeName()]: !option.negate }) === saidBy({}));
  expect(silent.map(({ long }) => long)).toEqual(["--quiet", "--no-defaults"]);
});

it("ships the current JSON Schema (to renew it, run this test with -u)", async () => {
  const text = `${JSON.stringify(jsonSchema(), null, 2)}\n`;
  await expect(text).toMatchFileSnapshot(join(CHECKOUT, "schemas/harness.schema.json"));
});

it("lets an editor accept and refuse what the loader does", () => {
  const validate = new Ajv({ strict: false }).compile(jsonSchema());
  const isValid = (text: string) => validate(parse(text));
  const examples = readdirSync(join(CHECKOUT, "examples")).filter((name) => name.endsWith(".yaml"));
  for (const text of [EVERYTHING, ...examples.map((name) => readFileSync(join(CHECKOUT, "examples", name), "utf8"))]) {
    expect(isValid(text), JSON.stringify(validate.errors)).toBe(true);
  }
  expect(isValid(workflow({ agent: { type: ref("AGENT") }, egress: { allow: "a.example.com" }, timeout: 90 }))).toBe(
    true,
  );
  for (const spec of [{ egres: {} }, { agent: { type: "nobody" } }, { source: {} }, { payloads: "x" }]) {
    expect(isValid(workflow(spec)), JSON.stringify(spec)).toBe(false);
  }
  expect(isValid("kind: Harness\nmetadata: {name: demo}\nspec: {}")).toBe(false);
});
