/** Reads what `--dockerfile` or `--devcontainer` is to build. It changes nothing. */
import { dirname } from "node:path";
import { isWithin, realPath } from "../../host/paths.js";
import { type FileHashes, readTextFile } from "../../host/text-file.js";
import { tagFor } from "../recipes.js";
import { type Definition, readDevcontainer } from "./devcontainer.js";

export interface BuildFacts extends Definition {
  /** The image's name. One that was built without hiding a file may hold it, so `hidden` is part of the name. */
  tagWithout(hidden: string[]): string;
}

/** Without a `dockerfile`, it is the workspace's dev container. `workspace` is a real path. */
export async function readBuild(
  dockerfile: string | undefined,
  workspace: string,
  trusted?: FileHashes,
): Promise<BuildFacts> {
  const found = dockerfile
    ? ofDockerfile(dockerfile, workspace, trusted?.[dockerfile])
    : await readDevcontainer(workspace, trusted);
  return { ...found, tagWithout: (hidden) => tagFor("project", [found.build, hidden]) };
}

/** The context is the workspace, as with `docker build -f FILE .`, unless the file lies elsewhere. */
function ofDockerfile(file: string, workspace: string, trustedHash: string | undefined): Definition {
  const folder = realPath(dirname(file));
  const text = readTextFile(file, "Dockerfile", trustedHash);
  const dockerfile = { file, text, context: isWithin(workspace, folder) ? workspace : folder };
  return { build: { source: file, dockerfile }, files: [file], notices: [] };
}
