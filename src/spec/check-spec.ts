import type { AgentRequest } from "../agents/request.js";
import { invalidInput } from "../errors.js";
import type { ClusterTarget, SandboxFile } from "../runtimes/plan.js";
import { checkShapes, type Shapes } from "./shapes.js";
import { isLocked, type LoadedSpec, type RunSpec, type Volume } from "./spec.js";

const SHAPES: Shapes<RunSpec> = {
  command: "list",
  entrypoint: "string",
  agent: "object",
  name: "string",
  runtime: "string",
  image: "string",
  verify: "boolean",
  keepAs: "string",
  target: "object",
  restart: "string",
  workdir: "string",
  workspace: "string",
  file: "string",
  mountEntireHome: "boolean",
  volumes: "array",
  payloads: "array",
  envFiles: "list",
  env: "object",
  network: "string",
  ports: "list",
  setup: "string",
  setupEgress: "list",
  timeoutMs: "number",
  auditLog: "string",
  resultFile: "string",
  egress: "list",
  egressMode: "string",
  allowRequests: "list",
  secrets: "list",
  hideKeys: "boolean",
  maxUpload: "list",
  upstreamProxy: "string",
  gatewayNetwork: "string",
  gatewayCa: "string",
};

const AGENT: Shapes<AgentRequest> = {
  ...{ name: "string", prompt: "string", model: "string", modelUrl: "string", resume: "string", args: "list" },
  ...{ local: "boolean", ephemeral: "boolean", skills: "boolean", contextFiles: "boolean", json: "boolean" },
  ...{ maxTokens: "number", budgetUsd: "number" },
};
const TARGET: Shapes<ClusterTarget> = { context: "string", namespace: "string" };
const VOLUME: Shapes<Volume> = { source: "string", target: "string", readOnly: "boolean", options: "list" };
const PAYLOAD: Shapes<SandboxFile> = { path: "string", content: "any", mode: "number" };

export const SPEC_KEYS: readonly string[] = Object.keys(SHAPES);

const MODES: readonly string[] = ["enforce", "learn", "ask"];
/** The longest delay that a timer can hold, about 24 days. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export function checkSpec({ configFiles: _files, seed: _seed, ...spec }: LoadedSpec): void {
  checkKeys(spec);
  if (spec.egressMode !== undefined && !MODES.includes(spec.egressMode)) {
    throw invalidInput(`There is no egress mode "${spec.egressMode}".`, `Choose from: ${MODES.join(", ")}.`);
  }
  checkTimeout(spec.timeoutMs);
  checkVariables(spec.env);
  if (spec.restart !== undefined && spec.restart !== "never" && spec.restart !== "always") {
    throw invalidInput(`There is no restart policy "${spec.restart}".`, "Choose from: never, always.");
  }
  if (spec.workdir?.startsWith("/") === false) {
    throw invalidInput(
      `The working folder "${spec.workdir}" is not an absolute path.`,
      "Write it like /workspace/app.",
    );
  }
  checkCombinations(spec);
}

export function checkTimeout(timeoutMs: number | undefined): void {
  if (timeoutMs !== undefined && !(timeoutMs > 0 && timeoutMs <= MAX_TIMEOUT_MS)) {
    throw invalidInput("The time limit is out of range.", "Give one above zero and of at most 24 days.");
  }
}

export function checkVariables(variables: Record<string, string> = {}): void {
  for (const [name, value] of Object.entries(variables)) {
    if (/^[^=\0]+$/.test(name) && typeof value === "string" && !value.includes("\0")) continue;
    throw invalidInput(
      `The variable "${name}" cannot be set.`,
      "A name has no =, and a value is a string without NUL.",
    );
  }
}

/** For a spec as a caller of the library gave it. */
export function checkKeys(spec: RunSpec): void {
  checkShapes("A run", spec, SHAPES);
  checkShapes("An agent", spec.agent ?? {}, AGENT);
  checkShapes("A target", spec.target ?? {}, TARGET);
  for (const payload of spec.payloads ?? []) checkShapes("A payload", payload, PAYLOAD, ["path", "content"]);
  for (const volume of spec.volumes ?? []) {
    if (typeof volume !== "string") checkShapes("A volume", volume, VOLUME, ["source", "target"]);
  }
  const [empty] = Object.entries(spec).find(([, value]) => typeof value === "string" && value.trim() === "") ?? [];
  if (empty) {
    const flag = empty.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    throw invalidInput(`--${flag} is empty.`, "Give it a value, or leave it out.");
  }
}

function checkCombinations(spec: RunSpec): void {
  if (spec.agent && spec.command?.length && !spec.entrypoint) {
    throw invalidInput("A run has an agent or a command, not both.", "Pass an agent's own arguments as `agent.args`.");
  }
  if (spec.network !== undefined && isLocked(spec)) {
    throw invalidInput(
      "--egress cannot go with --network: a locked sandbox has no network but its own.",
      `To send allowed traffic out through that network, use --gateway-network ${spec.network}.`,
    );
  }
  if (spec.setupEgress?.length && spec.setup === undefined) {
    throw invalidInput("--setup-egress has no set-up command to serve.", "Add --setup COMMAND.");
  }
}
