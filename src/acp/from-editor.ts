/** Rewrites the editor's requests for the sandbox: its paths, and what it offers. */
import { listAt, textAt, valueAt } from "../../gateway/protocol/json-paths.js";
import { invalidInput } from "../errors.js";
import { PROTOCOL_VERSION } from "./from-agent.js";
import type { PathMap } from "./paths.js";

type Fields = Record<string, unknown>;

export interface Sandbox {
  paths: PathMap;
  /** Replaces the value of each of the run's secrets by its placeholder. */
  conceal(text: string): string;
  /** Whether an allowlist restricts its network. */
  isLocked: boolean;
}

/** Throws for a request that the sandbox cannot serve. */
export function paramsForAgent(method: string, params: Fields, sandbox: Sandbox, notify: Notify): Fields {
  if (method === "initialize") return initialization(params);
  const { paths } = sandbox;
  const mapped = (name: string, map: (item: unknown) => unknown): Fields =>
    Array.isArray(params[name]) ? { [name]: params[name].flatMap(map) } : {};
  const furtherFolder = (folder: unknown): string[] => {
    const inSandbox = paths.open(String(folder));
    if (!inSandbox) notify(`The sandbox does not have the editor's folder ${folder}. Mount it with -v.`);
    return inSandbox ? [inSandbox] : [];
  };
  return {
    ...params,
    ...(typeof params.cwd === "string" && { cwd: folderInSandbox(params.cwd, paths) }),
    ...mapped("additionalDirectories", furtherFolder),
    ...mapped("mcpServers", (server) => mcpServer(server, sandbox, notify)),
    ...mapped("prompt", (block) => withUri(block, paths)),
  };
}

type Notify = (message: string) => void;

/** The editor's services run on the user's machine, so the agent is offered none. */
function initialization(params: Fields): Fields {
  const configOptions = valueAt(params, "clientCapabilities.session.configOptions");
  return {
    protocolVersion: PROTOCOL_VERSION,
    clientInfo: params.clientInfo,
    clientCapabilities: {
      fs: { readTextFile: false, writeTextFile: false },
      terminal: false,
      ...(configOptions !== undefined && { session: { configOptions } }),
    },
  };
}

function folderInSandbox(folder: string, paths: PathMap): string {
  const inSandbox = paths.open(folder);
  if (inSandbox) return inSandbox;
  throw invalidInput(
    `The sandbox does not have the folder ${folder}.`,
    "Have the editor start `harness acp` in the project's folder, or mount this one with -v.",
  );
}

/** An address outside the mounts is left as it is: the agent cannot read it, and the editor may have sent its text. */
function withUri(block: unknown, paths: PathMap): unknown {
  const [uri, resource] = [paths.uriToSandbox(textAt(block, "uri")), valueAt(block, "resource")];
  if (uri) return { ...(block as Fields), uri };
  return resource ? { ...(block as Fields), resource: withUri(resource, paths) } : block;
}

/** The agent starts a local server, or connects to a remote one, from inside the sandbox. */
function mcpServer(server: unknown, { paths, conceal }: Sandbox, notify: Notify): Fields {
  const word = (given: unknown): string => paths.toSandbox(String(given)) ?? conceal(String(given));
  const pairs = (name: string): Fields[] =>
    listAt(server, name).map((pair) => ({ name: textAt(pair, "name"), value: word(textAt(pair, "value")) }));
  const [name, url] = [textAt(server, "name"), textAt(server, "url")];
  const settings = pairs(url ? "headers" : "env");
  if (settings.length > 0) {
    const names = settings.map((pair) => pair.name).join(", ");
    notify(`The editor gives the MCP server ${name} these settings, which the sandbox can read: ${names}.`);
  }
  return url
    ? { type: textAt(server, "type"), name, url: conceal(url), headers: settings }
    : { name, command: word(textAt(server, "command")), args: listAt(server, "args").map(word), env: settings };
}
