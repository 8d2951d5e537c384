/** Reads what `--dockerfile` or `--devcontainer` is to build. It changes nothing. */
import { readFileSync, readlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { entryAt, isWithin, realPath } from "../../host/paths.js";
import { readTextFile } from "../../host/text-file.js";
import { tagFor } from "../recipes.js";
import { type Definition, readDevcontainer } from "./devcontainer.js";

export interface BuildFacts extends Definition {
  /** The image's name. One that was built without hiding a file may hold it, so `hidden` is part of the name. */
  tagWithout(hidden: string[]): string;
}

/** Without a `dockerfile`, it is the workspace's dev container. `workspace` is a real path. */
export async function readBuild(dockerfile: string | undefined, workspace: string): Promise<BuildFacts> {
  const found = dockerfile ? ofDockerfile(dockerfile, workspace) : await readDevcontainer(workspace);
  const { build } = found;
  const steps = build.dockerfile && readTextFile(build.dockerfile.file, "Dockerfile");
  const { folder = "", files = [] } = build.devcontainer ?? {};
  const contents = files.map((name) => contentOf(join(folder, name)));
  return { ...found, tagWithout: (hidden) => tagFor("project", [build, steps, contents, hidden]) };
}

/** The context is the workspace, as with `docker build -f FILE .`, unless the file lies elsewhere. */
function ofDockerfile(file: string, workspace: string): Definition {
  const folder = realPath(dirname(file));
  const dockerfile = { file, context: isWithin(workspace, folder) ? workspace : folder };
  return { build: { source: file, dockerfile }, files: [file], notices: [] };
}

function contentOf(path: string): string {
  return entryAt(path)?.isSymbolicLink() ? readlinkSync(path) : readFileSync(path, "latin1");
}
