import { expect, it } from "vitest";
import { COMMANDS } from "../../src/cli/commands.js";
import { Machine } from "../support/machine.js";
import { parseExamples } from "./examples.js";

it.each([[], ...COMMANDS.map(({ name }) => [name])].map((words) => [words]))(
  "harness %j --help fits 100 columns, and ends with sound examples",
  async (words) => {
    const help = (await new Machine().harness([...words, "--help"])).stdout;
    expect(help.split("\n").filter((line) => line.length > 100)).toEqual([]);
    const [, examples] = help.split("\nExamples:\n");
    expect(examples).toMatch(/^ {2}(source <\()?harness/);
    expect(await parseExamples(examples)).toBe(examples.trim().split("\n").length);
  },
);

it("offers Kubernetes only in the help of commands that can use it", async () => {
  const helps = await Promise.all([[], ["run"], ["apply"]].map((words) => new Machine().harness([...words, "--help"])));
  expect(helps.map(({ stdout }) => stdout.includes("kubernetes"))).toEqual([false, false, true]);
});

it("leads with the daily loop, and lists every other command before the flags", async () => {
  const [overview] = (await new Machine().harness(["--help"])).stdout.split(/^ {2}-/m);
  const listed = overview.match(/(?<=^ {2})\S.*?(?= {2})/gm);
  const daily = ["harness init", "harness [-p PROMPT]", "harness diff", "harness accept", "harness run"];
  expect(listed).toEqual([...daily, ...COMMANDS.slice(4).map(({ name }) => name)]);
});
