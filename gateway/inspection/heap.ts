import { NEWEST_TESTED_NODE } from "../streams/handle-wire.js";

/** A change of V8's flags makes it refuse saved bytecode, so this waits until harness has loaded its parts. */
const AFTER_START_MS = 1000;
export const HEAP_FLAG = "--heap-growing-percent=400";

/**
 * Node's TLS and HTTP allocate a new buffer at each step, and V8 counts dead buffers against its small heap. A download
 * would start a full collection every 30 ms, which takes a third of the gateway's time. A higher limit prevents that.
 */
export function raiseHeapLimit(): void {
  // V8 prints a complaint about a flag that it does not know.
  if (Number.parseInt(process.versions.node, 10) > NEWEST_TESTED_NODE) return;
  const raise = async (): Promise<void> => (await import("node:v8")).setFlagsFromString(HEAP_FLAG);
  setTimeout(raise, AFTER_START_MS).unref();
}
