/**
 * Builds the project's own image. A build runs on the engine's open network, so it never happens merely because a
 * sandbox changed a file of the project: only a change to its definition, or removing the image, starts another.
 */
import { constants, copyFileSync, cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { entryAt, isWithin, realPath } from "../../host/paths.js";
import type { ProjectBuild } from "../../runtimes/plan.js";
import type { ImageStore, SoftwareContext } from "../store.js";
import { buildDevcontainer, leftOutOfFeatures } from "./devcontainer-build.js";

export async function projectImage(
  tag: string,
  build: ProjectBuild,
  store: ImageStore,
  context: SoftwareContext,
): Promise<string> {
  if (!(await store.inspect(tag))) {
    context.notify(
      `Building ${tag} from ${build.source}. A build is outside the lock: its network is open, and is not logged. ` +
        "Later runs reuse the image until that file changes or you remove the image.",
    );
    const scratch = mkdtempSync(join(tmpdir(), "harness-build-"));
    try {
      const { devcontainer, hidden } = build;
      const dockerfile = build.dockerfile && {
        file: writeDockerfile(build.dockerfile, scratch),
        context: withoutHidden(build.dockerfile.context, hidden, scratch),
      };
      if (devcontainer) await buildDevcontainer({ tag, devcontainer, dockerfile, hidden, scratch }, store, context);
      else if (dockerfile) await store.buildFolder(tag, dockerfile);
    } finally {
      rmSync(scratch, { recursive: true, force: true });
    }
  }
  const leftOut = build.devcontainer ? leftOutOfFeatures((await store.inspect(tag))?.labels) : [];
  if (leftOut.length > 0) context.notify(`Left out of the dev container's features: ${leftOut.join(", ")}.`);
  return tag;
}

/** Returns the path of a copy with the planned text. BuildKit looks for `NAME.dockerignore` beside it. */
function writeDockerfile({ file, text }: { file: string; text: string }, scratch: string): string {
  const copy = join(scratch, "steps", basename(file));
  mkdirSync(dirname(copy));
  writeFileSync(copy, text);
  if (entryAt(realPath(`${file}.dockerignore`))?.isFile()) copyFileSync(`${file}.dockerignore`, `${copy}.dockerignore`);
  return copy;
}

/** `COPY . .` would hand the sandbox the files that it must not read, so the build gets a copy that lacks them. */
function withoutHidden(folder: string, hidden: string[], scratch: string): string {
  if (!hidden.some((path) => isWithin(folder, path))) return folder;
  const copy = join(scratch, "context");
  cpSync(folder, copy, {
    recursive: true,
    verbatimSymlinks: true,
    preserveTimestamps: true,
    mode: constants.COPYFILE_FICLONE,
    filter: (path) => {
      const entry = entryAt(path);
      return !!entry && !entry.isSocket() && !entry.isFIFO() && ![scratch, ...hidden].includes(path);
    },
  });
  return copy;
}
