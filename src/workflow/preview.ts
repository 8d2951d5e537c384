/** Plans the run that a workflow file describes, without starting it. */
import { newRunId } from "../audit/store.js";
import { HarnessError } from "../errors.js";
import { chooseRuntime, requestedRuntime } from "../plan/choose-runtime.js";
import { gatherFacts, type HostFacts, specInForce } from "../plan/facts.js";
import { type PlannedRun, plan } from "../plan/plan.js";
import { can, ENGINE } from "../runtimes/catalog.js";
import type { RuntimeFacts } from "../runtimes/runtime.js";
import type { VariableMask } from "../spec/file/variables.js";
import type { RunSpec } from "../spec/spec.js";
import { withLine } from "./entries.js";
import { type LoadOptions, type Workflow, WorkflowLoader } from "./load.js";
import { layOutSource, type SourceLayout } from "./source/layout.js";

/** What `apply` would do. It holds real secrets: see `viewOf` for what may be shown. */
export interface Preview extends PlannedRun, Pick<Workflow, "writtenEnv" | "origins"> {
  spec: RunSpec;
  facts: HostFacts;
  layout?: SourceLayout;
  mask: VariableMask;
}

/** Clones nothing and changes nothing. */
export async function previewWorkflow(file: string, options: LoadOptions): Promise<Preview> {
  const loader = new WorkflowLoader(file, options);
  const { cwd, env, attach = false } = options;
  let workflow: Workflow | undefined;
  try {
    workflow = loader.load();
    const { spec: loaded, writtenEnv, origins, source } = workflow;
    const runId = newRunId();
    const layout = layOutSource(source, loaded, runId, env);
    const spec = layout?.spec ?? loaded;
    const futureFolder = layout?.checkout.files;
    const facts = await gatherFacts(spec, { runId, cwd, env, terminal: attach, stdin: attach, futureFolder });
    const { runtime, notice } = await findRuntime(specInForce(spec, facts), options);
    const planned = plan(spec, facts, runtime);
    const notices = notice ? [notice, ...planned.notices] : planned.notices;
    return {
      ...planned,
      notices,
      spec: specInForce(spec, facts),
      writtenEnv,
      origins,
      facts,
      layout,
      mask: loader.mask,
    };
  } catch (error) {
    throw loader.mask.error(await withLine(error, workflow?.entries ?? [], env));
  }
}

/** The runtime that `apply` would use. A plan is also made on machines that lack it, and then says what it assumed. */
async function findRuntime(spec: RunSpec, { env }: LoadOptions): Promise<{ runtime: RuntimeFacts; notice?: string }> {
  const requested = requestedRuntime(spec, env);
  const name = requested === "auto" ? ENGINE : requested;
  const bridgesToMachine = name === ENGINE && process.platform === "linux";
  const assumed = { name, description: name, bridgesToMachine, rootless: false };
  // Nothing in a plan depends on which cluster it goes to.
  if (can(name, "cluster")) return { runtime: assumed };
  try {
    const { runtime, notice } = await chooseRuntime(spec, env);
    return { runtime: runtime.facts, notice };
  } catch (error) {
    if (!(error instanceof HarnessError) || error.code === "invalid-input") throw error;
    const how = bridgesToMachine ? ", running as root on this machine" : "";
    return { runtime: assumed, notice: `This plan assumes the ${name} runtime${how}. ${error.message}` };
  }
}
