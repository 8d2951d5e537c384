/** Builds an agent from a short entry. Its one-shot runs use the Agent Client Protocol, so it needs no event reader. */
import { HarnessError } from "../../errors.js";
import type { AcpQuirks, Agent, Launch, LaunchOptions } from "../agent.js";

export interface AcpEntry extends Omit<Agent, "launch" | "acp" | "reader" | "limits"> {
  /** Starts it as an ACP server on stdio. */
  command: readonly string[];
  /** Starts its own interface. Without one, it cannot run interactively. */
  terminal?: readonly string[];
  /** The flag with which that interface takes the id of a session. */
  resumeFlag?: string;
  quirks?: AcpQuirks;
  /** Points it at the run's model and turns its telemetry off. `args` are added to `command` and to `terminal`. */
  settings?(options: LaunchOptions): Settings;
}

type Settings = Pick<Launch, "env" | "defaults" | "files" | "baseUrl"> & { args?: string[] };

export function acpAgent({ command, terminal, resumeFlag, quirks = {}, settings, ...agent }: AcpEntry): Agent {
  const start = (argv: readonly string[], options: LaunchOptions): Launch => {
    const { args = [], ...rest } = settings?.(options) ?? {};
    return { ...rest, argv: [...argv, ...args, ...options.args] };
  };
  const refuse = (what: string): never => {
    throw new HarnessError("unsupported", `${agent.name} has no ${what}.`, {
      fix: "Give a prompt with -p, or use it from an editor with `harness acp`.",
    });
  };
  return {
    ...agent,
    // ACP reports usage only when a turn has ended, which is too late for a limit.
    limits: [],
    acp: (options) => start(command, options),
    launch(options) {
      if (options.prompt) return { ...start(command, options), turn: quirks };
      const argv = terminal ?? refuse("terminal interface");
      const id = quirks.resumesItself ? undefined : options.resume?.id;
      if (id === undefined) return start(argv, options);
      return start([...argv, resumeFlag ?? refuse("way to resume in a terminal"), id], options);
    },
  };
}
