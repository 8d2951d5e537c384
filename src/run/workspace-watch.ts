/** What a run does about the user's files, from just before its sandbox is built until that is gone. */
import { setTimeout } from "node:timers/promises";
import { can } from "../runtimes/catalog.js";
import { Guards } from "../workspace/direct/guards.js";
import type { WatchListener } from "../workspace/direct/watch.js";
import { findExposures } from "../workspace/exposures.js";
import type { ReadyRun } from "./preflight.js";

/** How long a sandbox that is ready waits for git's answers. A long history is reported when it has been read. */
const PATIENCE_MS = 300;

export class WorkspaceWatch {
  readonly #guards: Guards | undefined;
  readonly #told: Promise<void>;

  constructor({ facts, plan, review }: ReadyRun, listener: WatchListener) {
    const { guardedPaths } = facts;
    const place = { workspace: facts.workspace.mount.source, env: facts.env };
    // A pod works on a copy, so it has no mount to lose.
    if (!can(plan.runtime, "cluster")) {
      const isDirect = review.listsChanges;
      this.#guards = new Guards({ ...facts, ...place, mounts: plan.mounts, isDirect }, listener);
    }
    const exposures = findExposures({
      ...place,
      workspace: facts.draft?.project ?? place.workspace,
      hidden: guardedPaths.filter(({ kind }) => kind === "secret").map(({ path }) => path),
      given: guardedPaths.filter(({ named }) => named).map(({ path }) => path),
      search: review.envFiles,
      isDraft: facts.draft !== undefined,
    });
    this.#told = exposures.then((notices) => notices.forEach((notice) => void listener.notify(notice)));
  }

  tellExposures(): Promise<void> {
    return Promise.race([this.#told, setTimeout(PATIENCE_MS, undefined, { ref: false })]);
  }

  holds(): boolean {
    return this.#guards?.check() ?? true;
  }

  stopListening(): void {
    this.#guards?.stopListening();
  }

  async finish(): Promise<void> {
    await Promise.all([this.#guards?.finish(), this.#told]);
  }
}
