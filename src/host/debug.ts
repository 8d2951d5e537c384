import type { Writable } from "node:stream";
import type { Environment } from "./environment.js";

export type Debug = (step: string, details?: object) => void;

/** With `HARNESS_DEBUG`, writes each step of a run to `stderr` as a line of JSON. Pass it no value that may be secret. */
export function debuggerFor(run: string, { env, stderr }: { env: Environment; stderr: Writable }): Debug {
  if (!env.HARNESS_DEBUG) return () => {};
  const logger = import("pino").then(({ default: pino }) => pino({ base: { run }, timestamp: false }, stderr));
  return (step, details) => {
    const time = new Date().toISOString();
    void logger.then((log) => log.info({ time, ...details }, step));
  };
}
