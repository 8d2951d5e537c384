/** The loop as an agent of the Agent Client Protocol. It asks the editor for approvals, and for nothing else. */
import { randomUUID } from "node:crypto";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { VERSION } from "../host/package.js";
import type { ProgramIo } from "../runtimes/runtime.js";
import { describeCall, subjectOf } from "./arguments.js";
import type { Conversation } from "./conversation.js";
import type { Approver, LoopEvent } from "./loop.js";

const KINDS: Record<string, acp.ToolKind> = {
  ...{ read: "read", list: "read", search: "search", find: "search" },
  ...{ write: "edit", edit: "edit", run: "execute" },
};
const CHOICES: acp.PermissionOption[] = [
  { optionId: "allow", name: "Allow", kind: "allow_once" },
  { optionId: "deny", name: "Deny", kind: "reject_once" },
];
const STOP_REASONS = { done: "end_turn", limit: "max_turn_requests", cancelled: "cancelled" } as const;

interface AcpOptions {
  /** The run's own conversation, which the first session continues. */
  firstId?: string;
  /** Finds a kept conversation, or with `isNew` starts one. */
  open(id: string, isNew: boolean): Conversation | undefined;
  notify(message: string): void;
  ended: AbortSignal;
}

/** Resolves at the end of the input, or once `ended` aborts. */
export async function serveAcp({ stdin, stdout }: ProgramIo, options: AcpOptions): Promise<void> {
  const { firstId, open, notify, ended } = options;
  const sessions = new Map<string, Conversation>();
  const { agent: on, client: call } = acp.methods;
  const begin = (sessionId: string, isNew: boolean, servers: acp.McpServer[]): Conversation => {
    const conversation = sessions.get(sessionId) ?? open(sessionId, isNew);
    if (!conversation) throw acp.RequestError.resourceNotFound(sessionId);
    if (servers.length > 0) notify("builtin has no MCP client, so the editor's MCP servers are not used.");
    sessions.set(sessionId, conversation);
    return conversation;
  };

  const connection = acp
    .agent({ name: "harness" })
    .onRequest(on.initialize, () => ({
      protocolVersion: acp.PROTOCOL_VERSION,
      agentInfo: { name: "harness-builtin", version: VERSION },
      agentCapabilities: { loadSession: true, promptCapabilities: { embeddedContext: true } },
    }))
    .onRequest(on.session.new, ({ params }) => {
      const sessionId = firstId && !sessions.has(firstId) ? firstId : randomUUID();
      begin(sessionId, true, params.mcpServers);
      return { sessionId };
    })
    .onRequest(on.session.load, async ({ params: { sessionId, mcpServers }, client }) => {
      for (const message of begin(sessionId, false, mcpServers).messages) {
        if (message.role === "tool" || !message.text) continue;
        const sessionUpdate = message.role === "user" ? "user_message_chunk" : "agent_message_chunk";
        const content = textBlock(message.text);
        await client.notify(call.session.update, { sessionId, update: { sessionUpdate, content } });
      }
      return {};
    })
    .onNotification(on.session.cancel, ({ params }) => sessions.get(params.sessionId)?.cancel())
    .onRequest(on.session.prompt, async ({ params: { sessionId, prompt }, client }) => {
      const session = sessions.get(sessionId);
      if (!session || session.isBusy) throw acp.RequestError.invalidParams(undefined, "no idle session has that id");
      const approve: Approver = async (request) => {
        const toolCall = { ...toolCallOf(request), content: verbatim(describeCall(request)) };
        const question: acp.RequestPermissionRequest = { sessionId, toolCall, options: CHOICES };
        const { outcome } = await client.request(call.session.requestPermission, question);
        return outcome.outcome === "selected" && outcome.optionId === "allow";
      };
      const onEvent = (event: LoopEvent): unknown => {
        const update = updateOf(event);
        // An editor that has gone ends the turn through the connection.
        return update && client.notify(call.session.update, { sessionId, update }).catch(() => {});
      };
      const { ending, error } = await session.send(prompt.map(textOf).join("\n\n"), onEvent, approve);
      if (ending === "failed") throw acp.RequestError.internalError(undefined, error);
      return { stopReason: STOP_REASONS[ending] };
    })
    .connect(acp.ndJsonStream(Writable.toWeb(stdout), Readable.toWeb(stdin ?? Readable.from([])) as ReadableStream));

  ended.addEventListener("abort", () => connection.close());
  if (!ended.aborted) await connection.closed;
  await Promise.all([...sessions.values()].map((session) => session.cancel()));
}

function textBlock(text: string): { type: "text"; text: string } {
  return { type: "text", text };
}

/** In a code fence that the text cannot close. As Markdown, part of a command could be hidden from whoever approves it. */
function verbatim(text: string): acp.ToolCallContent[] {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return [{ type: "content", content: textBlock(`${fence}\n${text.replace(/\n$/, "")}\n${fence}`) }];
}

function textOf(block: acp.ContentBlock): string {
  if (block.type === "text") return block.text;
  if (block.type === "resource_link") return block.uri;
  if (block.type === "resource" && "text" in block.resource) return `${block.resource.uri}:\n${block.resource.text}`;
  throw acp.RequestError.invalidParams(undefined, "builtin takes only text");
}

function toolCallOf({ id, name, input }: { id: string; name: string; input: unknown }): acp.ToolCall {
  const kind = Object.hasOwn(KINDS, name) ? KINDS[name] : "other";
  return { toolCallId: id, title: `${name} ${subjectOf(input)}`.trim(), kind, rawInput: input };
}

function updateOf(event: LoopEvent): acp.SessionUpdate | undefined {
  if (event.type === "text-delta") return { sessionUpdate: "agent_message_chunk", content: textBlock(event.text) };
  if (event.type === "notice")
    return { sessionUpdate: "agent_thought_chunk", content: textBlock(`${event.message}\n`) };
  if (event.type === "tool-call") return { sessionUpdate: "tool_call", ...toolCallOf(event) };
  if (event.type !== "tool-result") return undefined;
  const status = event.isError ? "failed" : "completed";
  return { sessionUpdate: "tool_call_update", toolCallId: event.id, status, content: verbatim(event.output) };
}
