import {
  closeSync,
  constants,
  fstatSync,
  ftruncateSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { MACHINE_HOST } from "../../gateway/policy/spec.js";
import { errnoOf, HarnessError, invalidInput, messageOf } from "../errors.js";
import { dialLoopback } from "../host/loopback.js";
import { printable } from "../host/quoting.js";
import type { Plan } from "../runtimes/plan.js";
import type { StateSettings } from "./agent.js";
import { stockAgent } from "./catalog.js";
import { notInstalled } from "./own-install.js";
import type { AgentPlan } from "./plan.js";
import { claimProject, copyConversation } from "./project.js";
import type { KeptState, StateEntry } from "./state.js";

const MAX_SETTINGS_BYTES = 16_000_000;

/** Does what an agent's plan needs of the user's machine before a sandbox starts. */
export async function prepareAgent(plan: AgentPlan, { user }: Pick<Plan, "user">): Promise<void> {
  if (plan.loop?.model.key === "") {
    const fix = "Put its provider's API key in an env file, or use a local model with --local.";
    throw invalidInput(`builtin has no key for the model ${printable(plan.loop.model.name)}.`, fix);
  }
  if (plan.missing) throw notInstalled(plan.agent, plan.missing);
  if (plan.model?.local && plan.model.host === MACHINE_HOST) {
    await checkLocalModel(plan.model.port, stockAgent(plan.agent)?.login && plan.agent);
  }
  if (plan.state) makeState(plan.state, plan, user);
  if (plan.login && process.getuid?.() === 0) {
    for (const path of [plan.login.folder, plan.login.file]) lchownSync(path, user.uid, user.gid);
  }
}

/** Fails if nothing listens on the port. If `subscriber` names an agent, the fix also suggests `harness login`. */
export async function checkLocalModel(port: number, subscriber?: string): Promise<void> {
  try {
    (await dialLoopback(port)).destroy();
  } catch (error) {
    throw new HarnessError("unavailable", `No model server answers on port ${port} of this machine.`, {
      fix:
        "Start LM Studio's server (`lms server start`), name another server with --model-url,\n" +
        "or use a cloud model with -e FILE, where FILE holds a key such as ANTHROPIC_API_KEY." +
        (subscriber ? `\nWith a subscription, run \`harness login ${subscriber}\` once.` : ""),
      cause: error,
    });
  }
}

function makeState(
  { project, entries, settings }: KeptState,
  { origin, conversation }: AgentPlan,
  user: Plan["user"],
): void {
  try {
    claimProject(project);
    if (origin && conversation) copyConversation(origin, conversation);
    const made = settings ? [...entries, { path: settings.path, isFolder: false, exposed: true }] : entries;
    for (const entry of made) makeEntry(entry);
    if (settings) mergeSettings(settings);
    // When root starts a run, the sandbox runs as the workspace's owner.
    if (process.getuid?.() !== 0) return;
    const copied = origin && conversation ? pathsUnder(conversation.folder) : [];
    for (const path of [...made.map((entry) => entry.path), ...copied]) lchownSync(path, user.uid, user.gid);
  } catch (error) {
    if (error instanceof HarnessError) throw error;
    throw new HarnessError("unavailable", `Cannot keep the agent's state: ${messageOf(error)}.`, {
      fix: "Make that folder writable, set XDG_DATA_HOME to another, or use --ephemeral.",
      cause: error,
    });
  }
}

/** Another run's sandbox may be changing the folder, so the file is opened once, and never through a link. */
function mergeSettings({ path, values }: StateSettings): void {
  const file = openSync(path, constants.O_RDWR | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const found = fstatSync(file);
    if (!found.isFile() || found.size > MAX_SETTINGS_BYTES) return;
    const present = JSON.parse(readFileSync(file, "utf8") || "{}");
    if (Object.entries(values).every(([key, value]) => present?.[key] === value)) return;
    ftruncateSync(file, writeSync(file, JSON.stringify({ ...present, ...values }, null, 2), 0));
  } catch (error) {
    // The agent reports a broken file itself, and has a backup of it.
    if (!(error instanceof SyntaxError)) throw error;
  } finally {
    closeSync(file);
  }
}

function pathsUnder(folder: string): string[] {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    return entry.isDirectory() ? [path, ...pathsUnder(path)] : [path];
  });
}

/** Never follows a link: an agent could plant one to make the next sandbox mount its target. */
function makeEntry({ path, isFolder, exposed }: StateEntry): void {
  if (!exposed) return void mkdirSync(path, { recursive: true, mode: 0o700 });
  try {
    if (isFolder) mkdirSync(path, { mode: 0o700 });
    else writeFileSync(path, "", { flag: "wx", mode: 0o600 });
  } catch (error) {
    if (errnoOf(error) !== "EEXIST") throw error;
  }
  const found = lstatSync(path);
  if (isFolder ? found.isDirectory() : found.isFile()) return;
  const fault = found.isSymbolicLink() ? "is a link" : `is not a ${isFolder ? "folder" : "file"}`;
  throw invalidInput(`${path} ${fault}, and an agent may have put it there.`, "Remove it, or use --ephemeral.");
}
