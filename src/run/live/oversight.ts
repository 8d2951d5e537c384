import type { GatewayControl, Supervisor } from "../../../gateway/protocol/roles.js";
import type { ListContext } from "../../egress/list.js";
import { dialLoopback } from "../../host/loopback.js";
import type { Journal } from "../journal.js";
import type { SettledOptions } from "../options.js";
import { Questions } from "./questions.js";
import { LiveRules } from "./rules.js";
import { serveLiveRun } from "./server.js";

export interface OversightParts {
  journal: Journal;
  options: Pick<SettledOptions, "ask" | "onNotice">;
  /** The rules at the start, and the first file that they came from. */
  list: { rules: string[]; file: string | undefined };
  context: ListContext;
}

/** This process's side of a gateway: it keeps the log, puts questions to the user, and takes changes to the rules. */
export class Oversight {
  readonly supervisor: Supervisor;
  readonly rules: LiveRules;
  readonly #questions: Questions;
  #gateway: GatewayControl | undefined;
  #server: { close(): Promise<void> } | undefined;

  constructor({ journal, options, list, context }: OversightParts) {
    this.rules = new LiveRules(() => this.#gateway, list.rules, journal, context);
    this.#questions = new Questions({
      answerer: options.ask,
      allow: (entry) => this.rules.allow([entry], "ask"),
      listFile: list.file,
      notify: options.onNotice,
    });
    this.supervisor = {
      record: async (entries) => journal.append(entries),
      dialMachine: dialLoopback,
      ask: (host, port) => this.#questions.ask(host, port),
    };
  }

  /** Opens the control socket in the run's `folder`. A run without a gateway can still be cancelled through it. */
  async begin(gateway: GatewayControl | undefined, folder: string, cancel: () => void): Promise<void> {
    this.#gateway = gateway;
    this.#server = await serveLiveRun(folder, this.rules.asLiveRun(cancel), this.#questions);
  }

  async close(): Promise<void> {
    this.#questions.close();
    await this.#server?.close();
  }
}
