import { lstatSync, mkdirSync, readFileSync, statSync, unlinkSync, writeFileSync } from "node:fs";
import { join, posix } from "node:path";
import { causeOf, invalidInput } from "../errors.js";
import { expandHome } from "../host/paths.js";
import { SANDBOX_HOME, type SandboxFile } from "../runtimes/plan.js";
import type { WrittenPayload } from "./format.js";

const MAX_BYTES = 64_000_000;

/** `workdir` is where a relative path in the sandbox starts. */
export function readPayloads(payloads: WrittenPayload[], workdir: string): SandboxFile[] {
  const taken: string[] = [];
  let room = MAX_BYTES;
  return payloads.map(({ path: written, content = "", file, mode }) => {
    const path = posix.resolve(workdir, expandHome(written, SANDBOX_HOME));
    if (written.endsWith("/") || ["/", workdir, SANDBOX_HOME].includes(path)) {
      throw invalidInput(`The payload path ${written} is a folder.`, "End it with the file's name.");
    }
    const rival = taken.find((other) => `${path}/`.startsWith(`${other}/`) || other.startsWith(`${path}/`));
    if (rival) throw invalidInput(`The payloads ${rival} and ${path} collide.`, "Give each a path of its own.");
    taken.push(path);
    const read = file === undefined ? { content, mode: 0o644 } : readHostFile(file, room);
    room -= Buffer.byteLength(read.content);
    return { path, content: read.content, mode: mode ?? read.mode };
  });
}

function readHostFile(path: string, room: number): { content: Buffer; mode: number } {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats?.isFile()) throw new Error(stats ? "it is not a regular file" : "there is no such file");
    if (stats.size > room) throw new Error("the payloads come to more than 64 MB");
    return { content: readFileSync(path), mode: stats.mode & 0o100 ? 0o755 : 0o644 };
  } catch (error) {
    const fix = "Check the path. For a folder or a large file, use sandbox.volumes.";
    throw invalidInput(`Cannot read the payload ${path}: ${causeOf(error)}.`, fix);
  }
}

/** Writes to `root`/`path` and follows no link, because a repository or an earlier run may have planted one. */
export function writePayload(root: string, { path, content, mode }: SandboxFile): void {
  const refuse = (cause: string): Error =>
    invalidInput(`Cannot write the payload ${path}: ${cause}.`, "Choose another path.");
  let folder = "/";
  for (const name of posix.dirname(path).split("/").filter(Boolean)) {
    folder = posix.join(folder, name);
    const stats = lstatSync(join(root, folder), { throwIfNoEntry: false });
    if (!stats) mkdirSync(join(root, folder));
    else if (!stats.isDirectory())
      throw refuse(`${folder} is ${stats.isSymbolicLink() ? "a symbolic link" : "a file"}`);
  }
  const target = join(root, path);
  const existing = lstatSync(target, { throwIfNoEntry: false });
  if (existing?.isDirectory()) throw refuse("it is a folder");
  if (existing) unlinkSync(target);
  writeFileSync(target, content, { flag: "wx", mode });
}
