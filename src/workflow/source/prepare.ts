import { existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { listRuns } from "../../audit/store.js";
import { HarnessError, invalidInput } from "../../errors.js";
import { foldersOf } from "../../host/environment.js";
import type { SettledOptions } from "../../run/options.js";
import { SANDBOX_WORKSPACE } from "../../runtimes/plan.js";
import { clone } from "../../workspace/clone/clone.js";
import { fingerprint } from "../../workspace/clone/fingerprint.js";
import type { DraftInUse } from "../../workspace/draft/use.js";
import { WORKSPACE_MODULES } from "../../workspace/modules.js";
import { writePayload } from "../payloads.js";
import type { SourceLayout } from "./layout.js";
import type { Source } from "./source.js";

export interface PreparedSource {
  /** Absent when nothing was cloned. */
  commit?: string;
  /** The clone, as `diff` and `accept` know it. */
  draft?: DraftInUse;
  /** Call once the sandbox is gone. It removes the checkout only if that loses nothing. */
  release(outcome: { failed: boolean }): void;
}

type Context = Pick<SettledOptions, "env" | "onNotice"> & { runId: string };

export async function prepareSource(
  layout: SourceLayout,
  context: Context,
  signal: AbortSignal,
): Promise<PreparedSource> {
  const { checkout, source, spec } = layout;
  const where = `${join(checkout.files, source?.path ?? SANDBOX_WORKSPACE)}. \`harness delete ${checkout.id}\` removes it.`;
  const announceKept = (): void => context.onNotice(`The clone is kept with the sandbox, in ${where}`);
  const use = async (isFresh: boolean): Promise<DraftInUse | undefined> => {
    const run = { ...context, id: checkout.id, name: spec.name, pinned: spec.keepAs !== undefined, isFresh, signal };
    return source && (await WORKSPACE_MODULES.clone()).useClone({ ...run, source });
  };
  if (source && existsSync(checkout.folder)) {
    return { commit: takeUp(source, layout, context), draft: await use(false), release: announceKept };
  }

  const commit = await create(layout, context, signal);
  if (source && commit) context.onNotice(`Cloned ${source.repo} at ${commit}.`);
  const untouched = fingerprint(checkout.files);
  const draft = await (commit ? use(true) : undefined)?.catch((error: unknown) => {
    checkout.remove();
    throw error;
  });
  return {
    commit,
    draft,
    release({ failed }) {
      if (spec.keepAs && !failed) announceKept();
      else if (fingerprint(checkout.files) === untouched) checkout.remove();
      else context.onNotice(`The run changed files, so its ${source ? "clone" : "workspace"} is kept in ${where}`);
    },
  };
}

async function create(
  { checkout, source, spec, payloads }: SourceLayout,
  { env }: Context,
  signal: AbortSignal,
): Promise<string | undefined> {
  const path = source?.path ?? SANDBOX_WORKSPACE;
  mkdirSync(dirname(checkout.folder), { recursive: true });
  // Of two runs that start at once under one name, this lets only the first go on.
  mkdirSync(checkout.folder, { mode: 0o700 });
  try {
    for (const folder of [SANDBOX_WORKSPACE, path]) mkdirSync(join(checkout.files, folder), { recursive: true });
    // A Deployment clones for itself, onto its volume.
    const clonesHere = source && spec.restart !== "always";
    const commit = clonesHere ? await clone(source, join(checkout.files, path), env, signal) : undefined;
    for (const payload of payloads) writePayload(checkout.files, payload);
    if (source && commit) checkout.write({ name: spec.name, repo: source.repo, ref: source.ref, path, commit });
    return commit;
  } catch (error) {
    checkout.remove();
    throw error;
  }
}

/** A kept sandbox goes on with its clone as it left it. */
function takeUp(source: Source, { checkout, payloads }: SourceLayout, { env, onNotice }: Context): string {
  const record = checkout.read();
  const user = listRuns(foldersOf(env)).find((run) => run.live && checkout.isUsedBy(run));
  if (user) {
    throw new HarnessError("unavailable", `The sandbox ${checkout.id} is in use by run ${user.id}.`, {
      fix: "Wait for it to end, or use another name.",
    });
  }
  if (record?.repo !== source.repo || record.ref !== source.ref || record.path !== source.path) {
    throw invalidInput(
      `The sandbox ${checkout.id} was kept with ${record ? "another source" : "a clone that is not finished"}.`,
      `Save what you need from ${checkout.files}, then run \`harness delete ${checkout.id}\`.`,
    );
  }
  for (const payload of payloads) writePayload(checkout.files, payload);
  onNotice(`Going on with the kept clone of ${source.repo}, made at ${record.commit}.`);
  return record.commit;
}
