/** JavaScript callers have no compiler to catch `egres` or `readonly`, and a mistyped key must never drop a protection. */
import { closest } from "fastest-levenshtein";
import { invalidInput } from "../errors.js";

/** `list` holds strings. What an `array` or an `any` holds is checked where it is read. */
type Shape = "string" | "boolean" | "number" | "function" | "object" | "list" | "array" | "any";

export type Shapes<Options> = Record<keyof Options, Shape>;

const NAMES: Partial<Record<Shape, string>> = { object: "an object", list: "a list of strings", array: "a list" };

/** `subject` starts a sentence, as in "A run". A key whose value is `undefined` counts as left out. */
export function checkShapes(
  subject: string,
  options: unknown,
  shapes: Readonly<Record<string, Shape>>,
  required: readonly string[] = [],
): void {
  if (!fits(options, "object")) throw invalidInput(`${subject} must be described by an object.`);
  const given = options as Record<string, unknown>;
  for (const key of [...Object.keys(given), ...required]) {
    const shape = Object.hasOwn(shapes, key) && shapes[key];
    if (!shape) {
      throw invalidInput(
        `${subject} has no option "${key}".`,
        `Did you mean "${likeliest(key, Object.keys(shapes))}"?`,
      );
    }
    if ((given[key] !== undefined || required.includes(key)) && !fits(given[key], shape)) {
      throw invalidInput(`The option "${key}" must be ${NAMES[shape] ?? `a ${shape}`}.`);
    }
  }
}

/** By spelling alone, `timeoutMs` is nearer to `ports` than to `defaultTimeoutMs`. */
function likeliest(key: string, known: string[]): string {
  const longer = known.filter((name) => name.toLowerCase().includes(key.toLowerCase()));
  return closest(key, longer.length > 0 ? longer : known);
}

function fits(value: unknown, shape: Shape): boolean {
  if (shape === "any") return value !== null;
  if (!Array.isArray(value)) return value !== null && typeof value === shape;
  return shape === "array" || (shape === "list" && value.every((item) => typeof item === "string"));
}
