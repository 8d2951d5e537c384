/** `harness acp`: a run whose agent speaks the Agent Client Protocol, with a relay between it and the editor's streams. */
import { PassThrough, type Readable, type Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { lineSink } from "../../gateway/protocol/lines.js";
import { MAX_LINE_BYTES } from "../agents/watch.js";
import { adviser, formatAdvice } from "../audit/advice.js";
import type { AuditRecord } from "../audit/records.js";
import { formatDestination } from "../audit/wording.js";
import { EXIT_LIMIT, invalidInput } from "../errors.js";
import { deferred } from "../host/async.js";
import { realPath } from "../host/paths.js";
import { Outlet, pipeInput } from "../host/streams.js";
import type { HostFacts } from "../plan/facts.js";
import { withPlaceholders } from "../plan/input/secrets.js";
import type { HostOptions, Run, RunOptions } from "../run/options.js";
import { pendingRun } from "../run/run.js";
import type { Plan } from "../runtimes/plan.js";
import { Editor, type Message } from "./editor.js";
import type { Sandbox } from "./from-editor.js";
import { PathMap } from "./paths.js";
import { INTERNAL_ERROR, INVALID_REQUEST, inWords, Relay } from "./relay.js";

/** How long to wait for the agent to exit once the editor has gone, and for a first request after a failed start. */
const GRACE_MS = 2000;

const TOO_LONG = `a message of over ${MAX_LINE_BYTES / 1e6} MB`;

type ServerOptions = RunOptions & { stdin: Readable; stdout: Writable };

export class AcpServer {
  /** Its result settles once the editor has been told why it ended. */
  readonly run: Run;
  readonly #options: ServerOptions;
  readonly #output: Outlet;
  readonly #editor: Editor;
  readonly #agentInput = new PassThrough();
  /** The editor's messages from before the run is planned. */
  readonly #early: Message[] = [];
  readonly #heard = deferred();
  #relay: Relay | undefined;
  #advise: ReturnType<typeof adviser> | undefined;
  #lastNotice = "";

  /** `stdin` and `stdout` are the editor's. */
  constructor(start: (options: HostOptions) => Promise<Run>, options: ServerOptions) {
    this.#options = options;
    this.#output = new Outlet(options.stdout);
    this.#editor = new Editor((message) => this.#output.write(serialized(message)));
    const starting = start({
      ...options,
      terminal: false,
      stdin: this.#agentInput,
      stdout: this.#agentOutput(),
      ask: this.#editor.ask,
      onNotice: (message) => {
        this.#lastNotice = message;
        options.onNotice?.(message);
        this.#show(message);
      },
      onRecord: (record) => this.#tellRefusal(record),
      acp: (plan, facts) => this.#connect(plan, facts),
    });
    const run = pendingRun("", starting);
    const explained = run.result
      .then(({ exitCode }) => this.#causeOf(exitCode), inWords)
      .then((cause) => this.#explainEnd(cause));
    this.run = { ...run, started: () => run.started().catch(() => false), result: explained.then(() => run.result) };
    this.#listenToEditor();
  }

  #connect(plan: Plan, facts: HostFacts): void {
    if (realPath(facts.logFile) === realPath("/dev/stdout")) {
      throw invalidInput("The audit log cannot go to stdout, which carries the protocol.", "Name a file.");
    }
    const relay = new Relay({
      editor: this.#editor,
      sandbox: sandboxOf(plan, facts),
      notify: (message) => this.#notify(message),
      toAgent: (message) => {
        // An agent that asks without reading the answers must not fill this process's memory.
        const isClogged = message.method === undefined && this.#agentInput.writableLength > MAX_LINE_BYTES;
        if (!isClogged && this.#agentInput.writable) this.#agentInput.write(serialized(message));
      },
    });
    this.#relay = relay;
    for (const message of this.#early.splice(0)) relay.fromEditor(message);
  }

  #listenToEditor(): void {
    const refuse = (message: string): void =>
      this.#editor.send({ id: null, error: { code: INVALID_REQUEST, message } });
    const input = messageSink({
      onMessage: (message) => {
        if (this.#relay) this.#relay.fromEditor(message);
        else this.#early.push(message);
        this.#heard.resolve();
      },
      onStray: () => refuse("A line is not a JSON-RPC message."),
      onTooLong: () => refuse(`harness does not pass on ${TOO_LONG}.`),
    });
    input.once("finish", () => {
      this.#heard.resolve();
      this.#agentInput.end();
      // A build that is under way is finished, so that the next start is quick.
      void this.run.started().then(() => setTimeout(() => this.run.cancel(), GRACE_MS).unref());
    });
    pipeInput(this.#options.stdin, input);
  }

  #agentOutput(): Writable {
    return messageSink({
      onMessage: (message) => this.#relay?.fromAgent(message),
      onStray: () => this.#notify("The agent wrote a line that is not a message of the protocol. It was dropped."),
      onTooLong: () => this.#notify(`The agent wrote ${TOO_LONG}. It was dropped.`),
      // A slow editor slows the agent down too.
      pace: () => this.#output.flush(),
    });
  }

  /** For notices that the agent can cause at will. Repeats are dropped, and their number is capped. */
  #notify(message: string): void {
    if (this.#show(message)) this.#options.onNotice?.(message);
  }

  /** Returns whether the notice is new. */
  #show(message: string): boolean {
    const isNew = this.#editor.addNotice(message);
    if (this.#relay?.isPrompting) this.#editor.showNotices();
    return isNew;
  }

  #tellRefusal(record: AuditRecord): void {
    if (record.type !== "decision" || record.decision !== "deny") return;
    this.#advise ??= adviser();
    const advice = formatAdvice(this.#advise({ ...record, count: 1 }));
    this.#show(`The gateway refused ${formatDestination(record)}: ${advice}.`);
  }

  /** When harness ends a run, its last notice says why. */
  #causeOf(exitCode: number): string {
    const cause = exitCode === EXIT_LIMIT ? this.#lastNotice : "The editor's log has its last output.";
    return `The agent has ended with exit code ${exitCode}. ${cause}`;
  }

  async #explainEnd(message: string): Promise<void> {
    await Promise.race([this.#heard.promise, sleep(GRACE_MS, undefined, { ref: false })]);
    const early = this.#early.filter(({ id, method }) => id !== undefined && method).map(({ id }) => id);
    for (const id of [...early, ...(this.#relay?.unanswered ?? [])]) {
      this.#editor.send({ id, error: { code: INTERNAL_ERROR, message } });
    }
    await Promise.race([this.#output.flush(), sleep(GRACE_MS, undefined, { ref: false })]);
  }
}

/** In a draft, the editor is still pointed at the user's own files: it must not open what the agent has written. */
function sandboxOf(plan: Plan, facts: HostFacts): Sandbox {
  const { mount } = facts.workspace;
  const workspace = { source: facts.draft?.project ?? mount.source, target: mount.target };
  const gateway = plan.network.kind === "gateway" ? plan.network.gateway : undefined;
  return {
    paths: new PathMap([workspace, ...facts.volumes]),
    conceal: (text) => withPlaceholders({ "": text }, gateway?.secrets ?? [])[""] as string,
    isLocked: gateway ? gateway.policy.mode !== "open" : plan.network.kind === "machine-only",
  };
}

function serialized(message: Message): string {
  return `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`;
}

interface Listener {
  onMessage(message: Message): void;
  onStray(): void;
  onTooLong(): void;
  pace?(): Promise<unknown>;
}

/** Reads one message a line. */
function messageSink({ onMessage, onStray, onTooLong, pace }: Listener): Writable {
  const read = (line: string): void => {
    if (line.trim() === "") return;
    try {
      const message = JSON.parse(line.trim());
      if (message?.jsonrpc === "2.0") onMessage(message);
      else onStray();
    } catch {
      // This also catches a message that is nested too deeply to be rebuilt.
      onStray();
    }
  };
  return lineSink(read, { maxBytes: MAX_LINE_BYTES, onTooLong }, pace);
}
