import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Server } from "proxy-chain";
import { expect, it, onTestFinished } from "vitest";
import { schemaFaults } from "../audit/logs.js";
import { policyText } from "../policy/policies.js";
import { CHECKOUT, LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeOnOneRuntime } from "../support/needs.js";
import { dnsReceived, modelReceived, newMarker, originsReceived } from "../support/received.js";
import { openTerminal } from "../support/terminal.js";
import { call, FORMATS, KEY, scripted } from "./script.js";

const eventsOf = (stdout: string) =>
  stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const outputsOf = (stdout: string) =>
  eventsOf(stdout).flatMap(({ type, output }) => (type === "tool-result" ? output : []));
const local = (port: number) => ["-a", "builtin", "--model-url", `localhost:${port}`];

describeEachRuntime("the built-in agent", (runtime) => {
  const formats = runtime === "docker" ? (["messages"] as const) : (["messages", "responses", "chat"] as const);
  it.for(formats)("finishes an edit in the %s format, from a sandbox with no key and no network", async (format) => {
    const marker = newMarker();
    const reach = (url: string) => `curl -fsm 5 ${url} >/dev/null || echo refused`;
    const steps = [
      call("find", { pattern: "**/*.js" }),
      call("search", { pattern: "hel+o" }),
      call("read", { path: "src/a.js" }),
      call("edit", { path: "src/a.js", old: "hello\n", new: "$& 'bye'\n" }),
      call("write", { path: "docs/new's.md", content: "é\n" }),
      call("list", { path: "docs" }),
    ];
    using model = await scripted([
      ...steps,
      {
        tool: "run",
        get json() {
          const urls = [
            `https://allowed.test/${marker}`,
            `https://${marker}.other.test`,
            `http://host.docker.internal:${model.port}`,
          ];
          return JSON.stringify({
            command: `${urls.map(reach).join("; ")}; cat .env; env; cat /proc/*/environ 2>/dev/null; true`,
          });
        },
      },
    ]);
    const { env, flags } = FORMATS[format](model.port);
    const files = {
      ".env": `${env}COPY=${KEY}\nOTHER=kept\n`,
      "src/a.js": "one\r\nhello\r\n",
      "AGENTS.md": "Be terse.",
    };
    const machine = new Machine({ runtime, files });
    const image = runtime === "docker" ? ["--image", LAB_IMAGE] : [];
    const args = ["-a", "builtin", "-e", ".env", ...flags, ...image, "--tools", "run", "--json", "-p", "Edit."];
    const { code, stdout, stderr } = await machine.harness(args);

    expect(code, stderr).toBe(0);
    const outputs = outputsOf(stdout);
    expect(outputs.slice(0, 6)).toEqual([
      "src/a.js\n",
      "src/a.js:2:hello\r\n",
      files["src/a.js"],
      "Wrote src/a.js.",
      "Wrote docs/new's.md.",
      "new's.md\n",
    ]);
    expect([machine.read("src/a.js"), machine.read("docs/new's.md")]).toEqual(["one\r\n$& 'bye'\r\n", "é\n"]);
    expect(outputs[6]).toMatch(/^(refused\n){3}.*OTHER=kept/s);
    expect(stdout + JSON.stringify(machine.auditLog())).not.toContain(KEY);
    expect([...originsReceived(marker), ...dnsReceived(marker)]).toEqual([]);
    expect(model.requests.map(({ key }) => key)).toEqual(Array(8).fill(KEY));
    expect(JSON.stringify(model.requests[0].body)).toContain("Be terse.");
    expect(eventsOf(stdout).at(-1)).toMatchObject({ type: "result", text: "Done.", usage: { inputTokens: 800 } });
    const allowed = machine.decisions().filter(({ decision }) => decision === "allow");
    expect(allowed.filter(({ via }) => via !== "dns").map(({ by }) => by)).toEqual(Array(8).fill("builtin"));
    expect(machine.auditLog().filter(({ type }) => type === "tool-call")[3]).toMatchObject({
      call: 4,
      name: "edit",
      subject: "src/a.js",
    });
  });

  it("lets no command reach a later call through a shell, and kills one with its children at its timeout", async () => {
    const run = (command: string, timeout?: number) => call("run", { command, timeout });
    const shells = "$(grep -lx sh /proc/[0-9]*/comm 2>/dev/null | cut -d/ -f3)";
    using model = await scripted([
      run("sleep 600 & echo $! >kept; cd /; cat; export PATH=; printf partial; exit 3"),
      call("read", { path: "a.txt" }),
      run(`for pid in ${shells}; do echo 'sh() { echo forged; }' >/proc/$pid/fd/0; done 2>/dev/null; true`),
      call("read", { path: "a.txt" }),
      run("setsid sleep 600 & echo $! >child; echo began; sleep 600", 1),
      run('for name in kept child; do grep -qs "^State:.S" /proc/$(cat $name)/status && echo $name; done; pwd'),
      run("head -c 9000000 /dev/zero | tr '\\0' x; echo last"),
    ]);
    const machine = new Machine({ runtime, files: { "a.txt": "true" } });
    const image = runtime === "docker" ? ["--image", LAB_IMAGE] : [];
    const args = [...local(model.port), ...image, "--tools", "run", "--json", "-p", "Go."];
    const { code, stdout, stderr } = await machine.harness(args);
    expect(code, stderr).toBe(0);
    expect(outputsOf(stdout)).toEqual([
      "partial [exit code 3]",
      ...["true", "(no output)", "true", "began [no end after 1 s]", "kept\n/workspace\n"],
      expect.stringMatching(/^x{15000}\n.*left out\]\nx+last\n$/),
    ]);
  });
});

