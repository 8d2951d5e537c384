/**
 * All that an agent may say to an editor. Each message is rebuilt from the fields named here, so `_meta` and whatever a
 * later protocol adds stay behind. Left out on purpose, because the editor would act on the user's machine: files,
 * terminals, sign-in through a terminal, elicitation (it opens addresses), and MCP over this connection.
 */
import * as z from "zod";
import type { PathMap } from "./paths.js";

export const PROTOCOL_VERSION = 1;

const MAX_WORD_LENGTH = 4096;
const MAX_ITEMS = 5000;

export interface AgentShapes {
  /** The editor's requests that are passed on, each with what the agent may answer. */
  results: ReadonlyMap<string, z.ZodType>;
  error: z.ZodType;
  update: z.ZodType<SessionUpdate>;
  permission: z.ZodType<object>;
}

export interface SessionUpdate {
  sessionId: string;
  update: { sessionUpdate: string; content?: unknown };
}

/** These two drop a malformed field or list item, and keep the rest of the message. */
const maybe = <Shape extends z.ZodType>(shape: Shape): z.ZodType<z.output<Shape> | undefined> =>
  shape.optional().catch(undefined);
const listOf = <Shape extends z.ZodType>(shape: Shape): z.ZodType<z.output<Shape>[]> =>
  z
    .array(z.unknown())
    .transform((items) => items.slice(0, MAX_ITEMS).flatMap((item) => shape.safeParse(item).data ?? []));

const flag = maybe(z.boolean());
const offered = maybe(z.object({}));
/** It must be safe as a file name, since an editor may use it as one. */
const sessionId = z.string().regex(/^(?!\.+$)[^\\/\p{C}]{1,256}$/u);

/** `show` is applied to all text that the editor may render, except streamed text, which `Editor.updateInertly` takes. */
export function agentShapes(paths: PathMap, show: (text: string) => string): AgentShapes {
  const text = z.string().transform(show);
  // An editor may also render an id or a path. Those cannot be altered, so one that `show` would change is refused.
  const unaltered = z.string().refine((given) => show(given) === given);
  const word = unaltered.refine((given) => given.length <= MAX_WORD_LENGTH);
  const uri = z
    .string()
    .transform((given) => paths.uriToHost(given))
    .pipe(unaltered);
  const named = { name: text, description: maybe(text) };
  const anything = z.unknown().transform((value) => showStrings(value, show));
  const path = z
    .string()
    .transform((given) => paths.toHost(given))
    .pipe(unaltered);
  const content = contentShape(text, uri);
  const chunk = z.object({ type: z.literal("text"), text: z.string() }).or(content);

  const toolCall = {
    toolCallId: word,
    title: maybe(text),
    name: maybe(text),
    kind: maybe(z.enum(TOOL_KINDS)),
    status: maybe(z.enum(["pending", "in_progress", "completed", "failed"])),
    content: maybe(
      listOf(
        z.union([
          z.object({ type: z.literal("content"), content }),
          z.object({ type: z.literal("diff"), path, oldText: z.string().nullish(), newText: z.string() }),
          z.object({ type: z.literal("diff"), path: text }).transform((diff) => ({
            type: "content",
            content: { type: "text", text: `A change to ${diff.path}, which is not one of your files.` },
          })),
        ]),
      ),
    ),
    locations: maybe(listOf(z.object({ path, line: maybe(z.uint32()) }))),
    rawInput: anything.optional(),
    rawOutput: anything.optional(),
  };

  const choice = z.object({ value: word, ...named });
  const setting = { id: word, ...named, category: maybe(word) };
  const configOptions = listOf(
    z.union([
      z.object({ ...setting, type: z.literal("boolean"), currentValue: z.boolean() }),
      z.object({
        ...setting,
        type: z.literal("select"),
        currentValue: word,
        options: listOf(z.union([choice, z.object({ group: word, name: text, options: listOf(choice) })])),
      }),
    ]),
  );
  const session = {
    modes: maybe(z.object({ currentModeId: word, availableModes: listOf(z.object({ id: word, ...named })) })),
    models: maybe(z.object({ currentModelId: word, availableModels: listOf(z.object({ modelId: word, ...named })) })),
    configOptions: maybe(configOptions),
  };
  const about = { title: maybe(text), updatedAt: maybe(word) };
  const update = (kind: string, fields: z.ZodRawShape) => z.object({ sessionUpdate: z.literal(kind), ...fields });
  const nothing = z.unknown().transform(() => ({}));

  return {
    results: new Map<string, z.ZodType>([
      ["initialize", initializeShape(text, word)],
      ["authenticate", nothing],
      ["logout", nothing],
      ["session/new", z.object({ sessionId, ...session })],
      ["session/fork", z.object({ sessionId, ...session })],
      ["session/load", z.object(session).or(nothing)],
      ["session/resume", z.object(session).or(nothing)],
      [
        "session/list",
        z.object({ sessions: listOf(z.object({ sessionId, cwd: path, ...about })), nextCursor: maybe(word) }),
      ],
      ["session/prompt", z.object({ stopReason: z.enum(STOP_REASONS) })],
      ["session/set_mode", nothing],
      ["session/set_model", nothing],
      ["session/set_config_option", z.object({ configOptions })],
      ["session/set_title", z.object({ title: text })],
      ["session/close", nothing],
      ["session/delete", nothing],
    ]),
    error: z.object({ code: z.int32(), message: text, data: anything.optional() }),
    update: z.object({
      sessionId,
      update: z.discriminatedUnion("sessionUpdate", [
        update("plan", { entries: listOf(z.object({ content: text, priority: word, status: word })) }),
        ...CHUNKS.map((kind) => update(kind, { content: chunk, messageId: maybe(word) })),
        update("tool_call", { ...toolCall, title: text }),
        update("tool_call_update", toolCall),
        update("available_commands_update", {
          availableCommands: listOf(z.object({ ...named, input: maybe(z.object({ hint: text })) })),
        }),
        update("current_mode_update", { currentModeId: word }),
        update("config_option_update", { configOptions }),
        update("session_info_update", about),
        update("usage_update", {
          used: z.number(),
          size: z.number(),
          cost: maybe(z.object({ amount: z.number(), currency: word })),
        }),
      ]),
    }) as z.ZodType<SessionUpdate>,
    permission: z.object({
      sessionId,
      toolCall: z.object(toolCall),
      options: z.array(z.object({ optionId: word, name: text, kind: z.enum(OPTION_KINDS) })),
    }),
  };
}

