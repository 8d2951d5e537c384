import type { Command, OptionValues } from "commander";
import type { AgentRequest } from "../agents/request.js";
import { invalidInput } from "../errors.js";
import { isAmount } from "../spec/quantities.js";

export function addAgentFlags(command: Command): Command {
  return command
    .optionsGroup("Agent:")
    .option("-p, --prompt <text>", "run once with this prompt, and exit")
    .option("-a, --agent <name>", "pi (default), opencode, hermes, claude, codex or shell")
    .option("-m, --model <name>", "the model, as in qwen/qwen3.5-9b or anthropic/claude-sonnet-4-6")
    .option("--local", "use the local model even with -e")
    .option("--model-url <url>", "the local model server (default: LM Studio, on port 1234)")
    .option("--json", "print a one-shot run's events as JSON Lines")
    .option("--resume <id>", "continue the conversation of an earlier --json run")
    .option("--max-tokens <count>", "end a one-shot run after this many tokens", amountFor("--max-tokens"))
    .option("--budget <usd>", "end a one-shot run at this cost", amountFor("--budget"))
    .option("--ephemeral", "keep no state between runs")
    .option("--no-skills", "do not mount ~/.agents/skills and ~/.claude/skills")
    .option("--no-context-files", "do not mount ~/.agents/AGENTS.md and ~/.claude/CLAUDE.md (also -nc)");
}

/** A flag that was not given is `undefined`. */
export function agentRequestOf(flags: OptionValues, args: string[]): AgentRequest {
  const { prompt, model, modelUrl, local, json, resume, maxTokens, ephemeral } = flags;
  return {
    ...{ prompt, model, modelUrl, local, json, resume, maxTokens, ephemeral },
    name: flags.agent,
    args: args.length > 0 ? args : undefined,
    budgetUsd: flags.budget,
    skills: flags.skills === false ? false : undefined,
    contextFiles: flags.contextFiles === false ? false : undefined,
  };
}

function amountFor(flag: string): (text: string) => number {
  return (text) => {
    if (isAmount(text)) return Number(text);
    throw invalidInput(`${flag} ${text} is not a number above zero.`, "Write digits only, as in 50000 or 2.50.");
  };
}
