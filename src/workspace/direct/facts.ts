/** What a run must know of the user's folders to guard them. It reads, and changes nothing. */
import { relative } from "node:path";
import { entryAt } from "../../host/paths.js";
import { listed } from "../../host/quoting.js";
import type { BindMount } from "../../runtimes/plan.js";
import type { GitPlace } from "../ask-git.js";
import type { UserGit } from "../git-settings.js";
import { findHardLinks, findHidden } from "../hide.js";
import { isFreePath } from "../own-path.js";
import { findGitControls, type GitControls } from "./git-controls.js";
import { type GuardedPath, guarded } from "./guarded-paths.js";
import { asListed, coveredInGit, coverSecrets, refuseFiltered, refuseUnhidable } from "./hidden.js";
import { findOuterRepository, type OuterRepository } from "./outer-repository.js";

export interface GuardQuery extends GitPlace {
  /** Absent if the sandbox gets a copy in its place. */
  mount?: BindMount;
  /** The folder that is copied instead: the workspace, or the repository above it. */
  project?: string;
  volumes: BindMount[];
  hide: readonly string[];
  /** The guards of the run's own settings and outputs. */
  guards: GuardedPath[];
  isLocked: boolean;
  user: UserGit;
  home: string;
}

export interface GuardFacts {
  guardedPaths: GuardedPath[];
  git: GitControls;
  outerRepository: OuterRepository;
  /** The hidden paths that git in the sandbox must not commit as empty, each from the top of its working tree. */
  coveredInGit: string[];
  guardNotices: string[];
}

export async function gatherGuardFacts(query: GuardQuery): Promise<GuardFacts> {
  const { workspace, project, mount, volumes, isLocked, user, home } = query;
  const isWhole = mount?.source === workspace && !volumes.some(({ target }) => target === mount.target);
  const outerRepository: OuterRepository =
    isWhole && entryAt(workspace) ? findOuterRepository(workspace, home) : { mounts: [] };
  const mounts = [mount ?? [], outerRepository.mounts, volumes].flat();
  const sources = mounts.map(({ source }) => source);
  const folders = mounts.filter(({ readOnly }) => !readOnly).map(({ source }) => source);
  const samePath = isWhole && (isFreePath(workspace) || outerRepository.workTreePath) ? workspace : undefined;
  const git = findGitControls({ folders, samePath, user, home });
  const hidden = await findHidden(query.hide, workspace, project);
  const ownSecrets = query.guards.filter(({ kind }) => kind === "secret").map(({ path }) => path);
  const hardLinks = findHardLinks([...hidden.paths, ...ownSecrets], project ?? workspace);
  const paths = [...hidden.paths, ...hardLinks];
  const secrets = mount
    ? await coverSecrets(paths, query)
    : paths.map((path) => guarded(path, { guard: "hidden", kind: "secret" }));
  if (mount) await refuseFiltered(hidden.paths, query);
  const own = [...secrets, ...query.guards].map((one) =>
    project && one.kind === "secret" ? { ...one, path: asListed(one.path, project) } : one,
  );
  const guardedPaths = [...own, ...git.otherWorkTrees, ...(isLocked ? git.guards : [])];
  refuseUnhidable(guardedPaths, sources);
  const crowd =
    isLocked &&
    git.tooManySubmodules &&
    `With ${git.tooManySubmodules} submodules, their repositories are read-only in the sandbox. To commit in them, use --draft.`;
  const linkNames = hardLinks.map((path) => relative(workspace, path));
  const linked = linkNames.length > 0 && `Also hidden, as hard links to hidden files: ${listed(linkNames)}.`;
  return {
    guardedPaths,
    git,
    outerRepository,
    coveredInGit: coveredInGit(guardedPaths, sources),
    guardNotices: [...hidden.notices, linked, outerRepository.notice, crowd].flatMap((notice) => notice || []),
  };
}
