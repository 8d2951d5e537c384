import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { Machine } from "../support/machine.js";
import { run } from "../support/process.js";
import { workflow } from "../workflow/files.js";

const RUN = ["run", "--runtime", "docker"];
const FILES = {
  "bad.env": "A=b\nmy key: hush\n",
  "bad.yaml": workflow('egress:\n  allow:\n    - a.test\n    - "*"\ncommand: ls'),
};

describe.concurrent("bad input starts nothing, and gets its cause without a stack trace", () => {
  it.for([
    [["run", "--egres", "a.test", "--", "true"], /Unknown option '--egres'[\s\S]*Did you mean --egress/],
    [["--egres", "a.test", "-p", "hi"], /Unknown option '--egres'/],
    [["rnu", "ls"], /no command "rnu"[\s\S]*Did you mean run/],
    [["--egress", "a.test", "run", "--", "ls"], /command must come before its flags/],
    [["status"], /no command "status"[\s\S]*--help lists the commands/],
    [["allow", "a.test"], /Missing required argument[\s\S]*like: harness allow k7w packages/],
    [["run"], /no command to run/],
    [[], /no terminal, and no prompt/],
    [[...RUN, "--egress", "", "true"], /empty list/],
    [[...RUN, "--egress", "a.test", "--network", "corp", "true"], /--gateway-network corp/],
    [[...RUN, "--network", "", "true"], /--network is empty/],
    [[...RUN, "--egress-mode", "lern", "true"], /no egress mode "lern"/],
    [[...RUN, "--setup-egress", "a.test", "true"], /Add --setup/],
    [[...RUN, "--timeout", "soon", "true"], /"soon" is not a length of time/],
    [[...RUN, "--timeout", "0", "true"], /out of range/],
    [[...RUN, "--egress", "a.test", "--max-upload", "lots", "true"], /"lots" is not a size/],
    [[...RUN, "--egress", "a.test", "--max-upload", "*.a.test=1MB", "true"], /does not name one host/],
    [[...RUN, "--port", "80:", "true"], /is not \[IP:\]HOST:SANDBOX/],
    [[...RUN, "--env", "my key=hush", "true"], /--env is not NAME=VALUE/],
    [[...RUN, "--env", "hush", "true"], /not set in your environment/],
    [[...RUN, "--workdir", "app", "true"], /"app" is not an absolute path/],
    [[...RUN, "--workdir", "/workspace/bad.env/app", "true"], /bad\.env is a file/],
    [[...RUN, "-v", ".:/data:ro", "--workdir", "/data/new", "true"], /does not exist, and its mount is read-only/],
    [[...RUN, "--result-file", "-", "true"], /"-" is not the name of a file/],
    [[...RUN, "--audit-log", "-", "true"], /\/dev\/stdout works/],
    [["gateway", "--egress", "a.test", "--audit-log", "-"], /\/dev\/stdout works/],
    [[...RUN, "--audit-log", "https://other.test/in", "true"], /--audit-log takes a path on this machine, not a URL/],
    [[...RUN, "--result-file", "s3://bucket/out", "true"], /--result-file takes a path on this machine, not a URL/],
    [[...RUN, "-v", "missing:/data", "true"], /missing: it does not exist/],
    [[...RUN, "-v", ".:data", "true"], /absolute path/],
    [[...RUN, "-v", ".:/data:readonly", "true"], /no option "readonly"/],
    [[...RUN, "-v", "bad.env:/workspace", "true"], /the file \S+ over the folder \/workspace/],
    [[...RUN, "-v", ".:/workspace/bad.env", "true"], /the folder \S+ over the file \/workspace\/bad.env/],
    [[...RUN, "-f", ".", "true"], /-f needs a file/],
    [[...RUN, "-e", "missing.env", "true"], /no such file[\s\S]*a new clone or worktree lacks it/],
    [[...RUN, "-e", "bad.env", "true"], /bad\.env, line 2: this is not NAME=value/],
    [[...RUN, "--secret", "A=hush@a.test", "true"], /is not NAME@HOST/],
    [[...RUN, "--secret", "ABSENT@a.test", "true"], /ABSENT has no value/],
    [[...RUN, "--secret", "HOME@a.test:80", "true"], /only inside TLS/],
    [[...RUN, "--egress", "a.test", "--upstream-proxy", "ftp://me:hush@a.test", "true"], /not the URL of/],
    [[...RUN, "--egress", "a.test", "--gateway-ca", "bad.env", "true"], /does not hold PEM certificates/],
    [[...RUN, "-e", "KEY=hush", "true"], /looks like NAME=value/],
    [[...RUN, "--secret", "ghp_hush@a.test", "true"], /without a \$/],
    [[...RUN, "--secret", "hush@a.test", "true"], /without a \$/],
    [[...RUN, "--name", "--egress=a.test", "true"], /--name needs a value/],
    [["-p", "hi", "--name", "-nc"], /--name needs a value, and is followed by -nc/],
    [[...RUN, "--name", "-q", "true"], /--name needs a value, and is followed by -q/],
    [["audit", "show", "--host", "--json"], /--host needs a value/],
    [["-p", "hi", "-m", "--hide-keys"], /-m needs a value/],
    [[...RUN, "--egress", "a.test", "b.test", "--", "true"], /"b.test" is mixed with/],
    [[...RUN, "rm", "-f", "bad.env"], /"rm" is mixed with/],
    [[...RUN, "ls", "-la"], /flags go after --/],
    [[...RUN, "--setup", "a", "--setup", "b", "true"], /only once/],
    [[...RUN, "-f", "loop", "true"], /loop: its links lead round/],
    [[...RUN, "-v", "loop:/data", "true"], /loop: its links lead round/],
    [[...RUN, "--audit-log", "bad.env/log", "true"], /log: a part of the path is not a folder/],
    [["audit", "show", "loop"], /loop: its links lead round/],
    [["plan", "-f", "bad.yaml"], /bad\.yaml:8: The allowlist entry "\*"/],
    [["run", "--runtime", "lxc", "true"], /"lxc", which is not a runtime/],
    [["run", "--runtime", "bubblewrap", "--image", "x", "true"], /bubblewrap runtime cannot run an image \(--image/],
    [["gateway", "--listen", "127.0.0.1:0"], /needs an allowlist/],
    [["gateway", "--egress-mode", "lern", "--listen", "127.0.0.1:0"], /no egress mode "lern"/],
    [["gateway", "--egress", "a.test", "--listen", "127.0.0.1:0", "--audit-log", "bad.env"], /not an audit log/],
    [["gateway", "--egress", "a.test", "--listen", "3128"], /is not HOST:PORT/],
  ])("%j", async ([args, message]) => {
    const machine = new Machine({ files: FILES, env: { TOKEN: "hush" } });
    symlinkSync("loop", join(machine.workspace, "loop"));
    const { code, stdout, stderr } = await machine.harness(args);
    expect({ code, stdout }).toEqual({ code: 125, stdout: "" });
    expect(stderr).toMatch(message);
    expect(stderr).not.toMatch(/hush|\n\s+at /);
    expect(machine.runIds()).toEqual([]);
  });
});

describe.concurrent("a shell in a bad state", () => {
  it.for([
    ['"$@" presets > /dev/full', /Cannot write to stdout: the disk is full/],
    ['"$@" audit list --json > /dev/full', /Cannot write to stdout: the disk is full/],
    ['mkdir gone; cd gone; rmdir ../gone; "$@" run -- true', /current folder no longer exists/],
  ])("%s", async ([script, message]) => {
    const machine = new Machine();
    const { code, stderr } = await run(["sh", "-c", script, "sh", ...machine.cli], machine.spawnOptions());
    expect(code).toBe(125);
    expect(stderr).toMatch(message);
  });
});
