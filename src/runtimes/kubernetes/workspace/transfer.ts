/** A pod has no host mounts. It gets a copy of the plan's folders, and they get its changes at the end. */
import { mkdtempSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { pack } from "tar-stream";
import { HarnessError, messageOf } from "../../../errors.js";
import { printable } from "../../../host/quoting.js";
import { type Guards, mirror, statsOf } from "../../../workspace/transfer/mirror.js";
import { packFiles } from "../../../workspace/transfer/pack.js";
import { kubectlFailure, type PodLink } from "../kubectl.js";
import { LAST_ENTRY } from "../manifests/scripts.js";
import { CONTAINER, copiedMounts } from "../manifests/workload.js";
import type { ClusterPlan } from "../supported.js";
import { type Download, download } from "./download.js";

const SHOWN_REMARKS = 10;

export async function sendFiles(link: PodLink, plan: ClusterPlan, signal: AbortSignal): Promise<void> {
  const archive = pack();
  const packing = packFiles(archive, copiedMounts(plan), plan.files, LAST_ENTRY);
  packing.catch((error) => archive.destroy(error));
  const result = await link.kubectl.feed(link.attach(CONTAINER.files), Readable.from(archive), signal);
  if (!result.succeeded) throw kubectlFailure("send the workspace to the pod", result);
  await packing.catch((error) => {
    throw new HarnessError("sandbox-failed", `The pod did not get the whole workspace: ${printable(messageOf(error))}`);
  });
}

/** The plan's folders change only once the whole archive has arrived. */
export async function fetchFiles(
  { link, isHeld }: Pick<Download, "link" | "isHeld">,
  plan: ClusterPlan,
  notify: (message: string) => void,
): Promise<void> {
  const mounts = copiedMounts(plan);
  const tops = mounts.map(({ target }) => target.slice(1));
  // Beside the folders, so that files can be moved into them.
  const staging = mkdtempSync(join(dirname(mounts[0]?.source ?? ""), ".incoming-"));
  try {
    const remarks = await download({ link, tops, root: staging, isHeld });
    const guards = guardsOf(plan);
    for (const { source, target } of mounts) await mirror(join(staging, target), source, guards);
    for (const remark of remarks.slice(0, SHOWN_REMARKS)) notify(printable(remark));
    if (remarks.length > SHOWN_REMARKS) notify(`${remarks.length - SHOWN_REMARKS} more were renamed or left out.`);
  } catch (error) {
    throw new HarnessError("sandbox-failed", `The workspace could not be copied back: ${printable(messageOf(error))}`);
  } finally {
    rmSync(staging, { recursive: true, force: true });
  }
}

function guardsOf({ mounts }: ClusterPlan): Guards {
  const inodes = (readOnly: boolean): Set<number> =>
    new Set(
      mounts.flatMap((mount) =>
        mount.kind === "bind" && mount.readOnly === readOnly ? (statsOf(mount.source)?.ino ?? []) : [],
      ),
    );
  return { readOnly: inodes(true), pinned: inodes(false) };
}
