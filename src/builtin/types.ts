/** A conversation and a model as the loop sees them, whichever API is spoken. */
import type { Usage } from "../../gateway/protocol/usage.js";

export type { ModelSettings } from "../agents/agent.js";

export interface ToolCall {
  id: string;
  name: string;
  /** As the model wrote it, so it need not be JSON. */
  arguments: string;
}

export type ToolResult = { output: string; isError: boolean };

export type Message = { role: "user"; text: string } | AssistantMessage | ({ role: "tool"; id: string } & ToolResult);

interface AssistantMessage {
  role: "assistant";
  text: string;
  calls: ToolCall[];
  /** The server's own form of the message, with any signed reasoning. It goes back only to the same model. */
  native?: { model?: string; items: unknown[] };
}

export interface ToolDefinition {
  name: string;
  description: string;
  /** A JSON Schema. The loop checks the names, `required` and each property's `type`. */
  parameters: {
    type: "object";
    properties: Record<string, { type: string; description?: string }>;
    required?: string[];
  };
}

export interface ModelRequest {
  system: string;
  messages: readonly Message[];
  tools: readonly ToolDefinition[];
  signal?: AbortSignal;
  onText(piece: string): void;
}

export interface ModelReply extends Omit<AssistantMessage, "role"> {
  usage: Usage;
  /** Whether the model stopped at its limit on output, or at the end of its context window. */
  isCutOff?: boolean;
}

/** Makes one attempt. A failure's `status` and `headers`, if it has them, tell the loop whether to try again. */
export type Model = (request: ModelRequest) => Promise<ModelReply>;
