import type { KeyObject } from "node:crypto";
import type { LogExporter } from "../../audit/exporter.js";
import { readSignKey } from "../../audit/signature.js";
import type { Environment } from "../../host/environment.js";
import { locatorFor } from "../../host/paths.js";
import type { RunSpec } from "../../spec/spec.js";
import type { CompanyPolicy } from "../policy/policy.js";

/** What is done with a run's records, besides writing them to its log. */
export interface LogFacts {
  createExporter?(notify: (message: string) => void): LogExporter;
  signKey?: KeyObject;
}

export async function readLogFacts(
  { otlp, signKey }: Pick<RunSpec, "otlp" | "signKey">,
  caller: { cwd: string; env: Environment },
  policy: CompanyPolicy | undefined,
): Promise<LogFacts> {
  const facts: LogFacts = { signKey: signKey === undefined ? undefined : readSignKey(locatorFor(caller)(signKey)) };
  if (otlp === undefined) return facts;
  // Few runs export, and Node's HTTP client takes milliseconds to load.
  const [{ headersIn, parseCollectorUrl, parseHeaders }, { LogExporter }] = await Promise.all([
    import("../../audit/otlp.js"),
    import("../../audit/exporter.js"),
  ]);
  // A variable must not be able to make the company's collector refuse the records.
  const headers = policy?.otlp ? parseHeaders(policy.otlpHeaders ?? [], "The policy") : headersIn(caller.env);
  const collector = { url: parseCollectorUrl(otlp, "--otlp"), headers };
  return { ...facts, createExporter: (notify) => new LogExporter(collector, notify) };
}
