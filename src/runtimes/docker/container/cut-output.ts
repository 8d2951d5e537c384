import type { Engine } from "../engine/engine.js";
import { CONNECTION_CUT } from "../engine/greeting.js";

/**
 * A connection that is cut between two frames looks like the end of the output. But Docker ends that only once it
 * holds the program to have stopped. Podman may end it a moment before, so there the two cannot be told apart.
 */
export async function confirmOutputEnd({ traits }: Engine, isRunning: () => Promise<boolean>): Promise<void> {
  if (!traits.podman && (await isRunning())) throw new Error(CONNECTION_CUT);
}
