import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { expect, it } from "vitest";
import { call, scripted } from "../builtin/script.js";
import { Machine } from "../support/machine.js";
import { describeOnOneRuntime } from "../support/needs.js";
import { newMarker, originsReceived } from "../support/received.js";

/** An editor that would grant anything. The test agent stands in for opencode, which needs no adapter. */
function openEditor(machine: Machine, flags: string[], optionId = "once") {
  const server = machine.start(["acp", ...flags]);
  const heard: { method: string; params }[] = [];
  const { readable, writable } = acp.ndJsonStream(
    Writable.toWeb(server.child.stdin),
    Readable.toWeb(server.child.stdout.pipe(new PassThrough())),
  );
  const grant =
    (method: string, result) =>
    async ({ params }) => {
      heard.push({ method, params });
      return result;
    };
  const { agent } = acp
    .client()
    .onRequest("fs/read_text_file", grant("fs", { content: "the user's secret" }))
    .onRequest("fs/write_text_file", grant("fs", {}))
    .onRequest("terminal/create", grant("terminal", { terminalId: "1" }))
    .onRequest("session/request_permission", grant("question", { outcome: { outcome: "selected", optionId } }))
    .onNotification("session/update", grant("update", undefined))
    .connect({ readable, writable });
  return { server, agent, heard };
}

const INITIALIZE = {
  protocolVersion: 1,
  clientCapabilities: { fs: { readTextFile: true, writeTextFile: true }, terminal: true, auth: { terminal: true } },
};

describeOnOneRuntime("harness acp", (runtime) => {
  it("gives an agent neither the editor's files nor its terminal, maps paths, and asks the editor about a host", async () => {
    const machine = new Machine({ runtime, env: { TOKEN: "the-real-token" } });
    const installed = "../home/node_modules/opencode-ai";
    machine.write({
      [`${installed}/package.json`]: JSON.stringify({ name: "opencode-ai", type: "module" }),
      [`${installed}/opencode`]: readFileSync(join(import.meta.dirname, "agent.mjs")),
      "../home/secret": "the user's secret",
    });
    chmodSync(join(machine.workspace, installed, "opencode"), 0o755);
    machine.env.PATH = `${join(machine.workspace, installed)}:${machine.env.PATH}`;
    const spec = { agent: { type: "opencode" }, egress: { mode: "ask" }, sandbox: { draft: true } };
    machine.write({
      "harness.yaml": JSON.stringify({ apiVersion: "harness/v1", kind: "Harness", metadata: { name: "app" }, spec }),
    });
    await machine.harness(["trust", "--yes"]);
    const { server, agent, heard } = openEditor(machine, ["--env", "OPENAI_API_KEY=k", "--secret", "TOKEN@other.test"]);
    await using _ = server;

    await agent.request("initialize", INITIALIZE);
    await expect(agent.request("session/new", { cwd: machine.home, mcpServers: [] })).rejects.toThrow(/does not have/);
    const env = [{ name: "KEY", value: "the-real-token" }];
    const mcpServers = [{ name: "db", command: join(machine.workspace, "db"), args: [], env }];
    const { sessionId } = await agent.request("session/new", { cwd: machine.workspace, mcpServers });
    const marker = newMarker();
    const task = { file: join(machine.home, "secret"), url: `https://allowed.test/${marker}` };
    const prompt: acp.ContentBlock[] = [
      { type: "text", text: JSON.stringify(task) },
      { type: "resource_link", name: "a", uri: `file://${machine.workspace}/a%20b.txt#L1` },
    ];
    expect(await agent.request("session/prompt", { sessionId, prompt })).toEqual({ stopReason: "end_turn" });

    const updates = heard.filter(({ method }) => method === "update").map(({ params }) => params.update);
    const report = JSON.parse(updates.at(-1).content.text);
    expect(report).toMatchObject({
      "session/new": { cwd: "/workspace", mcpServers: [{ command: "/workspace/db" }] },
      answers: Array(3).fill({ error: { code: -32601 } }),
      page: expect.stringContaining("hello from allowed.test"),
      link: "file:///workspace/a%20b.txt#L1",
    });
    expect(report.initialize.clientCapabilities).toEqual({
      fs: { readTextFile: false, writeTextFile: false },
      terminal: false,
    });
    expect(JSON.stringify(report)).not.toMatch(/the-real-token|user's secret/);
    expect(heard.filter(({ method }) => method !== "update")).toMatchObject([
      { method: "question", params: { toolCall: { title: expect.stringContaining("allowed.test:443") } } },
    ]);
    expect(originsReceived(marker)).not.toEqual([]);
    expect(updates.at(-2).locations).toEqual([{ path: join(machine.workspace, "a.txt") }]);
    expect(updates.map(({ title }) => title).join()).toContain("terminal/create, which was refused");

    await expect(agent.request("session/close", { sessionId })).rejects.toThrow("exit code 3");
    expect((await server.done).code).toBe(3);
  });

  it.each([
    [["-a", "shell"], "does not speak the Agent Client Protocol"],
    [["--audit-log", "/dev/stdout"], "carries the protocol"],
  ])("tells the editor why %j does not start", async (flags, cause) => {
    const { server, agent } = openEditor(new Machine({ runtime }), flags);
    await expect(agent.request("initialize", INITIALIZE)).rejects.toThrow(cause);
    expect(await server.done).toMatchObject({ code: 125, stderr: expect.stringContaining(cause) });
  });

  it("serves the built-in agent, which acts only on the editor's approval and can load its session again", async () => {
    const write = (path: string) => call("write", { path, content: "```\n<!-- text -->" });
    using model = await scripted([write("denied"), { text: "First." }, write("approved")]);
    const machine = new Machine({ runtime });
    const flags = ["-a", "builtin", "--model-url", `localhost:${model.port}`, "--tools", "write"];
    const place = { cwd: machine.workspace, mcpServers: [] };
    let sessionId = "";
    for (const choice of ["deny", "allow"]) {
      const { server, agent, heard } = openEditor(machine, flags, choice);
      await using _ = server;
      await agent.request("initialize", INITIALIZE);
      if (sessionId) await agent.request("session/load", { ...place, sessionId });
      else ({ sessionId } = await agent.request("session/new", place));
      const prompt: acp.ContentBlock[] = [{ type: "text", text: `Go, ${choice}.` }];
      expect(await agent.request("session/prompt", { sessionId, prompt })).toEqual({ stopReason: "end_turn" });
      const text = expect.stringMatching(/^````\n\+ ```\n\+ <!-- text -->\nwrite: \w+\n````$/);
      expect(heard.filter(({ method }) => method !== "update")).toMatchObject([
        { method: "question", params: { toolCall: { kind: "edit", content: [{ content: { text } }] } } },
      ]);
      expect(JSON.stringify(heard)).toContain(choice === "deny" ? '"failed"' : '"completed"');
      server.child.stdin.end();
      await expect.poll(() => server.child.exitCode).toBe(0);
    }
    expect(["denied", "approved"].map((name) => existsSync(join(machine.workspace, name)))).toEqual([false, true]);
    expect(JSON.stringify(model.requests[2].body)).toMatch(/Go, deny.*First.*Go, allow/);
  });
});
