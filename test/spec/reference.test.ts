// Makes docs/reference.md from the table of options.
import { join } from "node:path";
import { expect, it } from "vitest";
import { AGENT_OPTIONS, OPTIONS } from "../../src/spec/options.js";
import { nameOf } from "../../src/spec/row.js";
import { CHECKOUT } from "../support/lab.js";

const INTRODUCTION = `# Flags and keys

<!-- Generated from src/spec/options.ts. To renew it: npm run test:fast -- test/spec/reference -u -->

Each row is one option of a run: its flag, its key in [\`harness.yaml\`](workflows.md), and its key in
[the library](library.md). The flags work on an agent, \`run\`, \`plan\` and \`apply\`; \`run\` takes none under "Agent".
Only \`plan\` and \`apply\` take \`--entrypoint\`, and there \`-f\` names the workflow file.
[The command line](cli.md) has the commands, and the forms of durations and sizes.

| Mark | Meaning |
| --- | --- |
| + | the flag may be repeated, and the key takes a list. The key of \`--env\` takes a mapping |
| locks | the option [locks the run](cli.md#locked-and-open-runs) |
| adds | the flag adds to the list in a file. Any other flag replaces the file's value, but \`--env\` sets single variables |
| job | only \`harness apply\` takes the key from a file. It is never [a default](defaults.md#where-a-setting-comes-from) |

A flag that starts with \`--no-\` is the same as its key set to \`false\`.`;

const OTHERS = `## Others

| Flag | \`harness.yaml\` | Meaning |
| --- | --- | --- |
| \`-q, --quiet\` | \`spec.output.quiet\` | print no summary |
| \`--no-draft\` | | work in the folder itself, though a file asks for a draft |
| \`--no-defaults\` | | [ignore \`harness.yaml\` and \`config.yaml\`](defaults.md#where-a-setting-comes-from) |
| | \`spec.source\` | [a repository to clone](workflows.md#source), outside the sandbox |`;

/** The page that says more about each option. */
const PAGES = {
  "agents.md#prompts": "--prompt",
  "agents.md#attachments": "--attachment",
  "agents.md#effort": "--effort",
  "agents.md#models": "--model --local --model-url",
  "agents.md": "--agent",
  "agents.md#events": "--json",
  "agents.md#state": "--resume --fork --ephemeral",
  "agents.md#skills-and-context-files": "--no-skills --no-context-files",
  "allowlists.md": "--egress --allow",
  "allowlists.md#request-rules": "--allow-request",
  "audit.md#where-the-log-goes": "--audit-log",
  "audit.md#sending-records-to-a-collector": "--otlp",
  "audit.md#signing": "--sign-key",
  "bubblewrap.md#other-tools": "--tool",
  "budgets.md": "--max-tokens --budget --price --meter spec.agent.maxTokens spec.agent.budgetUsd",
  "builtin.md": "--tools --ask-above --max-turns",
  "cli.md#env-files": "--env-file --env",
  "cli.md#limits": "--timeout --memory --cpus --max-processes",
  "cli.md#set-up": "--setup --setup-egress",
  "cli.md#the-working-folder": "--workdir",
  "cli.md#the-runtime": "--runtime",
  "cooldown.md": "--cooldown --cooldown-except",
  "detached.md": "--detach",
  "docker.md#set-up-sessions-and-kept-sandboxes": "spec.sandbox.keep",
  "drafts.md": "--draft --from",
  "gateway.md#company-proxies": "--upstream-proxy",
  "git.md": "--git",
  "images.md": "--image --dockerfile --devcontainer --no-verify",
  "isolation.md": "--isolation",
  "kubernetes.md": "spec.sandbox.restart spec.target",
  "live.md": "--egress-mode --max-upload",
  "secrets.md": "--secret --hide-keys --gateway-ca",
  "services.md": "--gateway-network --network --port --forward",
  "workflows.md#commands": "--entrypoint",
  "workflows.md#payloads": "spec.payloads",
  "json.md#the-result-file": "--result-file",
  "workspace.md#--hide": "--hide",
};

const ROWS = [
  ...Object.entries(AGENT_OPTIONS).map(([key, row]) => [`agent.${key}`, row]),
  ...Object.entries(OPTIONS).filter(([key]) => key !== "agent"),
];
const REPEATABLE = /; repeatable,?/;

/** Markdown would read `*`, `_` and `~` in plain text as emphasis. */
function markdownOf(text) {
  return text.replace(/(`.*?`)|(?<![\w-])(--?[a-z][\w-]*)|[*_~]/g, (found, code, flag) =>
    flag ? `\`${flag}\`` : (code ?? `\\${found}`),
  );
}

function lineFor(libraryKey, row) {
  const [usage, help = row.key[1].replace(/^./, (letter) => letter.toLowerCase()).replace(/\.$/, "")] =
    typeof row.flag === "string" ? [] : row.flag;
  const meaning = typeof help === "string" ? help : help(true);
  const page = Object.keys(PAGES).find((link) => PAGES[link].split(" ").includes(nameOf(row)));
  const flag = usage ? `\`${usage}\`${REPEATABLE.test(meaning) ? " +" : ""}` : "";
  const marks = [row.locks && "locks", row.addsToFile && "adds", row.job && "job"].filter(Boolean).join(", ");
  const text = markdownOf(meaning.replace(/; repeatable$/, "").replace(REPEATABLE, ";")).replaceAll("|", "\\|");
  const cells = [flag, `\`${row.key[0]}\``, `\`${libraryKey}\``, page ? `${text} ([more](${page}))` : text, marks];
  const header = "| Flag | `harness.yaml` | Library | Meaning | Marks |\n| --- | --- | --- | --- | --- |";
  return `${row.heading ? `\n## ${row.heading.slice(0, -1)}\n\n${header}\n` : ""}| ${cells.join(" | ")} |`;
}

it("keeps the reference of flags and keys current (to renew it, run this test with -u)", async () => {
  const tables = ROWS.map(([key, row]) => lineFor(key, row)).join("\n");
  await expect(`${INTRODUCTION}\n${tables}\n\n${OTHERS}\n`).toMatchFileSnapshot(join(CHECKOUT, "docs/reference.md"));
});

it("links only options that exist", () => {
  const names = ROWS.map(([, row]) => nameOf(row));
  expect(Object.values(PAGES).flatMap((linked) => linked.split(" ").filter((name) => !names.includes(name)))).toEqual(
    [],
  );
});
