import { invalidInput } from "../../errors.js";
import type { Program } from "../../runtimes/plan.js";

/** Linux's limits, the second with room for what a runtime adds. */
const MAX_WORD_BYTES = 131_071;
const MAX_TOTAL_BYTES = 2_000_000;
/** The kernel also counts each word's NUL and the pointer to it. */
const BYTES_BESIDE_WORD = 9;

/** Refuses what the kernel would not start, which each runtime would report in its own way. */
export function checkSize(program: Program): Program {
  const variables = Object.entries(program.env).map(([name, value]) => `${name}=${value}`);
  const sizes = [...program.argv, ...variables].map((word) => Buffer.byteLength(word));
  const total = sizes.reduce((sum, size) => sum + size + BYTES_BESIDE_WORD, 0);
  if (total <= MAX_TOTAL_BYTES && sizes.every((size) => size <= MAX_WORD_BYTES)) return program;
  throw invalidInput(
    "The command is too long: each argument and variable must be under 128 KiB, and all of them under 2 MB.",
    "Pass long text in a file, or on stdin.",
  );
}
