/** Finds the runtime for a run, and refuses what that runtime cannot do. */

import { isBuiltin } from "../agents/request.js";
import { HarnessError, invalidInput } from "../errors.js";
import type { Environment } from "../host/environment.js";
import {
  AUTO,
  can,
  ENGINE,
  FEATURES,
  type Feature,
  RUNTIME_NAMES,
  RUNTIMES,
  type RuntimeName,
  runtimesHere,
} from "../runtimes/catalog.js";
import { RUNTIME_MODULES } from "../runtimes/modules.js";
import type { Runtime } from "../runtimes/runtime.js";
import { AGENT_OPTIONS, lockedBy, OPTIONS } from "../spec/options.js";
import { nameOf, type Row, rowsOf } from "../spec/row.js";
import type { RunSpec } from "../spec/spec.js";

export interface RuntimeChoice {
  runtime: Runtime;
  notice?: string;
}

/** `row` is the option that needs the feature. */
interface Need {
  feature: Feature;
  row?: Row;
}

/** The runtime that the spec or the environment asks for. */
export function requestedRuntime(spec: RunSpec, env: Environment): RuntimeName | "auto" {
  const written = spec.runtime ?? env.HARNESS_CONTAINER_RUNTIME ?? "";
  const name = written.trim().toLowerCase() || "auto";
  if (name === "auto" || Object.hasOwn(RUNTIMES, name)) return name as RuntimeName | "auto";
  throw invalidInput(
    `${spec.runtime ? "--runtime" : "HARNESS_CONTAINER_RUNTIME"} is "${written}", which is not a runtime.`,
    `Choose from: auto, ${RUNTIME_NAMES.join(", ")}.`,
  );
}

export function runsInCluster(spec: RunSpec, env: Environment): boolean {
  return can(requestedRuntime(spec, env), "cluster");
}

export async function chooseRuntime(spec: RunSpec, env: Environment, isSession = false): Promise<RuntimeChoice> {
  const name = requestedRuntime(spec, env);
  if (name !== "auto") return { runtime: await connectRuntime(name, env), notice: RUNTIMES[name].notice };
  const { first, fallback } = AUTO;
  const suits =
    first && (!isSession || can(first, "sessions")) && needsOf(spec).every(({ feature }) => can(first, feature));
  const preferred = suits && (await tryRuntime(first, env));
  if (preferred && !(preferred instanceof HarnessError)) return { runtime: preferred };
  const engine = await tryRuntime(ENGINE, env);
  if (!(engine instanceof HarnessError)) return { runtime: engine };
  if (!fallback) throw engine;
  const { row } = needsOf(spec).find(({ feature }) => can(ENGINE, feature) && !can(fallback, feature)) ?? {};
  if (row) {
    throw new HarnessError(
      "unsupported",
      `${nameOf(row)} needs a container engine, and none answers. ${engine.message}`,
      {
        fix: `${engine.fix ?? ""} Or leave ${nameOf(row)} out, to run this machine's own programs under ${fallback}.`.trim(),
      },
    );
  }
  const notice = `No container engine answers, so this run uses ${fallback}.`;
  return { runtime: await connectRuntime(fallback, env), notice };
}

export async function connectRuntime(name: RuntimeName, env: Environment): Promise<Runtime> {
  return (await RUNTIME_MODULES[name]()).connect(env);
}

/** The runtime, or why this machine does not offer it. */
export async function tryRuntime(name: RuntimeName, env: Environment): Promise<Runtime | HarnessError> {
  try {
    return await connectRuntime(name, env);
  } catch (error) {
    if (error instanceof HarnessError && error.code === "unavailable") return error;
    throw error;
  }
}

/** `more` is what the caller needs besides the spec's options. */
export function refuseUnsupported(spec: RunSpec, name: RuntimeName, more: Feature[] = []): void {
  const needs: Need[] = [...more.map((feature) => ({ feature })), ...needsOf(spec)];
  const { feature, row } = needs.find(({ feature }) => !can(name, feature)) ?? {};
  if (!feature) return;
  const option = row ? ` (${[...new Set([nameOf(row), row.key[0]])].join(", ")})` : "";
  const able = runtimesHere().find((other) => can(other, feature)) ?? ENGINE;
  throw new HarnessError("unsupported", `The ${name} runtime cannot ${FEATURES[feature]}${option}.`, {
    fix: RUNTIMES[name].advice?.[feature] ?? `Use the ${able} runtime${row ? ", or leave the option out" : ""}.`,
  });
}

function needsOf(spec: RunSpec): Need[] {
  const used = [
    ...rowsOf(OPTIONS).map(([key, row]) => ({ row, value: spec[key] })),
    ...rowsOf(AGENT_OPTIONS).map(([key, row]) => ({ row, value: spec.agent?.[key] })),
  ].filter(({ value }) => (Array.isArray(value) ? value.length > 0 : value));
  const needs = used.flatMap(({ row, value }) => {
    const feature = typeof row.needs === "function" ? row.needs(value) : row.needs;
    return feature ? [{ feature, row }] : [];
  });
  if (isBuiltin(spec.agent)) needs.unshift({ feature: "builtin", row: AGENT_OPTIONS.name });
  const lock = lockedBy(spec);
  return lock ? [{ feature: "gateway", row: lock }, ...needs] : needs;
}
