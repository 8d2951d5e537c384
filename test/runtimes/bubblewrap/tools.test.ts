import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { Machine } from "../../support/machine.js";
import { describeUnless, lacksBubblewrap } from "../../support/needs.js";
import { type Files, writeFiles } from "../../support/scratch.js";

const SECRET = "token-of-the-user";
const prints = (text: string) => `#!/bin/sh\necho ${text}\n`;

/** A user with these files in their home, and these folders of it first on PATH. */
function userWith(files: Files, path: string[]) {
  const machine = new Machine({ runtime: "bubblewrap" });
  writeFiles(machine.home, files);
  execFileSync("chmod", ["-R", "a+rx", machine.home]);
  machine.env.PATH = [...path.map((folder) => join(machine.home, folder)), machine.env.PATH].join(":");
  return machine;
}

describeUnless(lacksBubblewrap(), "the user's own tools", () => {
  it("of each version manager and of --tool run from a shell, read-only and without their credentials", async () => {
    const [node, mise] = [".nvm/versions/node/v22.0.0", ".local/share/mise"];
    const credentials = [
      ...[`${node}/etc/npmrc`, ".nvm/.npmrc", ".pyenv/versions/3.12/pip.conf", ".cargo/credentials.toml"],
      ...[".cargo/config.toml", `${mise}/installs/go/1.25/.netrc`, "conda/.condarc", "conda/pkgs/urls.txt"],
      ...["conda/conda-meta/state", "conda/envs/a/etc/conda/activate.d/env.sh", "sdk/.env", "sdk/conf/settings.xml"],
      ...["sdk/config.toml", "sdk/settings.xml", "sdk/gradle.properties"],
    ];
    const machine = userWith(
      {
        [`${node}/bin/node`]: prints("nvm"),
        ".pyenv/shims/python3": '#!/bin/sh\nexec "$PYENV_ROOT/versions/$(cat "$PYENV_ROOT/version")/bin/python3"\n',
        ".pyenv/version": "3.12",
        ".pyenv/versions/3.12/bin/python3": prints("pyenv"),
        ".cargo/bin/rustup": '#!/bin/sh\nexec "$RUSTUP_HOME/toolchains/stable/bin/cargo"\n',
        ".rustup/toolchains/stable/bin/cargo": prints("rustup"),
        [`${mise}/installs/go/1.25/bin/go`]: prints("mise"),
        [`${mise}/shims/versions`]: '#!/bin/sh\ntail -n 1 "$MISE_GLOBAL_CONFIG_FILE"\n',
        ".config/mise/config.toml": `[env]\nA = "${SECRET}"\n[tools]\ngo = { version = "1.25", token = "${SECRET}" }`,
        "conda/bin/sort": prints("conda"),
        "sdk/bin/own": prints("tool"),
        "pipx/linked": prints("linked"),
        "scripts/private": prints(SECRET),
        "../work/env/bin/local": prints("project"),
        ...Object.fromEntries(credentials.map((path) => [path, SECRET])),
      },
      [
        `${node}/bin`,
        ".pyenv/shims",
        ".cargo/bin",
        `${mise}/installs/go/1.25/bin`,
        `${mise}/shims`,
        "conda/bin",
        "scripts",
      ],
    );
    execFileSync("chmod", ["-R", "a+rx", machine.workspace]);
    symlinkSync("../../pipx/linked", join(machine.home, "sdk/bin/linked"));
    const script = `node; python3; rustup; go; versions; sort; own; linked; env local
      grep -rl ${SECRET} ${machine.home} /etc/mise-tools.toml; touch ${machine.home}/conda/bin/new || echo read-only`;
    const { stdout, stderr } = await machine.sandbox(["--tool", "~/sdk", "--tool", "env"], script);
    expect(stdout, stderr).toBe('nvm\npyenv\nrustup\nmise\ngo = [ "1.25" ]\nconda\ntool\nlinked\nproject\nread-only\n');
  });

  it("stay on PATH if they lie in the project or a system folder, as an active venv and /usr/local/go/bin do", async () => {
    const machine = userWith({ "../work/.venv/bin/sort": prints("venv") }, ["../work/.venv/bin"]);
    execFileSync("chmod", ["-R", "a+rx", machine.workspace]);
    machine.env.PATH += ":/usr/lib/git-core:/var/tmp:relative";
    const { stdout, stderr } = await machine.sandbox([], 'sort; echo "$PATH"');
    expect(stdout, stderr).toMatch(/^venv\n\/workspace\/\.venv\/bin:.*:\/usr\/lib\/git-core\n$/);
  });

  it("include the agent when an env file passes PATH on", async () => {
    const pi = "lib/node_modules/@earendil-works/pi-coding-agent";
    const manifest = JSON.stringify({ name: "@earendil-works/pi-coding-agent" });
    const files = {
      [`${pi}/package.json`]: manifest,
      [`${pi}/cli`]: '#!/usr/bin/env node\nconsole.log("pi")',
      "bin/.keep": "",
    };
    const machine = userWith(files, ["bin"]);
    symlinkSync(`../${pi}/cli`, join(machine.home, "bin/pi"));
    machine.write({ ".env": "PATH\n" });
    const { code, stdout, stderr } = await machine.harness(["-e", ".env", "-m", "openai/gpt", "-p", "hello"]);
    expect([code, stdout], stderr).toEqual([0, "pi\n"]);
  });

  it.each([
    ["~", /would show all of/],
    ["~/.local", /would show all of/],
    ["missing", /is not a folder/],
  ])("cannot be --tool %s", async (folder, message) => {
    const { code, stderr } = await userWith({ ".local/bin/x": "" }, []).sandbox(["--tool", folder], "true");
    expect([code, stderr]).toEqual([125, expect.stringMatching(message)]);
  });
});
