import { describe, expect, it } from "vitest";
import type { LoadOptions } from "../../src/workflow/load.js";
import { scratchFolder } from "../support/scratch.js";
import { load, ref, refusal, workflow } from "./files.js";

describe("a faulty file", () => {
  it.each([
    ["command: x\negres: {}", 'harness.yaml:6: spec has no key "egres". Did you mean "egress"?'],
    ["agent:\n  type: pi\n  promt: x", 'harness.yaml:7: spec.agent has no key "promt". Did you mean "prompt"?'],
    ["env_files: [a]", 'Did you mean "envFiles"?'],
    ["image: node", 'spec has no key "image". Did you mean spec.sandbox.image?'],
    ["source: {rpeo: x}", 'Did you mean "repo"?'],
    [
      "sandbox:\n  volumes:\n    - {source: a, target: /a, readonly: true}",
      ':7: spec.sandbox.volumes[0] has no key "readonly". Did you mean "readOnly"?',
    ],
    ["source:\n  ref: main", ":5: spec.source.repo is missing."],
    ["egress:\n  # allow: [a.example.com]", ":5: spec.egress has no value."],
    ["egress: [a.example.com]", ":5: spec.egress must be a mapping."],
    ["hideKeys: maybe", ":5: spec.hideKeys must be true or false."],
    ["timeout: soon", ":5: spec.timeout must be a length of time"],
    ["agent: {maxTokens: 1e3}", "spec.agent.maxTokens must be a number above zero"],
    ["agent: {type: nobody}", "spec.agent.type must be one of pi, "],
    ["sandbox: {image: ''}", "spec.sandbox.image is empty."],
    ["command:\n  - echo\n  - a: b", ":7: spec.command[1] must be a single value."],
    ["env: {A B: c}", "spec.env has a key that is no variable's name."],
    ["payloads: [{path: /a}]", "spec.payloads[0] needs either content or file."],
    ["payloads: [{path: /a, content: x}, {path: /a/b, content: y}]", "/a and /a/b collide"],
    ["payloads: [{path: /a, file: /dev/zero}]", "not a regular file"],
    ["egress: {}\negress: {}", ":6: this key is given twice."],
    ["egress:\n  allow:\n    - !uploads.example.com\n", ":7: YAML reads a leading ! as a tag. Put a value in quotes"],
    ["egress:\n  allow:\n    - ! uploads.example.com\n", ":7: YAML reads a leading ! as a tag."],
    ["egress:\n  allow:\n    - *.example.com\n", ":7: YAML reads a leading * as an alias."],
    ["egress:\n  allow:\n    - @list.txt\n", ":7: this is not valid YAML."],
    [`command: ${ref("ABSENT")}`, ":5: the variable ABSENT is not set."],
    [`command: ${ref("name%.txt")}`, "double the dollar sign"],
    [`command: ${ref("constructor")}`, "the variable constructor is not set."],
  ])("%j is refused with its line and cause", (spec, expected) => {
    expect(refusal(workflow(spec))).toContain(expected);
  });

  it.each([
    ["", "apiVersion is missing."],
    ["- a", "the file must be a mapping."],
    ["apiVersion: harness/v2\nlater: 1", ":1: apiVersion must be harness/v1."],
    [workflow("sandbox: {keep: true}", "../up"), ":3: metadata.name names the kept sandbox, so it must be"],
    [`\`\`\`yaml\n${workflow("command: x")}\`\`\``, "they are Markdown"],
    [workflow("timeout:\u00a01m\ncommand: x"), "no-break space"],
    [`${workflow("command: x")}---\n${workflow("command: y")}`, ":6: a second document starts here."],
    [workflow("command: x").replace("  command", "\tcommand"), ":5: YAML does not allow tabs"],
    [`${workflow("command: x")}#${"x".repeat(1_000_000)}`, "larger than 1 MB"],
  ])("is refused as a whole (%#)", (text, expected) => {
    expect(refusal(text)).toContain(expected);
  });

  it("is refused when its aliases multiply", () => {
    const levels = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);
    expect(refusal(`a0: &a0 x\n${levels.join("\n")}`)).toContain("cannot be expanded");
  });
});

