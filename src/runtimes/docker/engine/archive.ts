/** Files travel to and from the engine as tar archives. */
import { posix } from "node:path";
import { buffer, text } from "node:stream/consumers";
import type Dockerode from "dockerode";
import { extract, type Header, pack } from "tar-stream";
import { HarnessError } from "../../../errors.js";
import { tolerating } from "./engine.js";

const MAX_LINKS = 8;
const MAX_BYTES = 16_000_000;

export interface ArchiveEntry extends Partial<Pick<Header, "mode" | "uid" | "gid" | "linkname">> {
  name: string;
  /** Absent for a folder or a link. */
  content?: string | Uint8Array;
}

export function packArchive(entries: ArchiveEntry[]): Promise<Buffer> {
  const archive = pack();
  for (const { content, ...header } of entries) {
    const type = header.linkname ? "symlink" : content === undefined ? "directory" : "file";
    archive.entry({ ...header, type }, Buffer.from(content ?? ""));
  }
  archive.finalize();
  return buffer(archive);
}

export async function hasFile(container: Dockerode.Container, path: string): Promise<boolean> {
  // The engine answers 500 when a part of the path is a file.
  return (await tolerating([404, 500], container.infoArchive({ path })))?.resume() !== undefined;
}

/** Reads a text file of a container, which need not be running. Undefined when there is no such file. */
export async function readContainerFile(
  container: Dockerode.Container,
  path: string,
  linksLeft = MAX_LINKS,
): Promise<string | undefined> {
  const archive = await tolerating([404], container.getArchive({ path }));
  if (!archive) return undefined;
  const entries = extract();
  archive.on("error", (error) => entries.destroy(error)).pipe(entries);
  try {
    for await (const entry of entries) {
      const { type, linkname, size = 0 } = entry.header;
      if (type === "symlink" && linkname && linksLeft > 0) {
        return await readContainerFile(container, posix.resolve(posix.dirname(path), linkname), linksLeft - 1);
      }
      if (size > MAX_BYTES) throw new HarnessError("sandbox-failed", `The sandbox's ${path} is larger than 16 MB.`);
      return type === "file" ? await text(entry) : undefined;
    }
    return undefined;
  } finally {
    archive.unpipe(entries).resume();
  }
}
