import { check } from "../doctor/check.js";
import { type Diagnosis, diagnose } from "../doctor/diagnose.js";
import { type RunOptions, withDefaults } from "../run/options.js";
import { findOnRemote } from "../workspace/clone/clone.js";
import { WorkflowLoader } from "./load.js";
import { layOutSource } from "./source/layout.js";

/** The doctor's findings for the run that a file describes. Its source is asked for the ref, and not cloned. */
export async function diagnoseWorkflow(file: string, runOptions: RunOptions): Promise<Diagnosis> {
  const options = withDefaults(runOptions);
  const loader = new WorkflowLoader(file, options);
  try {
    const { spec, source } = loader.load();
    const layout = layOutSource(source, spec, "doctor", options.env);
    const diagnosing = diagnose(layout?.spec ?? spec, options, layout?.checkout.files);
    if (!source) return loader.mask.data(await diagnosing);
    const [{ ok, machine, ...diagnosis }, remote] = await Promise.all([
      diagnosing,
      check("source", () => findOnRemote(source, options.env, options.signal)),
    ]);
    return loader.mask.data({ ...diagnosis, ok: ok && remote.status !== "failed", machine: [...machine, remote] });
  } catch (error) {
    throw loader.mask.error(error);
  }
}
