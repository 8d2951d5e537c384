import type { RunContext } from "../runtimes/runtime.js";

/** The part of a run's context that getting its software needs. */
export type SoftwareContext = Pick<RunContext, "env" | "notify" | "progress" | "signal">;
