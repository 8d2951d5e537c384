/** The files of `--attachment`: copied into the sandbox, outside the workspace, and named to the agent. */
import { basename, dirname, posix } from "node:path";
import { invalidInput } from "../errors.js";
import { entryAt, isWithin, realPath } from "../host/paths.js";
import { printable } from "../host/quoting.js";
import { readBounded } from "../host/text-file.js";
import type { SandboxFile } from "../runtimes/plan.js";
import { GENERATED_FOLDER } from "./agent.js";

const ATTACHMENT_FOLDER = `${GENERATED_FOLDER}/attachments`;

const MAX_COUNT = 20;
const MAX_TOTAL_BYTES = 32_000_000;

/** `paths` are absolute. A file keeps its name, and goes into a numbered folder if an earlier one has the same. */
export function readAttachments(paths: readonly string[], workspace: string): SandboxFile[] {
  const unique = [...new Set(paths)];
  const fix = "Put the files in the workspace, or mount them with -v.";
  if (unique.length > MAX_COUNT) throw invalidInput(`There are more than ${MAX_COUNT} attachments.`, fix);
  const names = unique.map((path) => printable(basename(path)));
  let total = 0;
  return unique.map((path, index) => {
    refuseLinks(path, workspace);
    const content = readBounded(path, "attachment");
    total += content.length;
    if (total > MAX_TOTAL_BYTES) throw invalidInput("Together, the attachments are larger than 32 MB.", fix);
    const name = names[index] as string;
    const folder = names.indexOf(name) === index ? ATTACHMENT_FOLDER : `${ATTACHMENT_FOLDER}/${index + 1}.d`;
    return { path: posix.join(folder, name), content };
  });
}

/** An earlier run, or a cloned project, could make a name in the workspace lead to any of the user's files. */
function refuseLinks(path: string, workspace: string): void {
  const parent = dirname(path);
  if (parent === path) return;
  refuseLinks(parent, workspace);
  if (!entryAt(path)?.isSymbolicLink() || !isWithin(workspace, realPath(parent))) return;
  throw invalidInput(
    `An attachment is reached through the link ${printable(path)}, and an agent may have put that in the workspace.`,
    `It leads to ${printable(realPath(path))}. If you mean that, name it directly.`,
  );
}

/** What the agent is told of the attachments. */
export function attachmentNote(files: readonly SandboxFile[]): string | undefined {
  if (files.length === 0) return undefined;
  return ["The user has attached these files:", ...files.map(({ path }) => `- ${path}`)].join("\n");
}
