/** What it means for a program when one of its caller's streams goes away. Runs and sessions share it. */
import type { Readable, Writable } from "node:stream";
import { causeOf, HarnessError } from "../errors.js";
import { isClosed, whenGone } from "../host/outlet.js";
import { cancellation, type Stopper } from "./stopper.js";

/** Kills the program when nobody reads its output any more. Returns the function to call once it has ended. */
export function stopWhenClosed(stdout: Writable, stopper: Stopper): () => void {
  const stop = (): void => stopper.end(cancellation("SIGPIPE"), "SIGKILL");
  const release = whenGone(stdout, stop);
  if (isClosed(stdout)) stop();
  return () => {
    // A file whose last write has failed tells its listeners only once it is closed.
    if (isClosed(stdout)) stop();
    else release();
  };
}

/**
 * The program took a fault in its input for the end, so its exit code says nothing of the whole. This process's own
 * stdin is left out: `nohup` and a terminal that hangs up end it with a fault.
 */
export function requireWholeInput(stdin: Readable | undefined): void {
  if (!stdin?.errored || ("fd" in stdin && stdin.fd === 0)) return;
  throw new HarnessError("unavailable", `The program's input broke off: ${causeOf(stdin.errored)}.`, {
    fix: "Check the stream that is given as stdin. The program may have acted on a part of it.",
    cause: stdin.errored,
  });
}
