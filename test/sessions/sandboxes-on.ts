import { Sandboxes } from "../../dist/index.js";
import { LAB_IMAGE } from "../support/lab.js";
import type { Machine } from "../support/machine.js";

export function sandboxesOn(machine: Machine, spec = {}) {
  const image = machine.env.HARNESS_CONTAINER_RUNTIME === "docker" ? LAB_IMAGE : undefined;
  return new Sandboxes({ image, egress: ["allowed.test"], ...spec }, { cwd: machine.workspace, env: machine.env });
}
