import { hash } from "node:crypto";
import { explained, HarnessError, invalidInput } from "../errors.js";
import { createFolder, locatorFor, realPath } from "../host/paths.js";
import { requestedRuntime, tryRuntime } from "../plan/choose-runtime.js";
import { OPTION_SHAPES, type RunOptions, type SettledOptions, withDefaults } from "../run/options.js";
import { can, ENGINE } from "../runtimes/catalog.js";
import { checkSpec, checkTimeout } from "../spec/check-spec.js";
import { type KeyTakenBy, keysTakenBy } from "../spec/options.js";
import { checkShapes, type Shapes } from "../spec/shapes.js";
import type { RunSpec } from "../spec/spec.js";
import { type ExtraWorkspace, mountExtras } from "./extra-workspaces.js";
import { openSession, type Session } from "./session.js";

/** What a session shares with a run. The rest of a `RunSpec`, such as `timeoutMs`, would have no effect. */
const SHARED_KEYS = keysTakenBy("sessions");

/** The options of a run that a session takes too. The rest, such as `signal`, would have no effect. */
const OPTION_KEYS = ["cwd", "env", "stderr", "ask", "onNotice", "onRecord"] as const;

type SandboxSpec = Pick<RunSpec, KeyTakenBy<"sessions">>;

const OWN_SHAPES: Shapes<Omit<SandboxesSpec, keyof SandboxSpec>> = {
  workspace: "any",
  namePrefix: "string",
  persistence: "string",
  defaultTimeoutMs: "number",
  extraWorkspaces: "function",
};

export interface SessionContext {
  sessionId: string;
  /** Safe as the name of a file, unlike the id. */
  name: string;
}

export interface SandboxesSpec extends SandboxSpec {
  /** The folder at /workspace, created if need be. A function gives each session its own. */
  workspace?: string | ((context: SessionContext) => string);
  /** Starts the name of every sandbox. The default is `harness`. */
  namePrefix?: string;
  /** What outlives `close`: the workspace's files (the default), or on Docker the stopped sandbox too. */
  persistence?: "workspace" | "sandbox";
  /** The time limit of `setup`, and of an `exec` that has none of its own. */
  defaultTimeoutMs?: number;
  extraWorkspaces?(context: SessionContext): ExtraWorkspace[] | Promise<ExtraWorkspace[]>;
}

/** `stderr` takes the output of image builds and of `setup`. */
export type SandboxesOptions = Pick<RunOptions, (typeof OPTION_KEYS)[number]>;

/** Sandboxes of one description, one for each session id. `await using` closes them all. */
export class Sandboxes implements AsyncDisposable {
  readonly #own: Omit<SandboxesSpec, keyof SandboxSpec>;
  readonly #shared: SandboxSpec;
  readonly #options: SettledOptions;
  readonly #open = new Map<string, Promise<Session>>();
  readonly #closing = new Map<string, Promise<unknown>>();

  constructor(spec: SandboxesSpec = {}, options: SandboxesOptions = {}) {
    checkShapes("Sandboxes", spec, { ...OWN_SHAPES, ...Object.fromEntries(SHARED_KEYS.map((key) => [key, "any"])) });
    checkShapes(
      "The second argument",
      options,
      Object.fromEntries(OPTION_KEYS.map((key) => [key, OPTION_SHAPES[key]])),
    );
    const { workspace, namePrefix, persistence, defaultTimeoutMs, extraWorkspaces, ...shared } = spec;
    checkSpec(shared);
    checkTimeout(defaultTimeoutMs);
    if (persistence !== undefined && persistence !== "workspace" && persistence !== "sandbox") {
      throw invalidInput(`There is no persistence "${persistence}".`, "Choose from: workspace, sandbox.");
    }
    this.#own = { workspace, namePrefix, persistence, defaultTimeoutMs, extraWorkspaces };
    this.#shared = shared;
    this.#options = withDefaults(options);
  }

