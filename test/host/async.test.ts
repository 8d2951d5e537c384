import { setImmediate } from "node:timers/promises";
import { expect, it, vi } from "vitest";
import { unlessAborted } from "../../src/host/async.js";

it.each(["before", "during"])(
  "gives the reason of an abort %s the work, whose failure then ends no process",
  async (when) => {
    const [controller, unhandled] = [new AbortController(), vi.fn()];
    process.once("unhandledRejection", unhandled);
    if (when === "before") controller.abort("why");
    const waiting = unlessAborted(Promise.reject(new Error("late")), controller.signal);
    controller.abort("why");
    await expect(waiting).rejects.toBe("why");
    await setImmediate();
    process.off("unhandledRejection", unhandled);
    expect(unhandled).not.toHaveBeenCalled();
  },
);
