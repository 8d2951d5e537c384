/** What `harness trust` shows before it asks. */
import { statSync } from "node:fs";
import { dirname } from "node:path";
import { invalidInput } from "../../errors.js";
import type { Environment } from "../../host/environment.js";
import { locatorFor, realPath } from "../../host/paths.js";
import { readDevcontainer } from "../../images/project/devcontainer.js";
import { YamlDocument } from "../../spec/file/document.js";
import { VariableMask } from "../../spec/file/variables.js";
import { isLocked } from "../../spec/options.js";
import { isMapping } from "../../spec/shapes.js";
import { checkEntries, entriesOf } from "../entries.js";
import { settingsOf } from "../layers.js";
import { readFile } from "../read.js";
import { describeChanges } from "./difference.js";
import { modelServerIn, type ReadingOptions, readCovered } from "./reading.js";
import type { Covered, TrustRecord } from "./store.js";

/** The shape of `harness trust --json`. */
export interface Grants {
  version: 1;
  file: string;
  status: "untrusted" | "changed" | "trusted";
  /** What differs from what was trusted before. */
  changes: string[];
  workspace: string;
  network: "open" | "learn" | "locked";
  /** Every key that the file sets, with its lists expanded. Only `apply` takes those of the job. */
  settings: { key: string; values: string[]; job: boolean }[];
  /** The user's own variables that the file or its env files read. */
  variables: string[];
  /** Where each named path that passes through a link leads. */
  links: Record<string, string>;
}

/** Throws for a mistake in the file. `covered` is exactly what `grants` describes. */
export async function reviewFile(
  file: string,
  env: Environment,
  before?: TrustRecord,
): Promise<{ grants: Grants; covered: Covered }> {
  const mask = new VariableMask();
  const asked = new Set<string>();
  const watched = new Proxy(env, { get: (_, name: string) => asked.add(name) && env[name] });
  try {
    const imageFiles = await checkFile(file, env, mask);
    const { spec, source, covered, variables: fromFiles = {} } = readWhatCan(file, { env: watched, mask, imageFiles });
    const changes = before ? describeChanges(before, covered) : [];
    const servers = Object.entries(fromFiles).flatMap(([name, value]) => modelServerIn(name, value) ?? []);
    const settings = [
      ...settingsOf(spec).map(({ row, value }) => ({ key: row.key[0], values: shown(value), job: !!row.job })),
      ...(servers.length > 0 ? [{ key: "spec.envFiles (model servers)", values: servers, job: false }] : []),
      ...(source ? [{ key: "spec.source", values: shown({ repo: source.repo, ref: source.ref }), job: true }] : []),
    ];
    // Finding a path asks for HOME, which tells the user nothing.
    const variables = [...asked].filter((name) => !/^(HOME|XDG_\w+_HOME)$/.test(name)).sort();
    const grants: Grants = {
      version: 1,
      file,
      status: !before ? "untrusted" : changes.length > 0 ? "changed" : "trusted",
      changes,
      workspace: mask.text(spec.file ?? spec.workspace ?? dirname(file)),
      network: !isLocked(spec) ? "open" : spec.egressMode === "learn" ? "learn" : "locked",
      settings: settings.map((one) => ({ ...one, values: one.values.map((value) => mask.text(value)) })),
      variables,
      links: covered.links,
    };
    return { grants, covered };
  } catch (error) {
    throw mask.error(error);
  }
}

/** Checks each entry first, so that a mistake names its line. Resolves to the files of its dev container. */
async function checkFile(file: string, env: Environment, mask: VariableMask): Promise<string[]> {
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) {
    throw invalidInput(`${file} is gone, or is no regular file.`, "Bring it back, or run `harness trust --revoke`.");
  }
  const options = { env, mask, withJob: false, locate: locatorFor({ cwd: dirname(file), env }) };
  const read = readFile(new YamlDocument(file, "workflow file"), options);
  await checkEntries(entriesOf([read]), env);
  return read.spec.devcontainer ? (await readDevcontainer(realPath(read.spec.workspace ?? dirname(file)))).files : [];
}

/** Reads the file without its job if that fails, since a job may need a variable that is set only for `apply`. */
function readWhatCan(file: string, options: Omit<ReadingOptions, "withJob">): ReturnType<typeof readCovered> {
  try {
    return readCovered(file, { ...options, withJob: true });
  } catch {
    return readCovered(file, { ...options, withJob: false });
  }
}

function shown(value: unknown): string[] {
  if (Array.isArray(value)) return value.map((item) => shown(item).join(", "));
  if (ArrayBuffer.isView(value)) return [`${value.byteLength} bytes`];
  if (!isMapping(value)) return [String(value)];
  const entries = Object.entries(value).map(([key, inner]) => [key, inner === undefined ? [] : shown(inner)] as const);
  return entries.flatMap(([key, parts]) => (parts.length > 0 ? `${key}=${parts.join(", ")}` : []));
}