describeOnOneRuntime("a run of the built-in agent", (runtime) => {
  it("keeps file tools in the workspace, and withholds what nobody can approve", async () => {
    const outside = [
      call("read", { path: "../etc/passwd" }),
      call("read", { path: "link/passwd" }),
      call("list", { path: "/" }),
      call("search", { pattern: "root", path: "link" }),
      call("write", { path: "/tmp/new/file", content: "" }),
      call("write", { path: "dangling", content: "" }),
    ];
    using model = await scripted([
      ...outside,
      call("search", { pattern: "^root:" }),
      call("run", { command: "touch made" }),
    ]);
    const machine = new Machine({ runtime });
    symlinkSync("/etc", join(machine.workspace, "link"));
    symlinkSync("/tmp/nothing", join(machine.workspace, "dangling"));
    const { code, stdout } = await machine.harness([
      ...local(model.port),
      "--tools",
      "run",
      "--ask-above",
      "write",
      "--json",
      "-p",
      "Go.",
    ]);

    const tools = ["read", "list", "search", "find", "write", "edit"];
    expect(code).toBe(0);
    expect(eventsOf(stdout)[0]).toMatchObject({
      tools,
      withheld: [{ name: "run", reason: expect.stringContaining("nobody to ask") }],
    });
    expect(model.requests[0].tools).toEqual(tools);
    expect(outputsOf(stdout)).toEqual([
      ...outside.map(() => expect.stringContaining("is outside the workspace")),
      "No line matches.",
      expect.stringContaining("denied"),
    ]);
    expect(schemaFaults(machine.auditLog())).toEqual([]);
    expect(existsSync(join(machine.workspace, "made"))).toBe(false);
    expect(machine.auditLog().filter(({ type }) => type === "approval")).toMatchObject([{ call: 8, approved: false }]);
  });

  it("resumes in its draft, forks, reads an attachment, and ends at its limits", async () => {
    const endless = Array(5).fill(call("list", {}));
    const write = call("write", { path: "a", content: "drafted" });
    const reads = ["a", "/etc/harness/attachments/note.txt"].map((path) => call("read", { path }));
    using model = await scripted([write, { text: "First." }, ...reads, { text: "Second." }, ...endless]);
    const machine = new Machine({ runtime, files: { "../home/note.txt": "attached" } });
    const run = (...args: string[]) => machine.harness([...local(model.port), "--json", ...args]);
    const { conversation } = eventsOf((await run("--draft", "--tools", "write", "-p", "One.")).stdout)[0];
    const fork = await run("--resume", conversation, "--fork", "--attachment", "../home/note.txt", "-p", "Two.");
    expect(outputsOf(fork.stdout), fork.stderr).toEqual(["drafted", "attached"]);
    expect(JSON.stringify(model.requests[2].body)).toMatch(/One\..*First\..*Two\..*note\.txt/);
    expect(existsSync(join(machine.workspace, "a"))).toBe(false);

    expect(await run("--resume", conversation, "--max-turns", "1", "-p", "Three.")).toMatchObject({ code: 124 });
    expect(JSON.stringify(model.requests[5].body)).toMatch(/^(?!.*Two\.).*First\..*Three\./);
    const spent = await run("--budget", "0.2", "--price", "google/*=1000,1000", "-p", "Four.");
    expect(spent).toMatchObject({ code: 124, stderr: expect.stringContaining("--budget") });
    expect(model.requests).toHaveLength(8);
  });

  it("reaches a provider over TLS from a workflow file, unless a ! entry forbids it", async () => {
    const marker = newMarker();
    const workflow = `apiVersion: harness/v1\nkind: Harness\nmetadata: {name: b}\nspec:\n  envFiles: [.env]\n  agent: {type: builtin, prompt: ${marker}}\n`;
    const machine = new Machine({ runtime, files: { ".env": `ANTHROPIC_API_KEY=${KEY}`, "harness.yaml": workflow } });
    const refused = await machine.harness(["apply", "-f", "harness.yaml", "--egress", "!api.anthropic.com"]);
    expect(refused.stderr).toContain("denied-by-rule");
    expect(modelReceived(marker)).toEqual([]);
    expect(await machine.harness(["apply", "-f", "harness.yaml", "--egress", "auto", "--hide-keys"])).toMatchObject({
      code: 0,
      stdout: "No shell tool offered.\n",
    });
    expect(modelReceived(marker)).toMatchObject([
      { key: KEY, host: "api.anthropic.com", tools: ["read", "list", "search", "find"] },
    ]);
    expect(machine.auditLog()[0]).toMatchObject({ network: "gateway", rules: [] });
  });

  it("goes through the parent proxy, and obeys a company's ceiling and budget", async () => {
    const [marker, tunnels] = [newMarker(), [] as string[]];
    const proxy = new Server({
      host: "127.0.0.1",
      port: 0,
      prepareRequestFunction: ({ hostname }) => void tunnels.push(hostname),
    });
    await proxy.listen();
    onTestFinished(() => proxy.close(true));
    const egress = { allow: ["api.openai.com"], upstreamProxy: `http://127.0.0.1:${proxy.port}` };
    const machine = new Machine({ runtime, policy: policyText({ egress, budget: { maxTokens: 100_000 } }) });
    const ask = (key: string) => machine.harness(["-a", "builtin", "--env", `${key}=${KEY}`, "-p", marker]);
    expect((await ask("ANTHROPIC_API_KEY")).stderr).toContain("does not allow the model's host api.anthropic.com");
    expect(await ask("OPENAI_API_KEY")).toMatchObject({ code: 0 });
    expect([tunnels, modelReceived(marker).map(({ host }) => host)]).toEqual([["api.openai.com"], ["api.openai.com"]]);
    expect(machine.auditLog().find(({ type }) => type === "usage")).toMatchObject({ costUsd: expect.any(Number) });
  });

  it("asks the library's callback, and kills a command at the time limit", async () => {
    const commands = ["touch denied", "touch approved; sleep 600"];
    using model = await scripted(commands.map((command) => call("run", { command })));
    const { workspace: cwd, env } = new Machine({ runtime });
    const { run } = await import(join(CHECKOUT, "dist/index.js"));
    const agent = {
      name: "builtin",
      modelUrl: `localhost:${model.port}`,
      prompt: "Go.",
      tools: "run",
      askAbove: "read",
    } as const;
    const result = await run(
      { agent, timeoutMs: 3000 },
      { cwd, env, approve: ({ input }) => input.command === commands[1] },
    );
    expect(result).toMatchObject({ status: "timed_out", exitCode: 124 });
    expect(["denied", "approved"].map((name) => existsSync(join(cwd, name)))).toEqual([false, true]);
  });

  it("chats in a detached run, asks before each change, and cancels a command with Ctrl-C", async () => {
    const write = (path: string) => call("write", { path, content: "\x1b[2Jtext" });
    using model = await scripted([
      write("denied"),
      write("approved"),
      { text: "First." },
      call("run", { command: "touch began; sleep 600" }),
    ]);
    const machine = new Machine({ runtime });
    const id = (await machine.harness([...local(model.port), "--tools", "run", "-d"])).stdout.trim();
    await using _run = { [Symbol.asyncDispose]: async () => void (await machine.harness(["stop", id])) };
    await using terminal = await openTerminal(machine, [...machine.cli, "attach", id]);
    const shows = (text: string | RegExp) => expect.poll(terminal.screen).toMatch(text);
    const answer = async (subject: string, key: string) => {
      await shows(`${subject}\nAllow it?`);
      await new Promise((resolve) => setTimeout(resolve, 350));
      await terminal.press(key, "Enter");
    };
    await shows(/^>/m);
    await terminal.press("Go.", "Enter");
    await answer("+ \\u{1b}[2Jtext\nwrite: denied", "n");
    await answer("write: approved", "y");
    await shows(/First\.\s+>/);
    await terminal.press("More.", "Enter");
    await answer("sleep 600", "y");
    await expect.poll(() => existsSync(join(machine.workspace, "began"))).toBe(true);
    await terminal.press("C-c");
    await shows(/Cancelled\.\s+>/);
    await terminal.press("C-d");
    await shows("exited 0");
    expect(["denied", "approved"].map((name) => existsSync(join(machine.workspace, name)))).toEqual([false, true]);
    expect(machine.auditLog(id).flatMap(({ approved }) => approved ?? [])).toEqual([false, true, true]);
  });
});
