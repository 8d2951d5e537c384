/** The key `agents` of the user's config: further agents that speak the Agent Client Protocol. */
import { parseTarget } from "../../../gateway/policy/index.js";
import { type OwnAgent, ownAgent } from "../../agents/acp/own-agent.js";
import type { Agent } from "../../agents/agent.js";
import { stockAgent } from "../../agents/catalog.js";
import { arrayOf, listOf, mappingOf, type Shape, scalar } from "../shapes.js";
import { anyText, variables, word } from "../values.js";

const PACKAGES = {
  npm: /^npm:((?:@\w[\w.-]*\/)?\w[\w.-]*)@(\d+\.\d+\.\d+[\w.+-]*)$/i,
  pypi: /^pypi:(\w[\w.-]*(?:\[[\w,-]+\])?)(?:@|==)(\d[\w.!+]*)$/i,
};

function matching(pattern: RegExp, cause: string, tidy = (text: string): string => text): Shape<string> {
  return scalar("string", cause, (written) => pattern.exec(tidy(written.trim()))?.[0]);
}

const pinnedPackage = scalar("string", "must name one version, as npm:NAME@VERSION or pypi:NAME@VERSION", (written) => {
  const registry = /^\s*npm:/i.test(written) ? "npm" : "pypi";
  const [, name, version] = PACKAGES[registry].exec(written.trim()) ?? [];
  return name && version ? ({ registry, name, version } as const) : undefined;
});

const host = scalar("string", "must be the name of one host", (written) => {
  const name = written.trim().toLowerCase();
  return parseTarget(name, 443) && name;
});

const ENTRY = mappingOf<OwnAgent>(
  "An agent",
  {
    name: matching(/^[a-z][a-z0-9]*(-[a-z0-9]+)*$/, "must be letters and digits, with - between them", (text) =>
      text.toLowerCase(),
    ),
    description: word,
    package: pinnedPackage,
    command: arrayOf(anyText),
    terminal: arrayOf(anyText),
    hosts: listOf(host),
    keys: listOf(matching(/^[A-Za-z_]\w*$/, "must be the name of a variable, without its value")),
    state: listOf(
      matching(/^\.?\w[\w.-]*(\/\.?\w[\w.-]*)*$/, "must be a folder under the home, such as .myagent", (text) =>
        text.replace(/^~\/|\/$/g, ""),
      ),
    ),
    env: variables,
  },
  ["name", "command"],
);

/** These name other folders of a project's state. */
const RESERVED = ["conversations"];

export const ownAgents: Shape<Agent[]> = {
  ...arrayOf(ENTRY),
  check: undefined,
  parse: undefined,
  read: (written, path, reader) =>
    arrayOf(ENTRY)
      .read(written, path, reader)
      .map((entry, index, all) => {
        const refuse = (applies: unknown, key: string, cause: string): void => {
          if (applies) throw reader.error([...path, index, key], cause);
        };
        const { name, command, terminal, keys, hosts } = entry;
        const isRepeated = all.findIndex((other) => other.name === name) < index;
        refuse(stockAgent(name) || RESERVED.includes(name) || isRepeated, "name", "is taken");
        refuse(!/^\w[\w.-]*$/.test(command[0] ?? ""), "command", "must start with the name of a program");
        refuse(terminal && terminal[0] !== command[0], "terminal", "must start with the same program as command");
        refuse(keys?.length && !hosts?.length, "keys", "needs hosts, which are where the keys may go");
        return ownAgent(entry);
      }),
};
