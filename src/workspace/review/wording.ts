/** A draft's changes in words, for a run's summary and for `diff`. */
import { formatCount, plural } from "../../audit/wording.js";
import type { DraftChanges } from "./diff.js";

/** As in "3 files, +41 −7, 2 commits". */
export function formatChanges(changes: DraftChanges): string {
  const { files, ignored, insertions, deletions, commits, otherBranches, newRepositories = [], unreadable } = changes;
  const ignoredFiles = ignored.reduce((all, group) => all + group.files, 0);
  const parts = [
    plural(files.length, "file"),
    insertions + deletions > 0 && `+${formatCount(insertions)} −${formatCount(deletions)}`,
    commits > 0 && plural(commits, "commit"),
    otherBranches.length > 0 && plural(otherBranches.length, "other branch", "other branches"),
    newRepositories.length > 0 && plural(newRepositories.length, "new repository", "new repositories"),
    ignoredFiles > 0 && plural(ignoredFiles, "ignored file"),
    unreadable.length > 0 && plural(unreadable.length, "unreadable path"),
  ];
  return parts.filter(Boolean).join(", ");
}

/** What a patch cannot say, one line each. The lines hold the sandbox's names: make them printable. */
export function remarksOn({
  files,
  ignored,
  otherBranches,
  newRepositories = [],
  submodules = [],
  unreadable,
}: DraftChanges): { text: string; warns: boolean }[] {
  const remark = (text: string, warns = false): { text: string; warns: boolean } => ({ text, warns });
  return [
    ...files.flatMap(({ path, mark }) =>
      mark ? remark(`${mark.needsConsent ? "! Runs by itself" : "Note"}: ${path} (${mark.reason})`, true) : [],
    ),
    ...files.flatMap(({ path, status, notShown }) =>
      notShown ? remark(`Not shown: ${path} is ${status}, but ${notShown}`, true) : [],
    ),
    ...submodules.map(({ path, commit }) =>
      remark(`Submodule: with --branch, ${path} is recorded as the commit ${commit}, in place of its files`, true),
    ),
    ...unreadable.map((path) => remark(`Cannot be read: ${path}`, true)),
    ...otherBranches.map((name) => remark(`Not shown: the commits of ${name}, which is not checked out`)),
    ...newRepositories.map((path) => remark(`Not taken: the history in ${path}, which was made in the draft`)),
    ...ignored.map(({ path, files: count }) =>
      remark(`Ignored, and taken only when named: ${path} (${plural(count, "file")})`),
    ),
  ];
}