/** The updates whose text an editor joins to that of the one before. */
export const CHUNKS: readonly string[] = ["agent_message_chunk", "agent_thought_chunk", "user_message_chunk"];

const TOOL_KINDS = "read edit delete move search execute think fetch switch_mode other".split(" ");
const STOP_REASONS = ["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"];
const OPTION_KINDS = ["allow_once", "allow_always", "reject_once", "reject_always"];

/** An address is passed on only if it names one of the user's mounted files. Any other becomes plain text. */
function contentShape(text: z.ZodType<string>, uri: z.ZodType<string>): z.ZodType {
  const asText = (words: string): object => ({ type: "text", text: words });
  return z.union([
    z.object({ type: z.literal("text"), text }),
    // An SVG can load other files.
    z.object({
      type: z.literal("image"),
      data: z.base64(),
      mimeType: z.string().regex(/^image\/(png|jpeg|gif|webp)$/),
    }),
    z.object({ type: z.literal("resource_link"), uri, name: text, title: maybe(text) }),
    z.object({ type: z.literal("resource_link"), uri: text }).transform((link) => asText(link.uri)),
    z.object({ type: z.literal("resource"), resource: z.object({ uri, text }) }),
    z
      .object({ type: z.literal("resource"), resource: z.object({ text }) })
      .transform((one) => asText(one.resource.text)),
  ]);
}

function initializeShape(text: z.ZodType<string>, word: z.ZodType<string>): z.ZodType {
  const sessionFeatures = ["list", "delete", "title", "resume", "fork", "close", "additionalDirectories"];
  return z.object({
    protocolVersion: z.literal(PROTOCOL_VERSION),
    agentInfo: maybe(z.object({ name: text, title: maybe(text), version: text })),
    agentCapabilities: maybe(
      z.object({
        loadSession: flag,
        promptCapabilities: maybe(z.object({ image: flag, audio: flag, embeddedContext: flag })),
        mcpCapabilities: maybe(z.object({ http: flag, sse: flag })),
        sessionCapabilities: maybe(z.object(Object.fromEntries(sessionFeatures.map((name) => [name, offered])))),
        auth: maybe(z.object({ logout: offered })),
      }),
    ),
    // A method of any other type has the editor start a program, or hand over a key.
    authMethods: listOf(
      z.object({ type: z.literal("agent").optional(), id: word, name: text, description: maybe(text) }),
    ).catch([]),
  });
}

function showStrings(value: unknown, show: (text: string) => string): unknown {
  if (typeof value === "string") return show(value);
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => showStrings(item, show));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [show(key), showStrings(item, show)]));
}
