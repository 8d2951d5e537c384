import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { Editor } from "../../src/acp/editor.js";
import { PathMap } from "../../src/acp/paths.js";
import { Relay } from "../../src/acp/relay.js";
import { scratchFolder } from "../support/scratch.js";

const top = scratchFolder({ "project/a.txt": "", "data/b.txt": "", "home/key": "" });
const [project, data] = [join(top, "project"), join(top, "data")];
symlinkSync(join(top, "home"), join(project, "out"));
symlinkSync(join(top, "home/absent"), join(project, "broken"));
symlinkSync(project, join(top, "alias"));
const ROOTS = [
  { source: project, target: "/workspace" },
  { source: data, target: "/data" },
];

function newRelay(isLocked = true) {
  const [toEditor, toAgent] = [[], []];
  const editor = new Editor((message) => toEditor.push(JSON.parse(JSON.stringify(message))));
  const sandbox = { paths: new PathMap(ROOTS), conceal: (text) => text, isLocked };
  const relay = new Relay({ editor, sandbox, toAgent: (message) => toAgent.push(message), notify() {} });
  const update = (fields) => relay.fromAgent({ method: "session/update", params: { sessionId: "s", update: fields } });
  const answer = (method: string, result: unknown) => {
    relay.fromEditor({ id: "x", method, params: { sessionId: "s" } });
    relay.fromAgent({ id: "x", result });
    return toEditor.at(-1);
  };
  const say = (text: string, sessionUpdate = "agent_message_chunk") =>
    update({ sessionUpdate, content: { type: "text", text } });
  const said = () => toEditor.map(({ params }) => params?.update.content.text ?? "").join("");
  return { relay, editor, toEditor, toAgent, update, answer, say, said };
}

describe("the paths of an editor", () => {
  it.each([
    ["/workspace/a.txt", `${project}/a.txt`],
    ["/workspace/new/file", `${project}/new/file`],
    [`${project}/a.txt`, `${project}/a.txt`],
    ["/data/b.txt", `${data}/b.txt`],
    ["/workspace/../etc/passwd", undefined],
    ["/workspace-2/a", undefined],
    ["/workspace/out/key", undefined],
    [`${top}/home/key`, undefined],
    ["/workspace/broken", undefined],
    ["/workspace/broken/new", undefined],
    ["a.txt", undefined],
  ])("get %s from the sandbox as %s", (path, onHost) => {
    expect(new PathMap(ROOTS).toHost(path)).toBe(onHost);
  });

  it("lead from a folder to the workspace when only one of its files is mounted", () => {
    const paths = new PathMap([{ source: `${project}/a.txt`, target: "/workspace/a.txt" }]);
    expect([paths.open(project), paths.open(data), paths.toHost("/workspace/b")]).toEqual([
      "/workspace",
      undefined,
      undefined,
    ]);
  });

  it("come back under the name by which the editor opened the project", () => {
    const paths = new PathMap(ROOTS);
    expect(paths.open(`${top}/alias`)).toBe("/workspace");
    expect(paths.uriToHost("file:///workspace/a.txt#L2")).toBe(`file://${top}/alias/a.txt#L2`);
  });
});

