/**
 * The kinds of value in a workflow file. Every scalar arrives as the text that was written, so that `ref: 1.10` is not
 * 1.1 and a variable can stand for a number. The `type` in each `meta` tells editors what may be typed.
 */
import { z } from "zod";
import { isAmount, parseDuration } from "../../spec/quantities.js";

export const anyText = z.string().meta({ type: ["string", "number", "boolean"] });
export const text = anyText.refine((value) => value.trim() !== "", "is empty");
/** Text in which outer spaces mean nothing: a name, a path or a rule. */
export const word = text.transform((value) => value.trim());

export const flag = z
  .string()
  .trim()
  .pipe(z.stringbool({ truthy: ["true", "yes", "on"], falsy: ["false", "no", "off"], error: "must be true or false" }))
  .meta({ type: ["boolean", "string"] });

const numeral = z.string().trim();
const NUMERAL = { type: ["number", "string"] };

export const amount = numeral
  .refine(isAmount, "must be a number above zero, in digits only")
  .transform(Number)
  .meta(NUMERAL);

export const fileMode = numeral
  .refine((value) => /^(0o?)?[0-7]{3}$/.test(value), "must be three octal digits, such as 755")
  .transform((value) => Number.parseInt(value.slice(-3), 8))
  .meta(NUMERAL);

export const duration = numeral
  .refine(isDuration, "must be a length of time, such as 90s, 10m or 1h30m")
  .transform(parseDuration)
  .meta(NUMERAL);

function isDuration(value: string): boolean {
  try {
    return parseDuration(value) > 0;
  } catch {
    return false;
  }
}

export function oneOf<const Word extends string>(...words: Word[]): z.ZodType<Word> {
  const canonical = (value: unknown): unknown =>
    words.find((known) => typeof value === "string" && known.toLowerCase() === value.trim().toLowerCase()) ?? value;
  return z.preprocess(canonical, z.enum(words, `must be ${words.length > 1 ? "one of " : ""}${words.join(", ")}`));
}

/** A single item stands for a list of one. */
export function listOf<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z.union([z.array(item), item.transform((only) => [only])]);
}
