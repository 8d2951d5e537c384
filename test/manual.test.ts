import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it } from "vitest";
import { prepareArguments } from "../src/cli/arguments.js";
import { COMMANDS } from "../src/cli/commands.js";
import { parserFor } from "../src/cli/program.js";
import { CHECKOUT } from "./support/lab.js";
import { Machine } from "./support/machine.js";

const PAGES = ["README.md", ...readdirSync(join(CHECKOUT, "docs")).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith(".md"),
);
const CODE_BLOCK = /^```.*?^```/gms;
/** At the start of a line, after a prompt or a variable, or in a pipe. */
const CALL = /(?:^ *(?:\$ |\w+=\S+ )*|\| |\$\()harness((?: (?:'[^']*'|"[^"]*"|[^\s|<>#]+))*)/gm;
const read = (page: string) => readFileSync(join(CHECKOUT, page), "utf8");

function anchorsOf(page: string): string[] {
  const headings =
    read(page)
      .replace(CODE_BLOCK, "")
      .match(/(?<=^#+ ).*/gm) ?? [];
  return headings.map((text) =>
    text
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function brokenLinksIn(page: string): string[] {
  const links =
    read(page)
      .replace(CODE_BLOCK, "")
      .match(/(?<=\]\()(?!https:)[^)]+/g) ?? [];
  return links.filter((link) => {
    const [path, anchor] = link.split("#");
    const target = path ? join(dirname(page), path) : page;
    return !existsSync(join(CHECKOUT, target)) || (anchor && !anchorsOf(target).includes(anchor));
  });
}

/** Parses each call of harness in the text as the CLI would, runs none, and counts them. */
async function parseExamples(text: string): Promise<number> {
  const calls = [...text.replaceAll("\\\n", "").matchAll(CALL)];
  for (const [call, rest] of calls) {
    const args = (rest.match(/'[^']*'|"[^"]*"|\S+/g) ?? []).map((word) => word.replace(/^(['"])(.*)\1$/s, "$2"));
    const { program, command } = await parserFor(args);
    for (const each of [command, ...command.commands]) each.action(() => {}).configureOutput({ outputError() {} });
    if (command === program) expect(args[0] ?? "-", call).toMatch(/^-/);
    await program
      .parseAsync(prepareArguments(args, command), { from: "user" })
      .catch((error) => expect.fail(`${call}: ${error.message}`));
  }
  return calls.length;
}

describe("the manual", () => {
  it("links only to files and headings that exist", () => {
    expect(PAGES.flatMap((page) => brokenLinksIn(page).map((link) => `${page}: ${link}`))).toEqual([]);
  });

  it("shows only commands and flags that exist", async () => {
    const blocks = PAGES.flatMap((page) => read(page).match(/^```sh.*?^```|^\$ .*?$/gms) ?? []);
    expect(await parseExamples(blocks.join("\n"))).toBeGreaterThan(30);
    await expect(parseExamples("harness audit show --verdikt deny")).rejects.toThrow("--verdikt");
  });
});

it.each([[], ...COMMANDS.map(({ name }) => [name])].map((words) => [words]))(
  "harness %j --help fits 100 columns, and ends with sound examples",
  async (words) => {
    const help = (await new Machine().harness([...words, "--help"])).stdout;
    expect(help.split("\n").filter((line) => line.length > 100)).toEqual([]);
    const [, examples] = help.split("\nExamples:\n");
    expect(examples).toMatch(/^ {2}harness/);
    expect(await parseExamples(examples)).toBe(examples.trim().split("\n").length);
  },
);

it("offers Kubernetes only in the help of commands that can use it", async () => {
  const helps = await Promise.all([[], ["run"], ["apply"]].map((words) => new Machine().harness([...words, "--help"])));
  expect(helps.map(({ stdout }) => stdout.includes("kubernetes"))).toEqual([false, false, true]);
});
