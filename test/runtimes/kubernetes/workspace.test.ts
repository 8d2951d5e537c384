import { existsSync, lstatSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { type Header, pack } from "tar-stream";
import { describe, expect, it } from "vitest";
import { mirror } from "../../../src/workspace/transfer/mirror.js";
import { type ArchiveLimits, unpack } from "../../../src/workspace/transfer/unpack.js";
import { scratchFolder } from "../../support/scratch.js";

function unpackInto(root: string, headers: Partial<Header>[], limits?: ArchiveLimits) {
  const archive = pack();
  for (const header of headers) archive.entry(header as Header, header.type ? "" : "text");
  archive.finalize();
  return unpack(Readable.from(archive), root, ["workspace"], limits);
}

describe("an archive from a sandbox", () => {
  const link = (name: string, linkname: string) => ({ name, linkname, type: "symlink" as const });

  it.for<[string, (outside: string) => Partial<Header>[]]>([
    ["by dots", () => [{ name: "workspace/../../outside/new" }]],
    ["by an absolute path", (outside) => [{ name: `${outside}/new` }]],
    ["beside the workspace", () => [{ name: "new" }]],
    ["through a link to a folder", (outside) => [link("workspace/way", outside), { name: "workspace/way/new" }]],
    ["through a link to a file", (outside) => [link("workspace/way", `${outside}/file`), { name: "workspace/way" }]],
    [
      "through a link that is then called a folder",
      (outside) => [
        link("workspace/way", outside),
        { name: "workspace/way", type: "directory" },
        { name: "workspace/way/new" },
      ],
    ],
  ])("cannot write %s", async ([, headers]) => {
    const top = scratchFolder({ "outside/file": "mine" });
    await expect(unpackInto(join(top, "root"), headers(join(top, "outside")))).rejects.toThrow();
    expect(readdirSync(join(top, "outside"))).toEqual(["file"]);
    expect(readFileSync(join(top, "outside/file"), "utf8")).toBe("mine");
  });

  it("brings no hard link to an outside file, no device and no set-user-id bit", async () => {
    const top = scratchFolder({ file: "mine" });
    await unpackInto(join(top, "root"), [
      { name: "workspace/program", mode: 0o4755 },
      { name: "workspace/twin", type: "link", linkname: "workspace/program" },
      { name: "workspace/stolen", type: "link", linkname: "../file" },
      { name: "workspace/device", type: "character-device" },
    ]);
    expect(readdirSync(join(top, "root/workspace"))).toEqual(["program", "twin"]);
    expect(lstatSync(join(top, "root/workspace/program")).mode & 0o7100).toBe(0o100);
  });

  it("keeps both of two names that the disk takes for one", async () => {
    // They stand for File and Folder, on a disk that ignores case.
    const root = scratchFolder({ "workspace/file": "other", "workspace/folder/inner": "other" });
    const remarks = await unpackInto(root, [
      { name: "workspace/file" },
      { name: "workspace/folder", type: "directory" },
      { name: "workspace/folder/inner" },
      { name: "workspace/twin", type: "link", linkname: "workspace/file" },
      { name: "workspace/\ufffd" },
      { name: "workspace/\ufffd" },
    ]);
    const read = (name: string) => readFileSync(join(root, "workspace", name), "utf8");
    expect(["file", "folder/inner"].map(read)).toEqual(["other", "other"]);
    expect(["file.clash-1", "folder.clash-1/inner", "twin", "\ufffd.clash-1"].map(read)).toEqual(Array(4).fill("text"));
    expect(remarks).toEqual(Array(3).fill(expect.stringContaining("is saved as")));
  });

  it("loses only the names that the disk cannot hold", async () => {
    const [root, long] = [scratchFolder(), `workspace/${"x".repeat(300)}`];
    const headers: Partial<Header>[] = [
      { name: long, type: "directory" },
      { name: `${long}/a` },
      { name: "workspace/b" },
    ];
    expect(await unpackInto(root, headers)).toEqual([`/${long} is left out: the name is too long.`]);
    expect(readdirSync(join(root, "workspace"))).toEqual(["b"]);
  });

  it.for([
    { bytes: 7, entries: 9 },
    { bytes: 99, entries: 1 },
  ])("is refused past %j", async (limits) => {
    await expect(
      unpackInto(scratchFolder(), [{ name: "workspace/a" }, { name: "workspace/b" }], limits),
    ).rejects.toThrow("more than");
  });
});

describe("copying back", () => {
  const inodes = (root: string, ...names: string[]) => new Set(names.map((name) => lstatSync(join(root, name)).ino));

  it("changes what differs, and nothing else", async () => {
    const to = scratchFolder({ same: "1", changed: "1", gone: "1", "turned/file": "1" });
    const before = lstatSync(join(to, "same"));
    await mirror(scratchFolder({ same: "1", changed: "2", turned: "2", "new/file": "2" }), to, {
      readOnly: new Set(),
      pinned: new Set(),
    });
    expect(readdirSync(to, { recursive: true }).sort()).toEqual(["changed", "new", "new/file", "same", "turned"]);
    expect(readFileSync(join(to, "changed"), "utf8")).toBe("2");
    expect(lstatSync(join(to, "same"))).toMatchObject({ ino: before.ino, ctimeMs: before.ctimeMs });
  });

  it("replaces a link of the repository's, and does not follow it", async () => {
    const [to, outside] = [scratchFolder(), scratchFolder()];
    symlinkSync(outside, join(to, "way"));
    await mirror(scratchFolder({ "way/new": "" }), to, { readOnly: new Set(), pinned: new Set() });
    expect([readdirSync(outside), existsSync(join(to, "way/new"))]).toEqual([[], true]);
  });

  it.for([{ ".git/config": "planted", ".git/hooks/pre-commit": "planted" }, { ".git": "gitdir: elsewhere" }, {}])(
    "leaves what is read-only as it is, against %j",
    async (files) => {
      const to = scratchFolder({ ".git/config": "mine", ".git/hooks/sample": "" });
      await mirror(scratchFolder(files), to, {
        readOnly: inodes(to, ".git/config", ".git/hooks"),
        pinned: inodes(to, ".git"),
      });
      expect([readFileSync(join(to, ".git/config"), "utf8"), readdirSync(join(to, ".git/hooks"))]).toEqual([
        "mine",
        ["sample"],
      ]);
    },
  );
});
