import { chmodSync, lstatSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, it } from "vitest";
import { Project } from "./project.js";

const PATHS = ["a", "b", "d", "d/x", "d/e", "d/e/y", 'é "q"\n'];
const CASES = Number(process.env.MERGE_CASES ?? 25);

const edit = fc.record({
  path: fc.constantFrom(...PATHS),
  kind: fc.constantFrom("line", "line", "line", "line", "text", "binary", "link", "chmod", "delete"),
  at: fc.nat(11),
});
type Edit = { path: string; kind: string; at: number };

function statOf(path: string) {
  try {
    return lstatSync(path);
  } catch {
    return undefined;
  }
}

function makeWayTo(root: string, file: string): void {
  for (let above = dirname(file); above !== root; above = dirname(above)) {
    if (statOf(above)?.isDirectory() === false) rmSync(above);
  }
}

function apply(root: string, edits: Edit[], author: string): void {
  for (const { path, kind, at } of edits) {
    const file = join(root, path);
    makeWayTo(root, file);
    const isFile = statOf(file)?.isFile();
    if (kind === "chmod" && isFile) chmodSync(file, lstatSync(file).mode ^ 0o111);
    else if (kind === "line" && isFile) {
      writeFileSync(
        file,
        readFileSync(file, "utf8").split("\n").with(0, "first").toSpliced(at, 1, `${author} ${at}`).join("\n"),
      );
    } else {
      rmSync(file, { recursive: true, force: true });
      if (kind === "delete") continue;
      mkdirSync(dirname(file), { recursive: true });
      const lines = Array.from({ length: 12 }, (_, line) => `${JSON.stringify(path)} ${at % 2} line ${line}\n`);
      if (kind === "link") symlinkSync(`target${at % 2}`, file);
      else writeFileSync(file, kind === "binary" ? `\0${at % 2}` : `first\n${lines.join("")}`);
    }
  }
}

/** What git's own merge makes of the same three trees, or undefined for a conflict. A draft follows no renames. */
function mergeWithGit(project: Project, [base, ours, theirs]: string[]): string | undefined {
  const script = `mkdir ~/merge; cd ~/merge; export GIT_DIR=~/ids GIT_WORK_TREE=.
    base=$(git commit-tree -m base ${base})
    git checkout -qf --detach $(git commit-tree -p $base -m ours ${ours})
    git merge -q -s recursive -X no-renames $(git commit-tree -p $base -m theirs ${theirs}) >&2 && git rev-parse HEAD^{tree} || true`;
  return project.sh(script) || undefined;
}

it("accept gives what git's merge gives, or refuses and writes nothing", { timeout: CASES * 10_000 }, async () => {
  const edits = fc.array(edit, { minLength: 1, maxLength: 4 });
  const both = { path: "a", kind: "line" };
  const examples = [
    [[], [{ ...both, at: 2 }], [{ ...both, at: 9 }]],
    [[], [{ ...both, at: 2 }], [{ ...both, at: 2 }]],
  ];
  const outcomes = new Set<string>();
  const property = fc.asyncProperty(fc.array(edit, { maxLength: 3 }), edits, edits, async (start, user, agent) => {
    const project = new Project("");
    apply(
      project.folder,
      [...["a", "b", "d/x", "d/e/y"].map((path) => ({ path, kind: "text", at: 0 })), ...start],
      "start",
    );
    const base = project.treeId();
    // The marker keeps the draft from being removed as unchanged.
    const draft = await project.draft("touch marker");
    apply(draft.folder, agent, "agent");
    apply(project.folder, user, "user");
    const [ours, theirs] = [project.treeId(), project.treeId(draft.folder)];
    const expected = mergeWithGit(project, [base, ours, theirs]);

    const { status } = await draft.accept({ confirm: true });
    outcomes.add(status);
    expect(status).toBe(expected ? "accepted" : "conflict");
    expect(project.treeId()).toBe(expected ?? ours);
  });
  await fc.assert(property, { numRuns: CASES, examples });
  expect([...outcomes].sort()).toEqual(["accepted", "conflict"]);
});