describe("values", () => {
  it("are the text that was written", () => {
    const { spec, source } = load(workflow("source: {repo: /r/app, ref: 1.10}\nenv: {A: 007, B: 1e3, C: True, D: no}"));
    expect([source?.ref, spec.env]).toEqual(["1.10", { A: "007", B: "1e3", C: "True", D: "no" }]);
  });

  it("are the same however the file was saved", () => {
    const text = workflow("agent:\n  type: Claude\n  prompt: |\n    één\n    two\nhideKeys: Yes");
    const latin1 = (more: string) => load(Buffer.from(workflow(`# café\ncommand: |\n  id\n  ${more}`), "latin1")).spec;
    expect(latin1("ls").notices).toEqual([]);
    expect(latin1("ls café").notices).toEqual([expect.stringContaining("yaml:8: a character here is not valid UTF-8")]);
    const utf16 = Buffer.from(`\ufeff${text}`, "utf16le");
    for (const saved of [`\ufeff${text.replaceAll("\n", "\r\n")}`, utf16, `---\n${text}---\n`]) {
      expect(load(saved).spec).toMatchObject({ agent: { name: "claude", prompt: "één\ntwo\n" }, hideKeys: true });
    }
  });

  it("may name a run in any script", () => {
    expect(load(workflow("command: x", "審査 é")).spec.name).toBe("審査 é");
  });

  it("may be shared through anchors", () => {
    const { spec } = load(workflow("egress: {allow: &l [a.example.com]}\nsetup: {<<: {command: x}, egress: *l}"));
    expect(spec).toMatchObject({ setup: "x", setupEgress: ["a.example.com"] });
  });

  it("lock the run as soon as there is an egress section", () => {
    expect(load(workflow("egress: {}")).spec.egress).toEqual([]);
    expect(load(workflow({ egress: { allow: [ref("MORE:-")] } })).spec.egress).toEqual([]);
    expect(load(workflow("command: x")).spec.egress).toBeUndefined();
  });

  it("find lists and the workspace beside the file", () => {
    const allow = ["a.example.com, @b.txt", "@my list.txt"];
    const { spec, folder } = load(workflow({ egress: { allow } }), {}, { "my list.txt": "" });
    expect(spec.egress).toEqual(["a.example.com", `@${folder}/b.txt`, `@${folder}/my list.txt`]);
    expect(spec.workspace).toBe(folder);
  });
});

describe("variables", () => {
  it.each([
    [`a ${ref("SET")} b`, "a value b"],
    [ref("ABSENT:-other one"), "other one"],
    [ref("EMPTY:-other"), "other"],
    [ref("EMPTY"), ""],
    [`$${ref("SET")} $SET $$ $(date)`, `${ref("SET")} $SET $$ $(date)`],
    [ref("NESTED"), `${ref("SET")} $&`],
    [ref("YAML"), 'x"\n  egress: {mode: learn} #'],
  ])("%j is filled in as %j, and stays one value", (written, expected) => {
    const env = { SET: "value", EMPTY: "", NESTED: `${ref("SET")} $&`, YAML: 'x"\n  egress: {mode: learn} #' };
    const { spec } = load(workflow({ env: { A: written } }), { env });
    expect([spec.env, spec.egressMode]).toEqual([{ A: expected }, undefined]);
  });

  it("stand for numbers and switches too, and mean nothing in a comment", () => {
    const text = workflow(`timeout: ${ref("T")} # ${ref("ABSENT")}\nhideKeys: ${ref("H")}`);
    expect(load(text, { env: { T: "90", H: "true" } }).spec).toMatchObject({ timeoutMs: 90_000, hideKeys: true });
  });
});

