import { dirname } from "node:path";
import type { Environment } from "../host/environment.js";
import { locatorFor } from "../host/paths.js";
import { refuseUnsupported, requestedRuntime } from "../plan/choose-runtime.js";
import { can } from "../runtimes/catalog.js";
import { YamlDocument } from "../spec/file/document.js";
import { readUserConfig } from "../spec/file/user-config.js";
import { fillVariables, VariableMask } from "../spec/file/variables.js";
import { imageOptionsOf } from "../spec/options.js";
import type { LoadedSpec, RunSpec } from "../spec/spec.js";
import { entriesOf, type WrittenEntries } from "./entries.js";
import { type Origin, originsOf } from "./layers.js";
import { agentOver, type Overrides, overDefaults, withOverrides } from "./overrides.js";
import { type ReadFile, readFile } from "./read.js";
import { usesDraft } from "./source/layout.js";
import type { Source } from "./source/source.js";
import { readCovered } from "./trust/reading.js";
import type { TrustRecord } from "./trust/store.js";

export interface LoadOptions extends Overrides {
  cwd: string;
  env: Environment;
  /** The workflow itself, when it came on standard input. */
  text?: string;
  /** Lay the file over the user's config.yaml. */
  userDefaults?: boolean;
  /** The file was found, not named, so it must still be what the user trusted. */
  trusted?: TrustRecord;
}

export interface Workflow {
  /** The source's clone is not yet among its mounts. */
  spec: LoadedSpec;
  /** The file's own `env`. That of `spec` also holds what flags add. */
  writtenEnv?: RunSpec["env"];
  source?: Source;
  quiet: boolean;
  entries: WrittenEntries[];
  origins?: Origin[];
  /** The flags name the program, and the files gave only defaults. */
  isJobOfFlags?: true;
}

/** Reads a workflow file, once, so that it may be a pipe. It changes nothing. */
export class WorkflowLoader {
  /** Knows what was filled in from the environment. All that is shown of the workflow goes through it. */
  readonly mask: VariableMask;
  readonly #options: LoadOptions;
  readonly #path: string;
  readonly #isStream: boolean;
  readonly #locate: (path: string) => string;
  #read: { document: YamlDocument } | { error: unknown } | undefined;

  constructor(file: string, options: LoadOptions, mask = new VariableMask()) {
    this.mask = mask;
    this.#options = options;
    this.#path = options.text !== undefined ? "stdin" : locatorFor(options)(file);
    this.#isStream = options.text !== undefined || /^\/(dev\/(stdin$|fd\/)|proc\/)/.test(this.#path);
    this.#locate = locatorFor({ cwd: this.#isStream ? options.cwd : dirname(this.#path), env: options.env });
  }

  /** Known even when the rest of the file is wrong, so that the failure can be written there. */
  resultFile(): string | undefined {
    if (this.#options.overrides?.resultFile !== undefined) return this.#options.overrides.resultFile;
    // A file that has changed must not choose where to write.
    if (this.#options.trusted) return undefined;
    try {
      const written = this.#fill(this.#document().textAt(["spec", "output", "resultFile"]) ?? "").trim();
      return written ? this.#locate(written) : undefined;
    } catch {
      // `load` meets the same fault, and reports it.
      return undefined;
    }
  }

  load(): Workflow {
    const { env, userDefaults, overrides = {} } = this.#options;
    const file = this.#readFile();
    const { document, source } = file;
    const user = userDefaults ? readUserConfig(env, this.mask) : undefined;
    const { agent, command, entrypoint } = file.spec;
    const [image] = imageOptionsOf(file.spec);
    // The user's agent does not take the place of the file's program.
    const runsAgent = agent || (overrides.agent?.name ?? overrides.agent?.prompt) || !(command ?? image ?? entrypoint);
    const usersAgent = runsAgent ? user?.spec.agent : undefined;
    const defaults = { ...user?.spec, agent: usersAgent && agentOver(usersAgent, { name: overrides.agent?.name }) };
    const spec = this.#settle(overDefaults(defaults, file, env), source);
    const layers = [user ?? [], { document, spec: file.written ?? file.spec }].flat();
    return {
      spec: { ...spec, notices: layers.flatMap((layer) => layer.document.notices()) },
      writtenEnv: file.spec.env,
      source,
      quiet: file.quiet ?? user?.quiet ?? false,
      entries: entriesOf(layers),
      origins: originsOf(spec, layers, overrides, env),
    };
  }

  #readFile(): ReadFile {
    const { env, trusted } = this.#options;
    const options = { env, mask: this.mask, withJob: true };
    if (trusted) return readCovered(this.#path, { ...options, trusted });
    const read = readFile(this.#document(), { ...options, locate: this.#locate });
    const configFiles = [...(this.#isStream ? [] : [this.#path]), ...read.payloadFiles.keys()];
    return { ...read, spec: { ...read.spec, configFiles } };
  }

  /** Lays the flags over the file, and fills in the defaults that depend on where it runs. */
  #settle(written: RunSpec, source: Source | undefined): RunSpec {
    const spec = withOverrides(written, this.#options);
    const runtime = requestedRuntime(spec, this.#options.env);
    if (runtime === "auto" || !can(runtime, "cluster"))
      return source ? spec : { workspace: this.#locate("."), ...spec };
    // Checked here too, while the user's mounts can still be told from the source's.
    refuseUnsupported(spec, runtime);
    return {
      ...spec,
      // A pod's draft is a copy of this folder. Without one, it gets none of the user's files.
      workspace: !source && usesDraft(spec) ? this.#locate(".") : undefined,
      agent: spec.agent && { ...spec.agent, ephemeral: true, skills: false, contextFiles: false },
      // This machine's HTTPS_PROXY is not the cluster's.
      upstreamProxy: this.#options.overrides?.upstreamProxy ?? written.upstreamProxy ?? "none",
    };
  }

  readonly #fill = (text: string): string => fillVariables(text, this.#options.env, this.mask);

  #document(): YamlDocument {
    try {
      this.#read ??= { document: new YamlDocument(this.#path, "workflow file", this.#options.text) };
    } catch (error) {
      this.#read = { error };
    }
    if ("error" in this.#read) throw this.#read.error;
    return this.#read.document;
  }
}
