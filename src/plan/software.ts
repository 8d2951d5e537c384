/** Where the sandbox's programs come from: an image, a build, or this machine's own tools. */
import { statSync } from "node:fs";
import { invalidInput } from "../errors.js";
import type { Folders } from "../host/environment.js";
import { isWithin, realPath } from "../host/paths.js";
import { programOf } from "../images/pins.js";
import type { BuildFacts } from "../images/project/facts.js";
import type { OwnPackage, Software } from "../runtimes/plan.js";
import type { LoadedSpec, RunSpec } from "../spec/spec.js";
import type { GuardedPath } from "../workspace/direct/guarded-paths.js";
import { PLAN_MODULES } from "./modules.js";

export interface SoftwareFacts {
  build?: BuildFacts;
  /** The folders of `--tool`. */
  tools?: string[];
}

interface Place {
  /** A real path. */
  workspace: string;
  folders: Folders;
  locate(path: string): string;
}

export async function readSoftwareFacts(spec: LoadedSpec, place: Place): Promise<SoftwareFacts> {
  const tools = spec.tools?.map((folder) => checkTool(place.locate(folder), place));
  if (!spec.dockerfile && !spec.devcontainer) return { tools };
  const { readBuild } = await PLAN_MODULES.build();
  const dockerfile = spec.dockerfile && place.locate(spec.dockerfile);
  const trusted = dockerfile ? spec.trustedHashes?.named : spec.trustedHashes?.devcontainer;
  return { tools, build: await readBuild(dockerfile, place.workspace, trusted) };
}

function checkTool(folder: string, { workspace, folders }: Place): string {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw invalidInput(`--tool ${folder} is not a folder.`, "Name the folder that the tool is installed in.");
  }
  const held = [workspace, ...Object.values(folders)].find((own) => isWithin(realPath(folder), realPath(own)));
  if (!held) return folder;
  throw invalidInput(
    `--tool ${folder} would show all of ${held}.`,
    "Name the tool's own folder, or the one with its programs.",
  );
}

/** `name` is that of the agent's pin, or shell. */
export function planSoftware(
  spec: RunSpec,
  { build, tools, guardedPaths }: SoftwareFacts & { guardedPaths: GuardedPath[] },
  name: string,
  own?: OwnPackage,
): Software {
  const verify = spec.verify ?? true;
  const hidden = guardedPaths.filter(({ guard }) => guard === "hidden");
  const secrets = hidden.filter(({ kind }) => kind === "secret").map(({ path }) => path);
  const image = build?.tagWithout(secrets) ?? spec.image;
  if (!image) return { kind: "agent", agent: name, verify, tools, package: own };
  // With another entry point, the agent's program is not what runs.
  const program = spec.entrypoint ? undefined : (own?.program ?? programOf(name));
  return {
    kind: "image",
    image,
    build: build && { ...build.build, hidden: hidden.map(({ path }) => path) },
    layer: program ? { agent: name, program, verify, package: own } : undefined,
  };
}
