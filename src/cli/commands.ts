import type { Command } from "commander";

/** What a file in commands/ exports. */
export interface CommandModule {
  /** Whole command lines, for `--help`. */
  EXAMPLES: readonly string[];
  /** Adds its arguments, options and action to the command made for it. */
  configure(command: Command, args: string[]): void;
}

export interface CommandEntry {
  name: string;
  /** Its heading in `--help`, which lists the commands in this order. */
  group:
    | "Every day:"
    | "Runs in the background:"
    | "Allowlists and logs:"
    | "Settings and workflow files:"
    | "Drafts and kept sandboxes:"
    | "For editors and other programs:"
    | "This machine:";
  summary: string;
  /** Only the command that is called gets loaded, which keeps start-up short. */
  load(): Promise<CommandModule>;
}

export const COMMANDS: readonly CommandEntry[] = [
  {
    name: "init",
    group: "Every day:",
    summary: "propose a safe harness.yaml for this project",
    load: () => import("./commands/init.js"),
  },
  {
    name: "diff",
    group: "Every day:",
    summary: "show what a run changed in its draft",
    load: () => import("./commands/diff.js"),
  },
  {
    name: "accept",
    group: "Every day:",
    summary: "take a draft's changes into the working tree, or as a branch",
    load: () => import("./commands/accept.js"),
  },
  {
    name: "run",
    group: "Every day:",
    summary: "run any command in the sandbox",
    load: () => import("./commands/run.js"),
  },
  {
    name: "ps",
    group: "Runs in the background:",
    summary: "list the live runs",
    load: async () => (await import("./commands/runs.js")).ps,
  },
  {
    name: "attach",
    group: "Runs in the background:",
    summary: "work with a detached run's program; Ctrl-\\ leaves",
    load: async () => (await import("./commands/runs.js")).attach,
  },
  {
    name: "exec",
    group: "Runs in the background:",
    summary: "run a shell or a command in a live sandbox",
    load: () => import("./commands/exec.js"),
  },
  {
    name: "logs",
    group: "Runs in the background:",
    summary: "print a detached run's output",
    load: async () => (await import("./commands/runs.js")).logs,
  },
  {
    name: "wait",
    group: "Runs in the background:",
    summary: "wait for a run to end, and exit with its code",
    load: async () => (await import("./commands/runs.js")).wait,
  },
  {
    name: "stop",
    group: "Runs in the background:",
    summary: "end a live run",
    load: async () => (await import("./commands/runs.js")).stop,
  },
  {
    name: "audit",
    group: "Allowlists and logs:",
    summary: "list, show, follow, verify or report on runs, or suggest a list",
    load: () => import("./commands/audit.js"),
  },
  {
    name: "check",
    group: "Allowlists and logs:",
    summary: "lint an allowlist, and explain its verdict on each target",
    load: () => import("./commands/check.js"),
  },
  {
    name: "presets",
    group: "Allowlists and logs:",
    summary: "list the ready-made allowlists, or print one",
    load: () => import("./commands/presets.js"),
  },
  {
    name: "allow",
    group: "Allowlists and logs:",
    summary: "add entries to a live run",
    load: async () => (await import("./commands/rules.js")).allow,
  },
  {
    name: "revoke",
    group: "Allowlists and logs:",
    summary: "remove entries from a live run, and cut their tunnels",
    load: async () => (await import("./commands/rules.js")).revoke,
  },
  {
    name: "trust",
    group: "Settings and workflow files:",
    summary: "let runs here take their settings from harness.yaml",
    load: () => import("./commands/trust.js"),
  },
  {
    name: "plan",
    group: "Settings and workflow files:",
    summary: "show what a workflow file would do, and change nothing",
    load: () => import("./commands/plan.js"),
  },
  {
    name: "apply",
    group: "Settings and workflow files:",
    summary: "run a workflow file",
    load: () => import("./commands/apply.js"),
  },
  {
    name: "get",
    group: "Drafts and kept sandboxes:",
    summary: "list live runs, kept sandboxes, drafts and clones",
    load: () => import("./commands/get.js"),
  },
  {
    name: "describe",
    group: "Drafts and kept sandboxes:",
    summary: "show a live run, kept sandbox, draft or clone in full",
    load: () => import("./commands/describe.js"),
  },
  {
    name: "discard",
    group: "Drafts and kept sandboxes:",
    summary: "remove a draft",
    load: () => import("./commands/discard.js"),
  },
  {
    name: "delete",
    group: "Drafts and kept sandboxes:",
    summary: "end a live run, or remove a kept sandbox, draft or clone",
    load: () => import("./commands/delete.js"),
  },
  {
    name: "acp",
    group: "For editors and other programs:",
    summary: "serve an agent to an editor, over the Agent Client Protocol",
    load: () => import("./commands/acp.js"),
  },
  {
    name: "gateway",
    group: "For editors and other programs:",
    summary: "run the gateway alone, as a proxy",
    load: () => import("./commands/gateway.js"),
  },
  {
    name: "doctor",
    group: "This machine:",
    summary: "check this machine, and prove the boundary with a real run",
    load: () => import("./commands/doctor.js"),
  },
  {
    name: "agents",
    group: "This machine:",
    summary: "list the agents that -a can name",
    load: () => import("./commands/agents.js"),
  },
  {
    name: "login",
    group: "This machine:",
    summary: "sign claude or codex in to your subscription",
    load: () => import("./commands/login.js"),
  },
  {
    name: "completion",
    group: "This machine:",
    summary: "print the script that completes words in bash, zsh or fish",
    load: () => import("./commands/completion.js"),
  },
  {
    name: "prune",
    group: "This machine:",
    summary: "remove what killed runs left behind, and old logs",
    load: () => import("./commands/prune.js"),
  },
];
