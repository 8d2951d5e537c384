/** Fills in a file's `${NAME}` variables. Their values may be secret, so plans and messages show `${NAME}` instead. */
import { HarnessError, invalidInput, messageOf } from "../../errors.js";
import type { Environment } from "../../host/environment.js";

/** A shorter value turns up inside other words by chance, so it is hidden only where it stands alone. */
const DISTINCT_LENGTH = 8;
/** Messages cut long values short, so the start of one is enough to know it by. */
const START_LENGTH = 24;

const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^{}]*))?\})?/g;
const ESCAPE = "To keep it as text, double the dollar sign.";

export class VariableMask {
  /** By lower-case value, because host names are shown that way. */
  readonly labels: Map<string, string>;

  constructor(labels = new Map<string, string>()) {
    this.labels = labels;
  }

  hide(value: string, label: string): void {
    const key = fold(value.trim());
    if (key !== "" && !this.labels.has(key)) this.labels.set(key, label.trim().replace(/(?<=:\/\/)\S*@/g, "***@"));
  }

  /** Parts are hidden too: a list is shown entry by entry, and a URL as its host. */
  hideVariable(name: string, value: string): void {
    const parts = value.split(/[^\w.-]+/).filter((part) => /\w\.\w/.test(part) || part.length >= 2 * DISTINCT_LENGTH);
    for (const part of [value, ...parts]) this.hide(part, `\${${name}}`);
  }

  text(text: string): string {
    const lower = fold(text);
    const values = [...this.labels.keys()]
      .filter((value) => lower.includes(value.slice(0, START_LENGTH)))
      .sort((one, other) => other.length - one.length);
    let shown = "";
    for (let at = 0; at < text.length; ) {
      const [best] = values
        .map((value) => ({ value, length: matchLength(lower, at, value) }))
        .sort((one, other) => other.length - one.length);
      shown += best?.length ? this.labels.get(best.value) : text[at];
      at += best?.length || 1;
    }
    return shown;
  }

  /** A copy of plain data with every string masked, except the fixed values of `kind` and `status`. */
  data<Data>(data: Data): Data {
    return JSON.parse(JSON.stringify(data), (key, value) =>
      typeof value === "string" && key !== "kind" && key !== "status" ? this.text(value) : value,
    );
  }

  /** An error that had to be changed loses its cause, which would show the value again. */
  error(error: unknown): unknown {
    const fix = error instanceof HarnessError ? error.fix : undefined;
    const [message, shownFix] = [this.text(messageOf(error)), fix && this.text(fix)];
    if (message === messageOf(error) && shownFix === fix) return error;
    return error instanceof HarnessError
      ? new HarnessError(error.code, message, { fix: shownFix })
      : new Error(message);
  }
}

/** Only ASCII, because the lower case of other letters may have another length. */
function fold(text: string): string {
  return text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

/** How many characters of `text`, from `at`, give `value` away. */
function matchLength(text: string, at: number, value: string): number {
  let length = 0;
  while (length < value.length && text[at + length] === value[length]) length++;
  if (length < value.length) return length >= START_LENGTH && text.startsWith("...", at + length) ? length : 0;
  const isInWord = /\w[.-]?$/.test(text.slice(Math.max(at - 2, 0), at)) || /^[.-]?\w/.test(text.slice(at + length));
  return length >= DISTINCT_LENGTH || !isInWord ? length : 0;
}

/** Fills in `${NAME}` and `${NAME:-default}`, and reads `$${` as `${`. What is filled in is never read again. */
export function fillVariables(template: string, env: Environment, mask: VariableMask): string {
  let fromEnvironment = false;
  const filled = template.replace(REFERENCE, (reference, name?: string, fallback?: string) => {
    if (reference.startsWith("$$")) return reference.slice(1);
    if (name === undefined) throw invalidInput(`a variable is written \${NAME} or \${NAME:-default}.`, ESCAPE);
    const value = typeof env[name] === "string" ? env[name] : undefined;
    if (!value && fallback !== undefined) return fallback;
    if (value === undefined) {
      throw invalidInput(`the variable ${name} is not set.`, `Set it, or write \${${name}:-default}. ${ESCAPE}`);
    }
    mask.hideVariable(name, value);
    fromEnvironment = true;
    return value;
  });
  if (fromEnvironment) mask.hide(filled, template);
  return filled;
}
