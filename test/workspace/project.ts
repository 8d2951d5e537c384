// A project and its drafts, without a sandbox: the test itself plays the agent, in the draft's folder.
import { execFileSync } from "node:child_process";
import { mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { newRunId } from "../../src/audit/store.js";
import { foldersOf } from "../../src/host/environment.js";
import { findDraftFacts } from "../../src/workspace/draft/facts.js";
import { useDraft } from "../../src/workspace/draft/use.js";
import { openDraft } from "../../src/workspace/library.js";
import { scratchFolder } from "../support/scratch.js";

export const GIT_CONFIG = `[user]
  name = Ada
  email = ada@example.com
[init]
  defaultBranch = main
[protocol "file"]
  allow = always
`;

export class Project {
  readonly home = realpathSync(scratchFolder({ ".gitconfig": GIT_CONFIG }));
  readonly folder = join(this.home, "project");
  readonly env = { PATH: process.env.PATH, HOME: this.home };
  readonly notices: string[] = [];

  constructor(script: string) {
    mkdirSync(this.folder);
    this.sh(script);
  }

  sh(script: string, cwd = this.folder, input?: Buffer): string {
    return execFileSync("bash", ["-ec", script], { cwd, env: this.env, input, encoding: "utf8", stdio: "pipe" }).trim();
  }

  /** Runs `script` as the agent, and ends the run. */
  async draft(script: string, { workspace = this.folder, hidden = [] as string[], from = undefined } = {}) {
    const { env } = this;
    const runId = newRunId();
    const facts = await findDraftFacts({ draft: true, from, id: runId, workspace, folders: foldersOf(env), env });
    const run = await useDraft(facts, {
      ...{ runId, env, hidden: hidden.map((path) => join(this.folder, path)), settings: [], mounts: facts.mounts },
      ...{
        signal: new AbortController().signal,
        notify: (text) => this.notices.push(text),
        progress: new PassThrough(),
      },
    });
    const draft = await openDraft(runId, { cwd: workspace, env });
    const output = this.sh(script, join(draft.folder, facts.subfolder));
    return { ...draft, output, ...(await run.finish()) };
  }

  /** Every file with its mode and content, as git's id of the whole tree. */
  treeId(folder = this.folder): string {
    const index = `${this.home}/index-${newRunId()}`;
    const git = `GIT_INDEX_FILE=${index} git --git-dir ${this.home}/ids --work-tree .`;
    return this.sh(`test -d ~/ids || git init -q --bare ~/ids; ${git} add -Af; ${git} write-tree`, folder);
  }
}
