import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { VERSION } from "../src/host/package.js";
import { parseExamples } from "./cli/examples.js";
import { CHECKOUT } from "./support/lab.js";

const PAGES = [
  "README.md",
  "CHANGELOG.md",
  ...readdirSync(join(CHECKOUT, "docs"), { recursive: true }).map((name) => `docs/${name}`),
].filter((name) => name.endsWith(".md"));
const CODE_BLOCK = /^```.*?^```/gms;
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

describe("the manual", () => {
  it("links only to files and headings that exist", () => {
    expect(PAGES.flatMap((page) => brokenLinksIn(page).map((link) => `${page}: ${link}`))).toEqual([]);
  });

  it("has a link to every page in the README", () => {
    expect(PAGES.filter((page) => !read("README.md").includes(`](${page})`))).toEqual(["README.md"]);
  });

  it("has this version in the changelog", () => {
    expect(read("CHANGELOG.md")).toContain(`\n## ${VERSION}\n`);
  });

  it("shows only commands and flags that exist", async () => {
    vi.stubEnv("ANTHROPIC_API_KEY", "sk-ant-1");
    onTestFinished(() => void vi.unstubAllEnvs());
    const blocks = PAGES.flatMap((page) => read(page).match(/^```sh.*?^```|^\$ .*?$/gms) ?? []);
    expect(await parseExamples(blocks.join("\n"))).toBeGreaterThan(30);
    await expect(parseExamples("harness audit show --verdikt deny")).rejects.toThrow("--verdikt");
  });
});