describe("precedence", () => {
  const specOf = (spec: object, options: Partial<LoadOptions>) => load(workflow(spec), options).spec;

  it("puts a flag over the environment, and that over the file", () => {
    const file = { sandbox: { runtime: "docker" }, egress: { upstreamProxy: "file.test:1" } };
    const env = { HARNESS_CONTAINER_RUNTIME: "bubblewrap", HTTPS_PROXY: "env.test:1" };
    const pick = ({ runtime, upstreamProxy }: ReturnType<typeof specOf>) => [runtime, upstreamProxy];
    expect(pick(specOf(file, { overrides: { runtime: undefined } }))).toEqual(["docker", "file.test:1"]);
    // Left unsaid, both are taken from the environment by the run.
    expect(pick(specOf(file, { env }))).toEqual([undefined, undefined]);
    expect(pick(specOf(file, { env, overrides: { runtime: "auto", upstreamProxy: "none" } }))).toEqual([
      "auto",
      "none",
    ]);
  });

  it("replaces the allowlist, adds secrets, and lets -e beat the file's variables", () => {
    const cwd = scratchFolder({ "more.env": "A=flag" });
    const file = { egress: { allow: "a.test" }, secrets: "ONE@a.test", env: { A: "file", B: "file" } };
    const spec = specOf(file, {
      cwd,
      overrides: { egress: ["b.test"], secrets: ["TWO@b.test"], envFiles: ["more.env"] },
    });
    expect([spec.egress, spec.secrets, spec.env]).toEqual([
      ["b.test"],
      ["ONE@a.test", "TWO@b.test"],
      { A: "flag", B: "file" },
    ]);
  });

  const agent = { type: "claude", prompt: "file", json: true, args: ["-x"] };
  const asWritten = { name: "claude", prompt: "file", json: true, args: ["-x"] };
  it.each<[object, Partial<LoadOptions>, object]>([
    [
      { agent },
      { overrides: { agent: { prompt: "flag", name: undefined } } },
      { agent: { ...asWritten, prompt: "flag" } },
    ],
    [{ agent }, { args: ["-y"] }, { agent: { ...asWritten, args: ["-y"] } }],
    [{ agent }, { attach: true }, { agent: { name: "claude", args: ["-x"] } }],
    [{ agent }, { overrides: { entrypoint: "sh" }, args: ["-c", "id"] }, { agent: asWritten, command: ["-c", "id"] }],
    [{ agent }, { overrides: { command: ["id"] } }, { command: ["id"] }],
    [{ command: "a | b" }, {}, { command: ["sh", "-c", "a | b"] }],
    [{ command: ["a"] }, { args: ["b"] }, { command: ["b"] }],
    [{ command: ["a"] }, { overrides: { entrypoint: "sh" } }, {}],
    [{ command: ["a"] }, { overrides: { agent: { prompt: "flag" } } }, { agent: { prompt: "flag" } }],
    [{ sandbox: { image: "own" } }, {}, {}],
    [{ timeout: 1 }, {}, { agent: {} }],
  ])("chooses the program of %j with %j", (file, options, expected) => {
    const { agent, command } = specOf(file, options);
    expect({ agent, command }).toEqual(expected);
  });
});

describe("a source", () => {
  it.each([
    ["https://example.com/acme/app.git", "https://example.com/acme/app.git"],
    ["https://me:p%40ss@example.com:8443/acme/app/", "https://example.com:8443/acme/app/"],
    ["git@example.com:acme/app.git", "git@example.com:acme/app.git"],
    ["example.com:app", "example.com:app"],
    ["ssh://git@example.com:2222/acme/app", "ssh://git@example.com:2222/acme/app"],
    ["file:///srv/app.git", "file:///srv/app.git"],
    ["/srv/app/.git", "/srv/app/.git"],
  ])("%s lands in its destination under its own name", (repo, shown) => {
    const { source, spec } = load(workflow({ source: { repo, destination: "/src/" } }));
    expect([source?.repo, source?.path, spec.workdir]).toEqual([shown, "/src/app", "/src/app"]);
  });

  it.each([
    ...["--upload-pack=x", "ext::sh -c x", "fd::7", "other://example.com/app", "ssh://-oProxyCommand=x/app", "host:-x"],
    ...[
      "ssh://me:hunter2@example.com/app",
      "https://example.com/app?token=hunter2",
      "https://me:1/hunter2@example.com/app",
    ],
    ...[
      "me:hunter2@example.com/app",
      "https://me:a%0Ahunter2@example.com/app",
      "example.com:a/..",
      "https://example.com",
    ],
  ])("is refused, and not repeated, when its repo is %s", (repo) => {
    const message = refusal(workflow({ source: { repo } }));
    expect(message).toContain("not a repository's address");
    expect(message).not.toContain("hunter2");
  });

  it.each(["--upload-pack=x", "+a", "a:b", "a b", "a..b", "main~1", "*", "@{u}"])(
    "is refused when its ref is %s",
    (ref) => {
      expect(refusal(workflow({ source: { repo: "/srv/app", ref } }))).toContain("not the name of a branch");
    },
  );
});