  nameOf(sessionId: string): string {
    return sandboxName(this.#own.namePrefix ?? "harness", sessionId);
  }

  /** While a session is open, its id gives the same handle. */
  async open(sessionId: string): Promise<Session> {
    const name = this.nameOf(sessionId);
    const known = this.#open.get(name);
    if (known) return known;
    const opening: Promise<Session> = this.#start({ sessionId, name }, () => this.#forget(name, opening)).catch(
      (error: unknown) => Promise.reject(explained(error)),
    );
    this.#open.set(name, opening);
    opening.catch(() => this.#forget(name, opening));
    return opening;
  }

  /** Closes the session if it is open here, and removes its sandbox, even one that another process kept. */
  async delete(sessionId: string): Promise<void> {
    const name = this.nameOf(sessionId);
    const closing = this.#closing.get(name);
    const removal = closeIfOpened(this.#open.get(name)).finally(async () => {
      await closing;
      await this.#removeKept(name);
    });
    this.#open.delete(name);
    this.#holdBack(name, removal);
    return removal;
  }

  /** Closes every session that is open. */
  async close(): Promise<void> {
    await Promise.all([...[...this.#open.values()].map(closeIfOpened), ...this.#closing.values()]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #start(context: SessionContext, onClose: () => void): Promise<Session> {
    const { sessionId, name } = context;
    // A kept sandbox can be taken up only once its last user has let go of it.
    await this.#closing.get(name);
    return openSession({
      id: sessionId,
      name,
      spec: await this.#specFor(context),
      options: this.#options,
      defaultTimeoutMs: this.#own.defaultTimeoutMs,
      removeSandbox: () => this.delete(sessionId),
      onClose: (closed) => {
        onClose();
        this.#holdBack(name, closed);
      },
    });
  }

  /** A later opening may have taken the name already. */
  #forget(name: string, opening: Promise<Session>): void {
    if (this.#open.get(name) === opening) this.#open.delete(name);
  }

  /** Makes the next opening of `name` wait for `work`, as well as for what it waits for already. */
  #holdBack(name: string, work: Promise<unknown>): void {
    const done: Promise<unknown> = Promise.allSettled([this.#closing.get(name), work]).then(
      () => this.#closing.get(name) === done && this.#closing.delete(name),
    );
    this.#closing.set(name, done);
  }

  async #removeKept(name: string): Promise<void> {
    const requested = requestedRuntime(this.#shared, this.#options.env);
    if (requested !== "auto" && !can(requested, "keep")) return;
    const runtime = await tryRuntime(ENGINE, this.#options.env);
    if (!(runtime instanceof HarnessError)) await runtime.kept?.remove(name);
    else if (this.#own.persistence === "sandbox") throw runtime;
  }

  async #specFor(context: SessionContext): Promise<RunSpec> {
    const { workspace: chosen = ".", persistence, extraWorkspaces } = this.#own;
    const path = typeof chosen === "function" ? chosen(context) : chosen;
    // A function that returns nothing must not hand out the current folder.
    if (typeof path !== "string" || path === "") throw invalidInput("A session's workspace must be a folder's path.");
    const workspace = realPath(locatorFor(this.#options)(path));
    createFolder(workspace);
    const extras = mountExtras((await extraWorkspaces?.(context)) ?? [], workspace);
    return {
      ...this.#shared,
      name: context.name,
      keepAs: persistence === "sandbox" ? context.name : undefined,
      workspace,
      volumes: [...(this.#shared.volumes ?? []), ...extras.volumes],
      env: { ...this.#shared.env, ...extras.env },
    };
  }
}

/** A session that failed to open has told its own caller why. */
async function closeIfOpened(opening: Promise<Session> | undefined): Promise<void> {
  await (await opening?.catch(() => undefined))?.close();
}

/** The same id always gives the same name, and a valid DNS label. The hash keeps `a/b` apart from `a_b`. */
function sandboxName(prefix: string, sessionId: string): string {
  if (!/^[a-z][a-z\d-]{0,19}$/.test(prefix)) {
    throw invalidInput(
      `The namePrefix "${prefix}" cannot start a sandbox's name.`,
      "Use up to 20 lower-case letters, digits and dashes, starting with a letter.",
    );
  }
  if (typeof sessionId !== "string" || sessionId === "")
    throw invalidInput("A session's id must be a non-empty string.");
  const readable =
    sessionId
      .slice(0, 20)
      .toLowerCase()
      .match(/[a-z\d]+/g) ?? [];
  // UTF-8 would turn every lone surrogate into the same bytes.
  return [prefix, ...readable, hash("sha256", Buffer.from(sessionId, "utf16le")).slice(0, 20)].join("-");
}
