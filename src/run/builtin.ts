/** A run of `-a builtin`. The loop takes the main program's place in this process, and its tools run in the sandbox. */
import { existsSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import { PassThrough, type Readable } from "node:stream";
import type { GatewayConfig } from "../../gateway/protocol/config.js";
import type { GatewayEntry } from "../../gateway/protocol/records.js";
import type { StartEvent } from "../agents/events.js";
import type { AgentPlan, LoopPlan } from "../agents/plan.js";
import { CONVERSATION_ID, isAbove, MAX_PROMPT_BYTES } from "../agents/request.js";
import { subjectOf } from "../builtin/arguments.js";
import { Conversation } from "../builtin/conversation.js";
import type { LoopEvent, Tool } from "../builtin/loop.js";
import { connectModel } from "../builtin/model.js";
import { Shells } from "../builtin/shells.js";
import { type RunScript, toolsFor } from "../builtin/tools.js";
import type { Model } from "../builtin/types.js";
import { EXIT_LIMIT, HarnessError, invalidInput } from "../errors.js";
import { exitCodeAfter } from "../host/signals.js";
import { readTextStream } from "../host/text-file.js";
import { mountHolding } from "../plan/input/volumes.js";
import type { ProgramIo, RunningProgram, Sandbox } from "../runtimes/runtime.js";
import { exec } from "./command.js";
import type { SettledOptions } from "./options.js";
import type { ReadyRun } from "./preflight.js";
import type { SandboxHost } from "./sandbox-host.js";

/** The sandbox's gateway numbers its decisions from 1. The loop's start here, so that both fit in one log. */
const FIRST_DECISION_ID = 1e12;
const MAX_SUBJECT_LENGTH = 16_384;

export class BuiltinRun {
  /** For the first event. */
  readonly offer: Pick<StartEvent, "tools" | "withheld">;
  readonly #host: SandboxHost;
  readonly #run: ReadyRun & { agent: AgentPlan };
  readonly #loop: LoopPlan;
  readonly #options: SettledOptions;
  readonly #model: Model;
  readonly #shells: Shells;
  readonly #tools: Tool[];
  readonly #ended = new AbortController();
  #calls = 0;

  constructor(host: SandboxHost, run: ReadyRun & { agent: AgentPlan }, loop: LoopPlan, options: SettledOptions) {
    [this.#host, this.#run, this.#loop, this.#options] = [host, run, loop, options];
    const gateway = this.#openGateway(run.modelGateway as GatewayConfig);
    gateway.catch(() => {});
    this.#model = connectModel({ ...loop.model, fetch: async (...request) => (await gateway)(...request) });
    host.onClose(() => this.#ended.abort("SIGKILL"));

    const { main, mounts, files } = run.plan;
    const paths = [
      ...mounts.flatMap((mount) => (mount.kind === "bind" ? mount.target : [])),
      ...files.map(({ path }) => path),
    ];
    this.#shells = new Shells((io) => exec({ host, ended: this.#ended.signal, base: main }, ["sh"], io));
    const runCommand: RunScript = (...call) => {
      // The command's shell may have been started before the policy changed.
      host.requireCurrentPolicy();
      return this.#shells.runCommand(...call);
    };
    const tools = toolsFor({ runFileTool: this.#shells.runFileTool, runCommand, workdir: main.cwd, paths }, loop.tools);
    this.#tools = tools.map((tool) => ({ ...tool, withheld: this.#whyWithheld(tool) }));
    this.offer = {
      tools: this.#tools.flatMap(({ name, withheld }) => (withheld ? [] : name)),
      withheld: this.#tools.flatMap(({ name, withheld }) => (withheld ? { name, reason: withheld } : [])),
    };
    for (const { name, reason } of this.offer.withheld ?? [])
      options.onNotice(`The tool ${name} is withheld: ${reason}.`);
  }

  /** Starts the sandbox's shell and the loop. The shell is killed when the loop ends. */
  async start(sandbox: Sandbox, io: ProgramIo): Promise<RunningProgram> {
    const [{ stdin, stdout }, ended] = [this.#shells.main, this.#ended];
    const shell = await sandbox.start("main", { stdin, stdout, stderr: new PassThrough().resume() });
    const lost = shell.exited.then((exitCode) => {
      if (ended.signal.aborted) return 0;
      const fix = exitCode === 127 ? "builtin needs an image with sh." : undefined;
      const message = `The sandbox stopped under the agent, with exit code ${exitCode}.`;
      throw new HarnessError("sandbox-failed", message, { fix });
    });
    const work = async (): Promise<number> => {
      const exitCode = await this.#work(io);
      return ended.signal.aborted ? exitCodeAfter(ended.signal.reason) : exitCode;
    };
    const exited = Promise.race([work(), lost]).finally(() => {
      ended.abort("SIGKILL");
      return shell.signal("SIGKILL").then(() => shell.exited);
    });
    return { exited, signal: async (name) => void (/^SIG(INT|TERM|HUP|QUIT|KILL)$/.test(name) && ended.abort(name)) };
  }

  #whyWithheld({ level }: Tool): string | undefined {
    const { plan, agent } = this.#run;
    const { askAbove, acp } = this.#loop;
    const mount = mountHolding(plan.main.cwd, plan.mounts);
    if (level === "write" && mount?.kind === "bind" && mount.readOnly) return "the working folder is read-only";
    const canAsk = acp || agent.program.terminal || this.#options.approve !== undefined;
    return isAbove(level, askAbove) && !canAsk
      ? `it is above --ask-above ${askAbove}, and there is nobody to ask`
      : undefined;
  }

  /** A gateway of the loop's own, which the sandbox cannot reach. It shares the run's log and `!` entries. */
  async #openGateway(config: GatewayConfig): Promise<typeof fetch> {
    const { log, supervisor } = this.#host;
    const marked = (entry: GatewayEntry): GatewayEntry => ({
      ...entry,
      ...("id" in entry && { id: FIRST_DECISION_ID + entry.id }),
      ...(entry.type === "decision" && { by: "builtin" as const }),
    });
    const record = (entries: GatewayEntry[]): Promise<void> => log.append(entries.map(marked));
    const opening = import("../../gateway/index.js").then(({ startClient }) =>
      startClient(config, { ...supervisor, record }),
    );
    this.#host.onClose(async () => (await opening).stop());
    log.onRecord((change) => {
      if (change.type !== "policy" || !change.rule.startsWith("!")) return;
      void opening.then((client) => client.changeRules({ add: [], remove: [], [change.action]: [change.rule] }));
    });
    return (await opening).fetch;
  }

  async #work(io: ProgramIo): Promise<number> {
    const { conversation: kept, oneShot, program } = this.#run.agent;
    const { askAbove, maxTurns, acp, model } = this.#loop;
    const { onNotice: notify } = this.#options;
    const { signal } = this.#ended;
    const system = await this.#systemPrompt();
    const approve = acp ? undefined : this.#options.approve;
    const settings = { model: this.#model, tools: this.#tools, system, askAbove, maxTurns, signal, approve };
    const open = (folder?: string) => new Conversation({ ...settings, onEvent: this.#recorder() }, folder);
    if (oneShot) return this.#answer(open(kept?.folder), io);
    if (acp) {
      const byId = (id: string, isNew: boolean): Conversation | undefined => {
        const folder = kept && CONVERSATION_ID.test(id) ? join(dirname(kept.folder), id) : undefined;
        return isNew || (folder && existsSync(folder)) ? open(folder) : undefined;
      };
      const { serveAcp } = await import("../builtin/acp.js");
      await serveAcp(io, { firstId: kept?.id, open: byId, notify, ended: signal });
      return 0;
    }
    const conversation = open(kept?.folder);
    const keys = "Ctrl-C cancels an answer, and Ctrl-D ends the chat.";
    notify(`${model.name}, with the tools ${this.offer.tools?.join(", ")}. ${keys}`);
    await (await import("../builtin/chat.js")).chat(conversation, io, program.terminal, signal);
    if (kept && conversation.messages.length > 0) notify(`To continue: harness -a builtin --resume ${kept.id}`);
    return 0;
  }

  /** Like any one-shot agent, it reads its prompt from stdin and writes its events to stdout. */
  async #answer(conversation: Conversation, { stdin, stdout }: ProgramIo): Promise<number> {
    const emit = (event: object): unknown => stdout.writable && stdout.write(`${JSON.stringify(event)}\n`);
    const onEvent = (event: LoopEvent): unknown =>
      event.type === "notice" ? this.#options.onNotice(event.message) : event.type !== "text-delta" && emit(event);
    const prompt = await readPrompt(stdin as Readable, this.#ended.signal);
    const { ending, error } = await conversation.send(prompt, onEvent);
    emit({ type: "outcome", error });
    return ending === "limit" ? EXIT_LIMIT : 0;
  }

  /** A conversation's calls run one at a time, so each later event belongs to its last call. */
  #recorder(): (event: LoopEvent) => Promise<void> {
    const { log } = this.#host;
    let call = 0;
    return async (event) => {
      if (event.type === "tool-call") {
        call = ++this.#calls;
        const subject = subjectOf(event.input).slice(0, MAX_SUBJECT_LENGTH);
        await log.append([{ type: "tool-call", call, name: event.name.slice(0, 64), subject }]);
      }
      if (event.type === "approval")
        await log.append([{ type: "approval", call, approved: event.approved, why: event.reason }]);
      if (event.type === "tool-result") await log.append([{ type: "tool-end", call, isError: event.isError }]);
    };
  }

  async #systemPrompt(): Promise<string> {
    const { plan, agent } = this.#run;
    const { network, main } = plan;
    const hosts =
      network.kind === "gateway" && network.gateway.policy.mode === "enforce" && network.gateway.policy.rules;
    const mounted = agent.mounts.map(({ target }) => target);
    const read = this.#tools.find(({ name }) => name === "read") as Tool;
    const standing: string[] = [];
    for (const path of [...mounted.filter((path) => path.endsWith(".md")), posix.join(main.cwd, "AGENTS.md")]) {
      const text = await read.run({ path }, this.#ended.signal).catch(() => "");
      if (text) standing.push(`Instructions from ${path}:\n${text}`);
    }
    const has = (name: string): boolean => this.offer.tools?.includes(name) === true;
    return [
      `You are a coding agent in a sandbox. The working folder is ${main.cwd}. Do what the user asks with your tools, then answer briefly.`,
      !has("write") && !has("run") && "You can only read. If a change is needed, describe it.",
      has("run") &&
        hosts &&
        `Commands can reach ${hosts.length > 0 ? `only these hosts: ${hosts.slice(0, 50).join(", ")}` : "no network"}.`,
      ...mounted
        .filter((path) => path.endsWith("/skills"))
        .map((path) => `Each folder in ${path} is a skill. Read its SKILL.md if it fits the task.`),
      this.#loop.instructions,
      ...standing,
    ]
      .filter(Boolean)
      .join("\n\n");
  }
}

async function readPrompt(stdin: Readable, signal: AbortSignal): Promise<string> {
  if (signal.aborted) return "";
  signal.addEventListener("abort", () => stdin.push(null));
  return readTextStream(stdin, MAX_PROMPT_BYTES, () =>
    invalidInput("The prompt is larger than 16 MB.", "Put the text in the workspace, and refer to it."),
  );
}
