import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { projectImage } from "../../../src/images/project/build.js";
import { readBuild } from "../../../src/images/project/facts.js";
import { checkSpec } from "../../../src/spec/check-spec.js";
import { type Files, scratchFolder, writeFiles } from "../../support/scratch.js";

const DEFINITION = ".devcontainer/devcontainer.json";
const read = (files: Files) => readBuild(undefined, scratchFolder(files));

describe("a dev container's definition", () => {
  it("may have comments, trailing commas, a byte order mark and CRLF, in any of its places", async () => {
    const text = '\uFEFF// ours\r\n{\r\n "name": "x", "image": " debian ", \r\n "postCreateCommand": "make",\r\n}\r\n';
    for (const place of [DEFINITION, ".devcontainer.json", ".devcontainer/go/devcontainer.json"]) {
      const { build, notices } = await read({ [place]: text });
      expect(build.devcontainer?.settings).toEqual({ image: "debian" });
      expect(notices).toEqual([`Left out of ${place}: postCreateCommand. Run set-up steps with --setup.`]);
    }
  });

  it("takes only the image of a Compose service", async () => {
    const folder = scratchFolder({
      [DEFINITION]: '{"dockerComposeFile": ["compose.yml"], "service": "app"}',
      ".devcontainer/compose.yml": `services:
        app: { build: { context: .., args: ["V=\${V:-3=4}"], ssh: [default] }, privileged: true }
        db: { image: postgres }`,
      Dockerfile: "FROM debian",
    });
    const { build, notices, files } = await readBuild(undefined, folder);
    expect(build.dockerfile).toEqual({ file: join(folder, "Dockerfile"), context: folder, text: "FROM debian" });
    expect(build.devcontainer?.buildSettings).toEqual({ args: { V: "3=4" } });
    expect(notices[0]).toContain(": build.ssh, app.privileged, the service db.");
    expect(files).toContain(join(folder, "Dockerfile"));
  });

  it.each<[Files, RegExp]>([
    [{}, /has no \.devcontainer\/devcontainer\.json/],
    [{ [DEFINITION]: '{\n"image": "a"\n"x": 1}' }, /devcontainer\.json:3: comma expected/],
    [{ [DEFINITION]: "[]" }, /names no image/],
    [{ [DEFINITION]: '{"image": " "}' }, /names no image/],
    [{ [DEFINITION]: '{"image": "a"}', ".devcontainer.json": '{"image": "b"}' }, /several dev containers/],
    [{ [DEFINITION]: '{"build": {"dockerfile": "D", "context": "../.."}}' }, /outside the project/],
    [{ [DEFINITION]: '{"dockerComposeFile": "../../compose.yml"}' }, /outside the project/],
    [{ [DEFINITION]: '{"build": {"dockerfile": "Missing"}}' }, /Cannot read the Dockerfile/],
    [{ [DEFINITION]: '{"image": "a", "containerEnv": {"A": "1\\nRUN x"}}' }, /value of one line/],
  ])("is refused as %j", async (files, message) => {
    await expect(read(files)).rejects.toThrow(message);
  });

  it("cannot reach outside the project through a link", async () => {
    const folder = scratchFolder({ [DEFINITION]: '{"build": {"dockerfile": "D", "context": "../up"}}' });
    symlinkSync("..", join(folder, "up"));
    await expect(readBuild(undefined, folder)).rejects.toThrow(/outside the project/);
  });

  it("gives the CLI no link to write through, no place outside its copy, and no proxy's password", async () => {
    const args = { A: `\${localEnv:HTTPS_PROXY}`, B: `\${env:X:\${localEnv:https_proxy:none}}`, C: `\${env:HOME}` };
    const definition = JSON.stringify({ build: { dockerfile: "Dockerfile", args }, features: { f: args } });
    const folder = scratchFolder({ "top.json": definition, Dockerfile: "FROM a", "a/b/c/file": "" });
    const links = {
      "devcontainer.json": "../../../top.json",
      "devcontainer-lock.json": "/absent",
      up: "/",
      in: "file",
    };
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(folder, "a/b/c", name));
    symlinkSync("a/b/c", join(folder, ".devcontainer"));
    const filled = { A: "", B: "none", C: args.C };
    expect((await readBuild(undefined, folder)).build.devcontainer).toMatchObject({
      ...{ files: [{ path: "file" }, { path: "in", link: "file" }], subfolder: ".." },
      ...{ buildSettings: { args: filled }, settings: { features: { f: filled } } },
    });
  });

  it("names a new image when it changes or more is hidden, but not when the project's code does", async () => {
    const folder = scratchFolder({ [DEFINITION]: '{"image": "a"}' });
    const tagAfter = async (files: Files, hidden: string[] = []) => {
      writeFiles(folder, files);
      return (await readBuild(undefined, folder)).tagWithout(hidden);
    };
    const first = await tagAfter({});
    expect(await tagAfter({ "main.c": "" })).toBe(first);
    expect(await tagAfter({}, [join(folder, ".env")])).not.toBe(first);
    expect(await tagAfter({ ".devcontainer/feature/install.sh": "" })).not.toBe(first);
  });

  it("is built as it was read, whatever is swapped afterwards, and without hidden files", async () => {
    const folder = scratchFolder({
      [DEFINITION]: '{"build": {"dockerfile": "D"}}',
      ...{ ".devcontainer/D": "FROM read", ".devcontainer/D.dockerignore": "left\n" },
      ...{ ".devcontainer/f/install.sh": "read", ".devcontainer/f/key": "secret" },
    });
    const { build } = await readBuild(undefined, folder);
    writeFiles(folder, { ".devcontainer/D": "FROM swapped", ".devcontainer/f/install.sh": "swapped" });
    let given: unknown;
    // The CLI is started only once its copy is whole.
    const client = () => {
      const scratch = join(tmp, readdirSync(tmp)[0]);
      const read = (path: string) => readFileSync(resolve(scratch, "project/.devcontainer", path), "utf8");
      const { dockerfile } = JSON.parse(read("devcontainer.json")).build;
      const feature = readdirSync(join(scratch, "project/.devcontainer/f"));
      given = [read(dockerfile), read(`${dockerfile}.dockerignore`), read("f/install.sh"), feature];
      throw new Error("no engine");
    };
    const tmp = scratchFolder();
    vi.stubEnv("TMPDIR", tmp);
    onTestFinished(() => void vi.unstubAllEnvs());
    const hidden = [join(folder, ".devcontainer/f/key")];
    const building = projectImage("tag", { ...build, hidden }, { inspect: async () => {}, client }, { notify() {} });
    await expect(building).rejects.toThrow("no engine");
    expect(given).toEqual(["FROM read", "left\n", "read", ["install.sh"]]);
  });

  it("does not go with another choice of image", () => {
    expect(() => checkSpec({ image: "a", devcontainer: true })).toThrow("--image and --devcontainer each choose");
  });
});
