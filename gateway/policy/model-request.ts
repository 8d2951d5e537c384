/** Which requests to a metered host use a model, which cost nothing, and which cannot be counted. */
import { normalisePath } from "./request-rule.js";

/** Anthropic Messages, OpenAI chat completions, OpenAI Responses, and Gemini. */
export type ModelFormat = "messages" | "chat" | "responses" | "gemini";

export type ModelRoute =
  /** Gemini names its model in the path. The others do in the body. */
  | { kind: "metered"; format: ModelFormat; model?: string }
  | { kind: "free" }
  | { kind: "refused"; reason: "not-meterable" | "ambiguous-path"; why?: string };

/** Only the end of a path is matched, since each server puts a prefix of its own in front. */
const FORMATS: [ModelFormat, RegExp][] = [
  ["messages", /\/v1\/messages$/],
  // Legacy completions and embeddings report their usage as chat completions do.
  ["chat", /\/(completions|embeddings)$/],
  ["responses", /\/responses(\/compact)?$/],
  ["gemini", /\/models\/(?<model>[^/:]+):(generateContent|streamGenerateContent)$/],
];
const FREE_POST = /(\/messages\/count_tokens|\/responses\/input_tokens|:countTokens)$|^\/((de)?tokenize|api\/show)$/;
const FREE_METHODS: readonly string[] = ["GET", "HEAD", "OPTIONS", "DELETE"];
/** Google's servers, and some web frameworks, take the method from the query. */
const METHOD_PARAMETER = /^(\$?httpMethod|_method)$/i;

export function routeModelRequest(method: string, pathAndQuery: string): ModelRoute {
  const [, rawPath = "", query = ""] = /^([^?]*)(.*)$/s.exec(pathAndQuery) ?? [];
  if ([...new URLSearchParams(query).keys()].some((name) => METHOD_PARAMETER.test(name))) {
    return notMeterable("a request whose query names another method");
  }
  if (FREE_METHODS.includes(method)) return { kind: "free" };
  const path = normalisePath(rawPath)?.replace(/%3A/gi, ":");
  if (path === undefined) return { kind: "refused", reason: "ambiguous-path" };
  if (method === "POST") {
    if (FREE_POST.test(path)) return { kind: "free" };
    for (const [format, pattern] of FORMATS) {
      const match = pattern.exec(path);
      if (match) return { kind: "metered", format, model: match.groups?.model };
    }
  }
  return notMeterable("this endpoint");
}

export function notMeterable(what: string): ModelRoute & { kind: "refused" } {
  return {
    kind: "refused",
    reason: "not-meterable",
    why: `the run has a limit on tokens or cost, and the gateway cannot count the usage of ${what}`,
  };
}