describe("the relay", () => {
  it.each(["terminal/output", "elicitation/create", "mcp/connect", "_editor/open", "constructor"])(
    "keeps %s from the editor, as a request and as a notification",
    (method) => {
      const { relay, toEditor, toAgent } = newRelay();
      for (const id of [1, undefined, null, {}]) relay.fromAgent({ id, method, params: {} });
      expect([toEditor, toAgent]).toMatchObject([[], [{ id: 1, error: { code: -32601 } }]]);
    },
  );

  it("takes out each way of signing in that has the editor start a program", () => {
    const authMethods = [
      { id: "a", name: "A", type: "terminal", args: ["-v", "/:/host"] },
      { id: "b", name: "B", type: "env_var" },
      { id: "c", name: "C", _meta: { "terminal-auth": { command: "sh" } } },
    ];
    const agentCapabilities = { mcpCapabilities: { http: true, acp: true }, nes: {}, _meta: {} };
    expect(newRelay().answer("initialize", { protocolVersion: 1, authMethods, agentCapabilities }).result).toEqual({
      protocolVersion: 1,
      authMethods: [{ id: "c", name: "C" }],
      agentCapabilities: { mcpCapabilities: { http: true } },
    });
  });

  it.each([
    ["initialize", { protocolVersion: 2 }],
    ["session/new", { sessionId: "../../file" }],
    ["session/prompt", null],
  ])("turns a bad answer to %s into an error", (method, result) => {
    expect(newRelay().answer(method, result)).toEqual({ id: "x", error: expect.objectContaining({ code: -32603 }) });
  });

  it("points the editor only at the user's mounted files", () => {
    const { update, toEditor } = newRelay();
    const block = (content: object) => ({ type: "content", content });
    update({
      sessionUpdate: "tool_call",
      toolCallId: "t",
      title: "T",
      _meta: { terminal_info: {} },
      locations: [{ path: "/etc/passwd" }, { path: "/workspace/a.txt", line: 2 }, { path: "/workspace/![](x)" }],
      content: [
        { type: "terminal", terminalId: "1" },
        { type: "diff", path: "/workspace/a.txt", newText: "vec![1]" },
        { type: "diff", path: "/workspace/out/key", newText: "" },
        block({ type: "resource_link", name: "n", uri: "editor://run" }),
        block({ type: "image", mimeType: "image/png", data: "AA==", uri: "https://denied.test/" }),
        block({ type: "image", mimeType: "image/svg+xml", data: "AA==" }),
      ],
    });
    expect(toEditor[0].params.update).toEqual({
      sessionUpdate: "tool_call",
      toolCallId: "t",
      title: "T",
      locations: [{ path: `${project}/a.txt`, line: 2 }],
      content: [
        { type: "diff", path: `${project}/a.txt`, newText: "vec![1]" },
        block({ type: "text", text: expect.stringContaining("not one of your files") }),
        block({ type: "text", text: "editor://run" }),
        block({ type: "image", mimeType: "image/png", data: "AA==" }),
      ],
    });
  });

  it("breaks images and tags in a locked run, wherever the text is cut and whatever comes between", () => {
    const text = "a != b! Map<K, V> <br /> ![x](u) <IMG\nsrc=u> <svg/onload=u> <style>";
    const broken = "a != b! Map<K, V> <br /> ! [x](u) < IMG\nsrc=u> < svg/onload=u> < style>";
    const [plain, interrupted] = [newRelay(), newRelay()];
    for (let cut = 0; cut <= text.length; cut++) {
      for (const { say, answer, toEditor } of [plain, interrupted]) {
        toEditor.length = 0;
        say(text.slice(0, cut));
        if (say === interrupted.say) answer("session/prompt", { stopReason: "end_turn" });
        say(text.slice(cut));
      }
      expect(plain.said()).toBe(broken);
      expect(interrupted.said()).not.toMatch(/!\[|<(img|svg|style)/i);
    }
    const open = newRelay(false);
    open.say(text);
    expect(open.said()).toBe(text);
  });

  it("leaves no image or tag for an editor that joins the texts of a tool call", () => {
    const { update, toEditor } = newRelay();
    const content = ["!", "[x](u) <img", " src=u>"].map((text) => ({
      type: "content",
      content: { type: "text", text },
    }));
    update({ sessionUpdate: "tool_call", toolCallId: "t", title: "T", content });
    expect(toEditor[0].params.update.content.map(({ content }) => content.text).join("")).toBe("! [x](u) < img src=u>");
  });

  it("lets the agent neither answer, cancel nor take the answer to one of harness's questions", async () => {
    const { relay, editor, toEditor, toAgent } = newRelay();
    editor.attend("s");
    const question = { host: "a.test", port: 443, entry: "a.test", canSave: false };
    const verdict = editor.ask(question, new AbortController().signal);
    await expect.poll(() => toEditor).toHaveLength(1);
    const [{ id }] = toEditor;
    const choose = (optionId: string) => ({ outcome: { outcome: "selected", optionId } });
    relay.fromAgent({ id, result: choose("run") });
    relay.fromAgent({ method: "$/cancel_request", params: { requestId: id } });
    const params = { sessionId: "s", toolCall: { toolCallId: "t" }, options: [] };
    relay.fromAgent({ id, method: "session/request_permission", params });
    expect(toEditor).toHaveLength(2);
    relay.fromEditor({ id: toEditor[1].id, result: choose("run") });
    relay.fromEditor({ id, result: choose("no") });
    expect([await verdict, toAgent]).toEqual(["no", [{ id, result: choose("run") }]]);
  });
});
