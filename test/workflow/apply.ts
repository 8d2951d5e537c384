import { LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import type { RuntimeName } from "../support/needs.js";
import { workflow } from "./files.js";

export function machineWith(runtime: RuntimeName, spec: Record<string, unknown>, name?: string) {
  const sandbox = { ...(runtime === "docker" && { image: LAB_IMAGE }), ...(spec.sandbox as object) };
  return new Machine({ runtime, files: { "harness.yaml": workflow({ ...spec, sandbox }, name) } });
}
