/**
 * Files that some program on the user's machine runs or obeys without being asked to: at the next commit, when the
 * folder is opened, or at the next run. The list directs a review. It is no boundary, and cannot be complete.
 */
import { posix } from "node:path";

export interface Mark {
  /** What the file is, as in "a git hook". */
  reason: string;
  /** False for what runs only at an install or a push. `accept` takes the others only when named or confirmed. */
  needsConsent: boolean;
}

export interface MarkContext {
  /** Where the path leads, if it is a link. */
  linkTarget?: string;
  /** Further files and folders of this project, each with its reason: its hooks folder, the run's allowlists. */
  named?: Readonly<Record<string, string>>;
}

interface Names {
  choices: string[];
  pattern: RegExp;
}

/** Each name matches at any depth, with all that lies under it. `*` stands for a part of one name. */
function anyOf(names: string): Names {
  const choices = names.trim().replaceAll(".", "\\.").replaceAll("*", "[^/]*").split(/\s+/);
  return { choices, pattern: new RegExp(`(^|/)(${choices.join("|")})(/|$)`) };
}

const AT_ONCE: [string, Names][] = [
  [
    "a git hook",
    anyOf(".husky .huskyrc* .githooks .git-hooks .lefthook* lefthook*.y*ml lefthook*.toml lefthook*.json"),
  ],
  [
    "a git hook",
    anyOf(".pre-commit-config.y*ml .overcommit.yml .simple-git-hooks.* .lintstagedrc* lint-staged.config.*"),
  ],
  ["git's settings", anyOf(".git .gitconfig .gitmodules .gitattributes .lfsconfig")],
  ["an editor's tasks or settings", anyOf(".vscode *.code-workspace .idea .run .zed .helix *.sublime-project")],
  ["an editor's tasks or settings", anyOf(".devcontainer .devcontainer.json .exrc .nvim.lua .nvimrc .dir-locals*.el")],
  ["an agent's settings", anyOf(".claude .codex .cursor .gemini .opencode opencode.json* .pi .hermes .agents")],
  [
    "an agent's settings",
    anyOf(
      ".windsurf .continue .roo .kiro .kimi-code .vibe .prime .openclaw .github/copilot .aider.conf.yml .github/hooks",
    ),
  ],
  ["MCP servers", anyOf(".mcp.json mcp.json")],
  ["run on entering the folder", anyOf(".envrc .envrc.* .direnv mise.toml mise.*.toml .mise.toml .mise.*.toml .mise")],
  ["harness's settings", anyOf("harness.y*ml harness.*.y*ml *.harness.y*ml")],
  ["an allowlist", anyOf("allowlist *allowlist*.txt *.allowlist allowlists")],
];

const LATER: [string, Names][] = [
  [
    "may run at an install",
    anyOf("package.json .npmrc .yarnrc* .pnpmfile.* binding.gyp setup.py pyproject.toml *.pth"),
  ],
  ["may run at an install", anyOf("build.rs .cargo gemfile *.gemspec composer.json install.sh")],
  ["a CI workflow", anyOf(".github/workflows .github/actions .gitlab-ci.yml .circleci .buildkite jenkinsfile")],
  ["a CI workflow", anyOf("azure-pipelines.yml bitbucket-pipelines.yml .travis.yml")],
];

/** Packages ship their authors' settings, which nothing reads there. */
const IN_PACKAGE = /(^|\/)(node_modules|site-packages)\/.*/s;

/** Pure. `path` is relative to the project, with slashes. Case is ignored, as some file systems ignore it. */
export function runsByItself(path: string, { linkTarget, named = {} }: MarkContext = {}): Mark | undefined {
  const folded = path.toLowerCase();
  const own = folded.replace(IN_PACKAGE, "");
  const reason =
    (linkTarget !== undefined && leadsOut(path, linkTarget) ? "a link that leads out" : undefined) ??
    // A link or file in place of a folder above a named path replaces that path too.
    Object.entries(named).find(([other]) => overlap(folded, other.toLowerCase()))?.[1] ??
    AT_ONCE.find(([, { pattern }]) => pattern.test(own))?.[0] ??
    (posix.basename(path) === "HEAD" ? "can make git take its folder for a repository" : undefined);
  if (reason) return { reason, needsConsent: true };
  const later = LATER.find(([, { pattern }]) => pattern.test(own));
  return later && { reason: later[0], needsConsent: false };
}

/**
 * A quick test for a search of many files. A path that is no link can run by itself only if one of its names passes,
 * which few do.
 */
export function suspectNames(named: MarkContext["named"] = {}): (name: string) => boolean {
  const firsts = [...AT_ONCE, ...LATER].flatMap(([, { choices }]) =>
    choices.map((one) => one.replace(/\/(?!]).*/, "")),
  );
  const listed = new RegExp(`^(head|${firsts.join("|")})$`);
  const own = new Set(Object.keys(named).flatMap((path) => path.toLowerCase().split("/")));
  return (name) => listed.test(name.toLowerCase()) || own.has(name.toLowerCase());
}

function overlap(one: string, other: string): boolean {
  return `${one}/`.startsWith(`${other}/`) || other.startsWith(`${one}/`);
}

/** A `..` after a name counts as leading out, since that name may itself be a link. So does a way into `.git`. */
function leadsOut(path: string, target: string): boolean {
  const steps = target.split("/").filter((step) => step !== "" && step !== ".");
  const ups = steps.lastIndexOf("..") + 1;
  return (
    target.startsWith("/") ||
    ups >= path.split("/").length ||
    steps.slice(0, ups).some((step) => step !== "..") ||
    steps.some((step) => step.toLowerCase() === ".git")
  );
}
