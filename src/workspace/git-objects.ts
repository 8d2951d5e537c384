/** Git's rules for content and names, for code that applies them without running git. */
import { hash } from "node:crypto";
import type { Bytes } from "../host/folder.js";

/** The mode of a submodule's entry in an index or a tree. */
export const GITLINK = "160000";
/** Git looks this far for a NUL to tell whether a file is binary. */
const SNIFFED_BYTES = 8000;

export type ObjectFormat = "sha1" | "sha256";

/** The format of the repository that has an object of this id. */
export function formatOf(id: string): ObjectFormat {
  return id.length === 64 ? "sha256" : "sha1";
}

/** An object as git hashes it, and stores it once deflated. */
export function withHeader(type: "blob" | "tree", content: Buffer): Buffer {
  return Buffer.concat([Buffer.from(`${type} ${content.length}\0`), content]);
}

export function objectId(type: "blob" | "tree", content: Buffer, format: ObjectFormat = "sha1"): string {
  return hash(format, withHeader(type, content));
}

export function isBinary(content: Buffer): boolean {
  return content.subarray(0, SNIFFED_BYTES).includes(0);
}

/** Whether some file system takes this name for `.git`: in another case, with invisible characters, or as a short name. */
export function isDotGit(name: Bytes): boolean {
  return (
    /git|\xe2|\xef/i.test(name) && /^(\.git[. ]*|git~1)$/i.test(name.replace(/\xe2[\x80\x81].|\xef\xbb\xbf/gs, ""))
  );
}
