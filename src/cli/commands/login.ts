import { rmSync } from "node:fs";
import type { Command, OptionValues } from "commander";
import { AGENTS, findAgent } from "../../agents/catalog.js";
import { isSignedIn, type Login, loginOf } from "../../agents/login.js";
import { HarnessError, invalidInput } from "../../errors.js";
import { foldersOf } from "../../host/environment.js";
import { VariableMask } from "../../spec/file/variables.js";
import type { RunSpec } from "../../spec/spec.js";
import { attend, processOptions } from "../attend.js";
import { notify, print, printJson, table } from "../output.js";
import { addFlagsNamed, runSpecOf } from "../run-flags.js";

export const EXAMPLES = [
  "harness login claude",
  "harness login codex -- --device-auth    # with no browser on this machine",
  "harness login codex --remove",
  "harness login                           # which agents are signed in",
];

/** How this machine runs a sandbox and reaches the network. The user's config.yaml may set them too. */
const SETTINGS: (keyof RunSpec)[] = ["upstreamProxy", "gatewayCa", "gatewayNetwork", "runtime", "verify"];

export function configure(command: Command): void {
  command
    .usage("[options] [AGENT] [-- SIGN-IN-ARGUMENTS...]")
    .argument("[agent]", [...logins().keys()].join(" or "))
    .argument("[args...]", "passed on to the agent's own sign-in")
    .option("--remove", "delete the agent's login from this machine")
    .option("--json", "without an agent, print JSON");
  addFlagsNamed(command, SETTINGS).action(async (name: string | undefined, args: string[], flags: OptionValues) => {
    if (name === undefined && flags.remove) throw invalidInput("--remove needs an agent.", choices());
    if (name === undefined) return list(flags.json);
    if (flags.json) throw invalidInput("--json goes with the list of logins.", "Leave it, or the agent, out.");
    const agent = findAgent(name).name;
    const login = logins().get(agent);
    if (!login) throw new HarnessError("unsupported", `harness cannot sign ${agent} in.`, { fix: choices() });
    return flags.remove ? remove(agent, login) : signInTo(agent, login, args, flags);
  });
}

function logins(): Map<string, Login> {
  const folders = foldersOf(process.env);
  return new Map(AGENTS.flatMap(({ name, login }) => (login ? [[name, loginOf(name, login, folders)]] : [])));
}

function choices(): string {
  return `Name ${[...logins().keys()].join(" or ")}.`;
}

function list(json: boolean): void {
  const rows = [...logins()].map(([agent, login]) => ({ agent, signedIn: isSignedIn(login), folder: login.folder }));
  const cells = rows.map(({ agent, signedIn, folder }) => [agent, signedIn ? folder : "none"]);
  if (json) printJson(rows);
  else print(table([["AGENT", "LOGIN"], ...cells]));
}

function remove(agent: string, login: Login): void {
  const existed = isSignedIn(login);
  rmSync(login.folder, { recursive: true, force: true });
  notify(
    existed
      ? `Removed the login of ${agent}. To make any copy of it useless, also sign it out in your account's settings.`
      : `${agent} has no login.`,
  );
}

async function signInTo(agent: string, login: Login, args: string[], flags: OptionValues): Promise<void> {
  const { signIn } = await import("../../run/sign-in.js");
  const { loadDefaults } = await import("../../workflow/defaults.js");
  const { spec } = loadDefaults(
    runSpecOf(flags),
    undefined,
    { cwd: process.cwd(), env: process.env },
    new VariableMask(),
  );
  const request = { agent, login, args, settings: Object.fromEntries(SETTINGS.map((key) => [key, spec[key]])) };
  if (await signIn(request, processOptions(process.stdin), (run) => attend(run, {}))) {
    return notify(
      `\`harness -a ${agent}\` now uses this login when it is given no key, and --egress auto allows its hosts.\n` +
        "The sandbox can read and replace the login. --hide-keys does not cover it.",
    );
  }
  notify(`The sign-in of ${agent} left no login, so nothing has changed.`);
  process.exitCode ||= 1;
}
