import { isatty } from "node:tty";
import { styleText } from "node:util";
import { explained, HarnessError, messageOf } from "../errors.js";
import { printable, printableJson } from "../host/quoting.js";

/** Prints a command's result on stdout. */
export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

export function printJson(value: unknown): void {
  print(printableJson(value, 2));
}

/** Aligns columns. Cells may come from a sandbox, so they are made printable here. */
export function table(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) {
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  }
  const align = (row: string[]): string => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ");
  return cells.map((row) => align(row).trimEnd()).join("\n");
}

/** A label and its values, one a line. A label with no value is left out. */
export function sections(values: Record<string, string | readonly string[] | 0 | undefined>): string {
  const rowsOf = (label: string, lines: readonly string[]): string[][] =>
    lines.map((line, index) => [index === 0 ? `${label}:` : "", line]);
  return table(Object.entries(values).flatMap(([label, value]) => rowsOf(label, value ? [value].flat() : [])));
}

/** The product's own words go to stderr, because stdout belongs to the sandboxed program. */
export function notify(message: string): void {
  say("dim", message);
}

export function reportError(thrown: unknown): void {
  const error = explained(thrown);
  say("red", formatError({ message: messageOf(error), fix: error instanceof HarnessError ? error.fix : undefined }));
  if (process.env.HARNESS_DEBUG && thrown instanceof Error) process.stderr.write(`${thrown.stack}\n`);
}

export function formatError({ message, fix }: { message: string; fix?: string }): string {
  return fix ? `${message}\n${fix}` : message;
}

export function formatMessage(message: string, label = "harness:"): string {
  return `${label} ${message.split("\n").map(printable).join("\n  ")}\n`;
}

function say(colour: "dim" | "red", message: string): void {
  const label = process.stderr.isTTY && process.stderr.hasColors() ? styleText(colour, "harness:") : undefined;
  // A terminal that is lent to a program does not return the carriage by itself.
  const lineEnd = process.stderr.isTTY && isatty(0) && process.stdin.isRaw ? "\r\n" : "\n";
  process.stderr.write(formatMessage(message, label).replaceAll("\n", lineEnd));
}
