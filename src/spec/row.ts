/** What a row of the table of options says, and how one is written. */
import type { Feature } from "../runtimes/catalog.js";
import type { Shape } from "./shapes.js";

type Help = string | ((forWorkflow: boolean) => string);

export interface Row<Value = unknown, Who extends Taker = Taker> extends Traits<Value, Who> {
  shape: Shape<Value>;
  /** The flag in commander's notation, and its help. A string is the reason why there is no flag. */
  flag: [usage: string, help: Help] | string;
  /** The key in `harness.yaml`, and what an editor shows for it. */
  key: [path: string, description?: string];
}

export type Taker = "sessions" | "gateway";

interface Traits<Value, Who extends Taker = Taker> {
  /** Starts a section of `--help`, which lists the flags in the table's order. */
  heading?: string;
  /** The flag exists only on the commands that read a workflow file, or only on the others. */
  forWorkflow?: boolean;
  /** A second use of the flag is refused with this fix. Otherwise the last one wins. */
  once?: string;
  /** Any value but `false` makes the run a locked one. An empty list of what is allowed does too: it allows nothing. */
  locks?: true | "unless empty";
  /** What takes the option besides a run. */
  takenBy?: Who[];
  /** What the runtime must be able to do when the option is used. */
  needs?: Feature | { of(value: Value): Feature | undefined }["of"];
  /** The flag adds to the file's list: replacing it could expose a secret, or remove what the program relies on. */
  addsToFile?: true;
  /** It describes one job, so a file of defaults does not supply it. */
  job?: true;
  /** It names a file whose content `harness trust` covers. */
  trustsContent?: true;
  /** Variables of the environment that beat the file. */
  outrankedBy?: string[];
}

interface KeyStep<Value, Who extends Taker> {
  key(...key: Row["key"]): Row<Value, Who>;
}

/** A row is complete only with a flag, or the reason for having none, and a key. */
export function option<Value, Who extends Taker = never>(
  shape: Shape<Value>,
  traits: Traits<NoInfer<Value>, Who> = {},
): { flag(usage: string, help: Help): KeyStep<Value, Who>; noFlag(reason: string): KeyStep<Value, Who> } {
  const withFlag = (flag: Row["flag"]): KeyStep<Value, Who> => ({ key: (...key) => ({ ...traits, shape, flag, key }) });
  return { flag: (...flag) => withFlag(flag), noFlag: withFlag };
}

/** The compiler demands a row for each field, with a shape of the field's type. */
export type Table<Spec> = { [Key in keyof Spec]-?: Row<NonNullable<Spec[Key]>> };

export function rowsOf<Key extends string>(table: Record<Key, Row>): [Key, Row][] {
  return Object.entries<Row>(table) as [Key, Row][];
}

export function shapesOf<Spec>(table: Table<Spec>): { [Key in keyof Spec]-?: Shape<NonNullable<Spec[Key]>> } {
  return Object.fromEntries(Object.entries<Row>(table).map(([key, { shape }]) => [key, shape])) as never;
}

/** How a message names an option: by its long flag, or else by its key. */
export function nameOf({ flag, key }: Row): string {
  return (typeof flag !== "string" && /--[\w-]+/.exec(flag[0])?.[0]) || key[0];
}
