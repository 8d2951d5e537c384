// Real git against the real `git http-backend`.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv2020 } from "ajv/dist/2020.js";
import { expect, it } from "vitest";
import { CHECKOUT } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeOnOneRuntime } from "../support/needs.js";
import { AUTHOR, startGitHost, TOKEN } from "./host.js";

const UNTOUCHED = ["refs/heads/agent/old first", "refs/heads/main first"];

describeOnOneRuntime("--git", (runtime) => {
  it("moves only the allowed branches of the allowed repository, and says why not the others", async () => {
    await using server = await startGitHost(["acme/app", "acme/docs", "acme/app2"]);
    const { host } = server;
    const remote = "ssh://forge@spare.test:2222/acme/docs";
    const files = { ".git/config": `[remote "origin"]\nurl = ${remote}\n` };
    const machine = new Machine({ runtime, ordinaryUser: true, files, env: { TOKEN } });
    const script = `export ${Object.entries(AUTHOR)
      .map((pair) => pair.join("="))
      .join(" ")}
      try() { name=$1; shift; "$@" >"/workspace/$name" 2>&1; echo "$name $?"; }
      try clone git clone git@spare.test:acme/app.git /tmp/app
      try docs git clone --depth 1 ${remote} /tmp/docs
      try other git clone https://${host}/acme/app2.git /tmp/app2
      cd /tmp/app && git commit -q --allow-empty -m small && git tag agent/v1
      try two git push origin HEAD:agent/one HEAD:agent/ünï
      try main git push origin HEAD:main
      try mixed git push origin HEAD:agent/two HEAD:main
      try deep git push origin HEAD:refs/heads/agent/a/b
      try tag git push origin agent/v1
      try delete git push origin :agent/old
      try option git push -o merge_request.auto_merge origin HEAD:agent/three
      try many git push origin $(seq -f 'HEAD:refs/heads/agent/%0900.0f' 300)
      try read-only git push https://${host}/acme/docs HEAD:refs/heads/agent/one
      try elsewhere git push https://${host}/acme/app2 HEAD:refs/heads/agent/one
      head -c 3000000 /dev/urandom >big && git add big && git commit -qm big
      try big-main git push origin HEAD:main
      try big git push origin HEAD:agent/big
      git clone -q --depth 1 -b agent/one https://${host}/acme/app /tmp/shallow && cd /tmp/shallow
      git commit -q --allow-empty -m shallow && try shallow git push origin HEAD:agent/shallow
      try batch curl -sS -u "me:$TOKEN" https://${host}/acme/app.git/info/lfs/objects/batch \\
        -d '{"operation":"download","objects":[{"oid":"${"a".repeat(64)}","size":1}]}'`;
    const rules = [`${host}/acme/app:agent/*`, `${host}/acme/docs`];
    const flags = [...rules.flatMap((rule) => ["--git", rule]), "--egress", `.${host}`, ...server.login];
    const { stdout, stderr } = await machine.sandbox(flags, script);

    expect(server.refsOf("acme/app"), stdout + stderr + machine.read("clone")).toEqual([
      ...["refs/heads/agent/big big", "refs/heads/agent/old first", "refs/heads/agent/one small"],
      ...["refs/heads/agent/shallow shallow", "refs/heads/agent/ünï small", "refs/heads/main first"],
    ]);
    expect([server.refsOf("acme/docs"), server.refsOf("acme/app2")]).toEqual([UNTOUCHED, UNTOUCHED]);
    expect(server.requests().filter((line) => /app2|docs.*receive/.test(line))).toEqual([]);
    expect(stdout.match(/^\S+(?= 0$)/gm)).toEqual(["clone", "docs", "two", "big", "shallow", "batch"]);

    const onlyBranches = "harness refused this (ref-not-listed): only branches that match agent/* may be pushed";
    for (const name of ["main", "mixed", "deep", "tag", "big-main"]) expect(machine.read(name)).toContain(onlyBranches);
    expect(machine.read("mixed")).toMatch(/\[remote rejected\] HEAD -> agent\/two \(not sent/);
    expect(machine.read("delete")).toContain("no branch may be deleted");
    expect(machine.read("many")).toContain("remote: harness refused this (body-too-large)");
    expect(machine.read("option")).toContain("push options are not allowed");
    expect(machine.read("read-only")).toContain(`remote: harness refused this (ref-not-listed): ${host}/acme/docs is`);
    expect(machine.read("other")).toContain(`--git allows only ${host}/acme/app (fetch, and push to agent/*), `);
    // The server repeats the login in this answer.
    expect(JSON.parse(machine.read("batch")).objects[0].actions.download.header).toEqual({});

    const pushes = machine.decisions().filter(({ refs }) => refs);
    const allowed = pushes.filter(({ decision }) => decision === "allow").flatMap(({ refs }) => refs);
    const names = ["one", "ünï", "big", "shallow"].map((name) => `refs/heads/agent/${name}`);
    expect(allowed).toEqual(
      names.map((ref) => ({ ref, from: "0".repeat(40), to: server.git("acme/app", "rev-parse", ref) })),
    );
    expect(pushes[1]).toMatchObject({
      ...{ decision: "deny", reason: "ref-not-listed", repository: `${host}/acme/app` },
      refs: [{ ref: "refs/heads/main" }],
    });
    const schema = JSON.parse(readFileSync(join(CHECKOUT, "schemas/audit-record.schema.json"), "utf8"));
    const fits = new Ajv2020({ validateFormats: false }).compile(schema);
    expect(machine.auditLog().filter((record) => !fits(record))).toEqual([]);

    const suggested = (await machine.harness(["audit", "suggest"])).stdout;
    for (const rule of rules) expect(suggested).toContain(`# --git '${rule}'\n`);
    expect(suggested.match(/^[^#\n].*/gm)).toBeNull();
  });
});
