import type { KeyObject } from "node:crypto";
import type { LogExporter } from "../../audit/exporter.js";
import { readSignKey } from "../../audit/signature.js";
import type { Environment } from "../../host/environment.js";
import { locatorFor } from "../../host/paths.js";
import type { RunSpec } from "../../spec/spec.js";

/** What is done with a run's records, besides writing them to its log. */
export interface LogFacts {
  createExporter?(notify: (message: string) => void): LogExporter;
  signKey?: KeyObject;
}

export async function readLogFacts(
  { otlp, signKey }: Pick<RunSpec, "otlp" | "signKey">,
  caller: { cwd: string; env: Environment },
): Promise<LogFacts> {
  const facts: LogFacts = { signKey: signKey === undefined ? undefined : readSignKey(locatorFor(caller)(signKey)) };
  if (otlp === undefined) return facts;
  // Few runs export, and Node's HTTP client takes milliseconds to load.
  const [{ headersIn, parseCollectorUrl }, { LogExporter }] = await Promise.all([
    import("../../audit/otlp.js"),
    import("../../audit/exporter.js"),
  ]);
  const collector = { url: parseCollectorUrl(otlp, "--otlp"), headers: headersIn(caller.env) };
  return { ...facts, createExporter: (notify) => new LogExporter(collector, notify) };
}
