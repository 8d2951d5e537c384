/** Brings folders of a pod to this machine, over a connection that may break. */
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { unpack } from "../../../workspace/transfer/unpack.js";
import { complaintOf } from "../../tool.js";
import type { PodLink } from "../kubectl.js";
import { SEND_FILES } from "../manifests/scripts.js";
import { CONTAINER } from "../manifests/workload.js";
import { newMark, UntilMark } from "../until-mark.js";

export interface Download {
  link: PodLink;
  tops: string[];
  /** Emptied for each try. */
  root: string;
  /** Whether another try could find the files. */
  isHeld(): boolean;
}

/** The pauses fit into the minute that the keeper stays once the CLI's connection is lost. */
const PATIENCE = { silenceMs: 60_000, pausesMs: [1000, 5000, 15_000] };
/** The archive is whole all the same. */
const TAR_SAW_CHANGES = 1;

/** Resolves to remarks for the user. */
export async function download(request: Download, { silenceMs, pausesMs } = PATIENCE): Promise<string[]> {
  for (let tries = 0; ; tries++) {
    const outcome = await attempt(request, silenceMs);
    if ("remarks" in outcome) return outcome.remarks;
    const pause = pausesMs[tries];
    if (pause === undefined || !request.isHeld()) throw new Error(outcome.broken);
    rmSync(request.root, { recursive: true, force: true });
    await sleep(pause);
  }
}

/** Rejects with a fault that another try would meet again. */
async function attempt(
  { link, tops, root }: Download,
  silenceMs: number,
): Promise<{ remarks: string[] } | { broken: string }> {
  const ending = new AbortController();
  const args = link.exec(CONTAINER.keeper, ["sh", "-c", SEND_FILES, "send", ...tops], "--stdin");
  const { child, ended } = link.kubectl.start(args, ending.signal);
  const mark = newMark();
  const archive = child.stdout.pipe(new UntilMark(mark));
  const silence = setTimeout(() => ending.abort(), silenceMs);
  child.stdout.on("data", () => silence.refresh());
  child.stdin.write(`${mark}\n`);
  try {
    const remarks = await unpack(archive, root, tops).catch((error) => {
      if (archive.readableEnded && archive.exitCode === undefined) return [];
      throw error;
    });
    child.stdin.end();
    if (archive.exitCode === 0) return { remarks };
    if (archive.exitCode === TAR_SAW_CHANGES) return { remarks: ["Files changed while they were copied.", ...remarks] };
    const complaint = complaintOf(await ended);
    if (archive.exitCode !== undefined) throw new Error(complaint);
    return {
      broken: ending.signal.aborted ? `nothing arrived for ${silenceMs / 1000} s` : `kubectl ended: ${complaint}`,
    };
  } finally {
    clearTimeout(silence);
    ending.abort();
  }
}
