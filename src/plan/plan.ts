import { posix } from "node:path";
import { type AgentPlan, planAgent } from "../agents/plan.js";
import { EMPTY_AUTO } from "../egress/list.js";
import { credentialsOf, PROVIDERS } from "../egress/providers.js";
import { HarnessError, invalidInput } from "../errors.js";
import { isWithin } from "../host/paths.js";
import type { Mount, Plan, Program, SandboxFile } from "../runtimes/plan.js";
import type { RuntimeFacts } from "../runtimes/runtime.js";
import { isLocked, type RunSpec } from "../spec/spec.js";
import type { HostFacts } from "./facts.js";
import { checkSize } from "./input/program-size.js";
import { withPlaceholders } from "./input/secrets.js";
import { planMounts } from "./mounts.js";
import { planNetwork } from "./network.js";
import { planPod } from "./pod.js";
import { planMain, planSetup } from "./programs.js";

export interface PlannedRun {
  plan: Plan & { main: Program };
  agent?: AgentPlan;
  /** What the user is told before the sandbox starts. */
  notices: string[];
}

/** Makes every choice about a run. Pure: it reads nothing but its arguments, and changes nothing. */
export function plan(spec: RunSpec, facts: HostFacts, runtime: RuntimeFacts): PlannedRun {
  refuseClusterOptions(spec, runtime);
  const variables = withPlaceholders(facts.variables, facts.egress.config.secrets);
  const agent = planAgentOf(spec, facts, variables);
  const lacksKey = agent?.lacksKey ?? false;
  const pod = runtime.name === "kubernetes" ? planPod(spec, facts, agent) : undefined;
  const { network, notices: networkNotices } = planNetwork({ spec, facts, runtime, model: agent?.model, lacksKey });
  const wanted = [facts.workspace.mount, ...(agent?.mounts ?? []), ...facts.volumes];
  const { mounts, notices: mountNotices } = planMounts(wanted, facts.guardedPaths);
  // The agent's own notice gives the cause of an empty `auto`.
  const warnings = [...facts.egress.list.warnings, ...facts.setupList.warnings].filter(
    (warning) => !lacksKey || warning !== EMPTY_AUTO,
  );
  return {
    plan: {
      runId: facts.runId,
      runtime: runtime.name,
      software: spec.image
        ? { kind: "image", image: spec.image }
        : { kind: "agent", agent: agent?.agent ?? "shell", verify: spec.verify ?? true },
      user: userOf(facts, runtime),
      mounts,
      files: [
        // A file that the user mounts wins over one that is generated for the agent.
        ...(agent?.files ?? []).filter((file) => !mountHolding(file, facts.volumes)),
        ...(spec.payloads ?? []).map((payload) => checkPayload(payload, mounts)),
      ],
      network,
      setup: spec.setup === undefined ? undefined : checkSize(planSetup(spec.setup, spec.workdir)),
      main: checkSize(planMain(spec, facts, variables, agent)),
      keepAs: spec.keepAs,
      target: spec.target,
      restart: spec.restart,
      pod,
    },
    agent,
    notices: [...new Set([...warnings, ...networkNotices, ...mountNotices, ...(agent?.notices ?? [])])],
  };
}

function refuseClusterOptions({ target, restart }: RunSpec, { name }: RuntimeFacts): void {
  const option = (target && "target") || (restart === "always" && "restart: always");
  if (!option || name === "kubernetes") return;
  throw new HarnessError("unsupported", `"${option}" has a meaning only on Kubernetes, and this run is on ${name}.`, {
    fix: "Use the kubernetes runtime, or leave it out.",
  });
}

function planAgentOf(spec: RunSpec, facts: HostFacts, variables: Record<string, string>): AgentPlan | undefined {
  if (!spec.agent || !facts.agent) return undefined;
  const { terminal, stdin } = facts;
  const named = [...Object.keys(spec.env ?? {}), ...facts.egress.config.secrets.map(({ name }) => name)];
  const namesKey = PROVIDERS.flatMap(credentialsOf).some((name) => named.includes(name));
  const offersKeys = Boolean(spec.envFiles?.length) || namesKey;
  const input = { request: spec.agent, variables, offersKeys, terminal, pipedStdin: stdin, locked: isLocked(spec) };
  return planAgent(input, facts.agent);
}

/** The user whose files the sandbox's new files should be. */
function userOf({ invoker, workspace }: HostFacts, runtime: RuntimeFacts): Plan["user"] {
  if (runtime.rootless) return { uid: 0, gid: 0 };
  return invoker.uid === 0 ? workspace.owner : invoker;
}

function checkPayload(payload: SandboxFile, mounts: Mount[]): SandboxFile {
  if (!posix.isAbsolute(payload.path)) {
    throw invalidInput(`A payload cannot go to "${payload.path}".`, "Give an absolute path, such as /tmp/input.txt.");
  }
  const file = { ...payload, path: posix.normalize(payload.path) };
  const mount = mountHolding(file, mounts);
  if (!mount) return file;
  throw invalidInput(
    `The payload ${file.path} would be written to your own files, through the mount at ${mount.target}.`,
    "Choose a path outside the mounts.",
  );
}

function mountHolding(file: SandboxFile, mounts: Mount[]): Mount | undefined {
  return mounts.find(({ target }) => isWithin(target, file.path));
}
