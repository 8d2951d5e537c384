import { invalidInput } from "../errors.js";
import { imageOptionsOf, lockedBy, OPTIONS } from "./options.js";
import { nameOf, rowsOf, shapesOf } from "./row.js";
import { checkShapes } from "./shapes.js";
import type { LoadedSpec, RunSpec } from "./spec.js";

export { checkTimeout, checkVariables } from "./values.js";

/** Checks the keys, then each value, then how the options go together. */
export function checkSpec(loaded: LoadedSpec): void {
  const {
    configFiles: _files,
    payloadFiles: _payloads,
    notices: _notices,
    seed: _seed,
    trustedPaths: _paths,
    trustedHashes: _hashes,
    subfolder: _subfolder,
    softwareOf: _of,
    probePort: _port,
    mountsOnlyScratch: _scratch,
    ...spec
  } = loaded;
  checkKeys(spec);
  for (const [key, row] of rowsOf(OPTIONS)) if (spec[key] !== undefined) row.shape.check?.(spec[key], nameOf(row));
  if (spec.agent && spec.command?.length && !spec.entrypoint) {
    throw invalidInput("A run has an agent or a command, not both.", "Pass an agent's own arguments as `agent.args`.");
  }
  const images = imageOptionsOf(spec).map((key) => nameOf(OPTIONS[key]));
  if (images.length > 1) throw invalidInput(`${images.join(" and ")} each choose the image.`, "Keep one of them.");
  const lock = lockedBy(spec);
  if (lock && spec.network !== undefined) {
    throw invalidInput(
      `${nameOf(lock)} cannot go with --network: a locked sandbox has no network but its own.`,
      `To send allowed traffic out through that network, use --gateway-network ${spec.network}.`,
    );
  }
  if (spec.forward?.length && spec.network !== undefined) {
    throw invalidInput(
      "--forward cannot go with --network: a forwarded port passes the gateway, and that network has none.",
      `Use --gateway-network ${spec.network}, or leave --forward out.`,
    );
  }
  if ((spec.draft || spec.from !== undefined) && spec.file !== undefined) {
    throw invalidInput(
      "A draft is a copy of a folder, and -f mounts one file.",
      "Leave one of them out, or add --no-draft.",
    );
  }
  if (spec.from !== undefined && (spec.draft === false || spec.keepAs !== undefined)) {
    const other = spec.draft === false ? "draft: false" : "a kept sandbox, which has a draft of its own";
    throw invalidInput(`--from cannot go with ${other}.`, "Leave one of them out.");
  }
  if (spec.setupEgress?.length && spec.setup === undefined) {
    throw invalidInput("--setup-egress has no set-up command to serve.", "Add --setup COMMAND.");
  }
}

/** Refuses an unknown key, a value of the wrong type, and an empty string. */
export function checkKeys(spec: RunSpec): void {
  checkShapes("A run", spec, shapesOf<RunSpec>(OPTIONS));
  for (const [key, row] of rowsOf(OPTIONS)) {
    const value = spec[key];
    if (typeof value !== "string" || value.trim() !== "") continue;
    const name = typeof row.flag === "string" ? `The option "${key}"` : nameOf(row);
    throw invalidInput(`${name} is empty.`, "Give it a value, or leave it out.");
  }
}
