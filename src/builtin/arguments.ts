import { textAt } from "../../gateway/protocol/json-paths.js";
import { printableLines } from "../host/quoting.js";
import type { ToolDefinition } from "./types.js";

export type Arguments = Record<string, unknown>;

/** Undefined unless the model wrote a JSON object. */
export function parseArguments(written: string): Arguments | undefined {
  try {
    const value: unknown = JSON.parse(written.trim() || "{}");
    return typeOf(value) === "object" ? (value as Arguments) : undefined;
  } catch {
    return undefined;
  }
}

/** What the model must correct, if anything. */
export function faultIn(
  input: Arguments,
  { properties, required = [] }: ToolDefinition["parameters"],
): string | undefined {
  const missing = required.find((name) => input[name] === undefined);
  if (missing) return `"${missing}" is missing.`;
  for (const [name, value] of Object.entries(input)) {
    if (!Object.hasOwn(properties, name))
      return `There is no argument "${name}". Use ${Object.keys(properties).join(", ")}.`;
    const type = properties[name]?.type;
    if (type === "integer" ? !Number.isSafeInteger(value) : typeOf(value) !== type)
      return `"${name}" must be of type ${type}.`;
  }
  return undefined;
}

function typeOf(value: unknown): string {
  return value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
}

/** What a call acts on, without the content that it writes. */
export function subjectOf(input: unknown): string {
  return ["command", "pattern", "path"]
    .map((name) => textAt(input, name))
    .filter(Boolean)
    .join(" ");
}

/** All that a call would do, for a person who is asked to approve it. Each line is fit for a terminal. */
export function describeCall({ name, input }: { name: string; input: unknown }): string {
  const marked = (mark: string, text: string): string[] =>
    text.split(/\r?\n/).flatMap((line, at, all) => (line === "" && at === all.length - 1 ? [] : mark + line));
  const [removed, added] = [textAt(input, "old"), textAt(input, "new") || textAt(input, "content")];
  // The subject comes last, so that a long text cannot push it off the screen.
  const lines = [...marked("- ", removed), ...marked("+ ", added), ...marked(`${name}: `, subjectOf(input) || ".")];
  return printableLines(lines.join("\n"));
}
