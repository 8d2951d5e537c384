import { newRunId } from "../audit/store.js";
import { HarnessError } from "../errors.js";
import { refuseEngineOptions, requestedRuntime } from "../plan/choose-runtime.js";
import { gatherFacts, type HostFacts } from "../plan/facts.js";
import { type PlannedRun, plan } from "../plan/plan.js";
import type { RuntimeFacts } from "../runtimes/runtime.js";
import type { RunSpec } from "../spec/spec.js";
import type { Concealer } from "./concealer.js";
import { type LoadOptions, type Workflow, WorkflowLoader } from "./load.js";
import { type Placement, place } from "./source/placement.js";

/** What `apply` would do. It holds real secrets: see `viewOf` for what may be shown. */
export interface Preview extends PlannedRun, Pick<Workflow, "writtenEnv"> {
  spec: RunSpec;
  facts: HostFacts;
  placement?: Placement;
  concealer: Concealer;
}

/** Asks no engine, clones nothing and changes nothing. */
export async function previewWorkflow(file: string, options: LoadOptions): Promise<Preview> {
  const loader = new WorkflowLoader(file, options);
  const { cwd, env, attach = false } = options;
  try {
    const { spec: loaded, writtenEnv, source } = loader.load();
    const runId = newRunId();
    const placement = place(source, loaded, runId, env);
    const spec = placement?.spec ?? loaded;
    const futureFolder = placement?.checkout.files;
    const facts = await gatherFacts(spec, { runId, cwd, env, terminal: attach, stdin: attach, futureFolder });
    const planned = plan(spec, facts, assumeRuntime(spec, options));
    return { ...planned, spec, writtenEnv, facts, placement, concealer: loader.concealer };
  } catch (error) {
    throw loader.concealer.error(error);
  }
}

/** `auto` is taken to find Docker, installed in the way that is usual for this system. */
function assumeRuntime(spec: RunSpec, { env }: LoadOptions): RuntimeFacts {
  const requested = requestedRuntime(spec, env);
  const name = requested === "auto" ? "docker" : requested;
  if (name === "bubblewrap") refuseEngineOptions(spec, "the bubblewrap runtime has none");
  if (spec.keepAs && (name === "bubblewrap" || name === "apple")) {
    throw new HarnessError("unsupported", `The ${name} runtime cannot keep a sandbox.`, {
      fix: "Use Docker, or leave sandbox.keep out.",
    });
  }
  return {
    name,
    description: name,
    bridgesToMachine: name === "docker" && process.platform === "linux",
    rootless: false,
  };
}
