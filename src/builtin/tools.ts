/** The seven tools. Each is a line of POSIX shell that runs in the sandbox, so an image needs nothing installed. */
import { isUtf8 } from "node:buffer";
import { posix } from "node:path";
import { Writable } from "node:stream";
import { isAbove, type Level } from "../agents/request.js";
import { shellWord } from "../host/quoting.js";
import { SANDBOX_WORKSPACE } from "../runtimes/plan.js";
import { MAX_OUTPUT_CHARACTERS, type Tool } from "./loop.js";

type Call = { stdin?: string; stdout: Writable; stderr: Writable; timeoutMs: number; signal?: AbortSignal };
type Ending = Promise<{ exitCode: number; timedOut: boolean }>;
/** Runs a shell script in a sandbox, with `args` as its $1, $2 and so on. */
export type RunScript = (script: string, args: string[], call: Call) => Ending;

interface ToolScope {
  runFileTool: RunScript;
  runCommand: RunScript;
  /** Where relative paths start. */
  workdir: string;
  /** The files and folders beside /workspace that the file tools may use. */
  paths: string[];
}

const MAX_FILE_BYTES = 4_000_000;
const DEFAULT_TIMEOUT_S = 120;
const MAX_TIMEOUT_S = 3600;
const LONGEST_LINE = 2000;
const MAX_MATCHES = 1000;
const IS_FILE = '[ -f "$1" ] || { echo "$1 is not a file."; exit 2; }';
const PATH = { type: "string", description: "Relative to the working folder" };
const TEXT = { type: "string" };

/** The tools of `level` and below. */
export function sandboxTools(session: { exec(command: string[], call: Call): Ending }, level: Level = "read"): Tool[] {
  const run: RunScript = (script, args, call) => session.exec(["sh", "-c", script, "sh", ...args], call);
  return toolsFor({ runFileTool: run, runCommand: run, workdir: SANDBOX_WORKSPACE, paths: [] }, level);
}

export function toolsFor({ runFileTool, runCommand, workdir, paths }: ToolScope, level: Level): Tool[] {
  const roots = [SANDBOX_WORKSPACE, workdir, ...paths].map((root) => `${shellWord(root.replace(/\/$/, ""))}/*`);
  // A path that does not exist yet is judged by its nearest parent that does. Links are followed first:
  // by `cd`, which starts no process, unless the last part of the path is a link itself.
  const confine = `p=$1; while [ -n "$p" ] && [ ! -e "$p" ] && [ ! -L "$p" ]; do p=\${p%/*}; done
    if [ ! -L "$p" ] && cd -P "\${p%/*}/" 2>/dev/null; then p=\${PWD%/}/\${p##*/}; else p=$(readlink -f "$p"); fi
    case $p/ in ${roots.join("|")}) ;; *) echo "$1 is outside the workspace."; exit 2;; esac`;

  const onPath = (script: string, [path = ".", ...more]: unknown[], signal?: AbortSignal, stdin?: string) => {
    const args = [posix.resolve(workdir, String(path)), ...more];
    return shell(runFileTool, `${confine}\nexec 2>&1\n${script}`, args, { signal, stdin });
  };
  const shorten = (found: Buffer | string): string =>
    String(found)
      .split(/(?<=\n)/)
      .map((line) => (line.startsWith(`${workdir}/`) ? line.slice(workdir.length + 1) : line))
      .fill(`[There are more than ${MAX_MATCHES} matches. Narrow the search.]`, MAX_MATCHES)
      .join("");

  async function readText(path: unknown, signal?: AbortSignal): Promise<string> {
    // A warning, as of the loader's, must not pass for content: `edit` would write it into the file.
    const script = `${IS_FILE}; exec <"$1" && exec head -c ${MAX_FILE_BYTES + 1} 2>/dev/null`;
    const bytes = await onPath(script, [path], signal);
    if (bytes.length > MAX_FILE_BYTES) throw new Error(`${path} is larger than 4 MB. Use search.`);
    if (!isUtf8(bytes) || bytes.includes(0)) throw new Error(`${path} is not UTF-8 text.`);
    return String(bytes);
  }
  async function writeText(path: unknown, text: string, signal?: AbortSignal): Promise<string> {
    const script = `[ ! -e "$1" ] || ${IS_FILE}; [ -d "\${1%/*}" ] || mkdir -p "\${1%/*}" && exec cat >"$1"`;
    await onPath(script, [path], signal, text);
    return `Wrote ${path}.`;
  }

  const tools: Tool[] = [
    {
      name: "read",
      level: "read",
      description: "Read a text file. A long one comes in parts.",
      parameters: object({ path: PATH }, { line: { type: "integer", description: "The first line, from 1" } }),
      run: async ({ path, line = 1 }, signal) => pageOf(await readText(path, signal), Math.max(1, Number(line))),
    },
    {
      name: "list",
      level: "read",
      description: "List a folder. Folders end in /.",
      parameters: object({}, { path: PATH }),
      run: async ({ path }, signal) => String(await onPath('exec ls -1Ap "$1"', [path], signal)),
    },
    {
      name: "search",
      level: "read",
      description: "Search the text of files with grep -E. It skips .git and node_modules.",
      parameters: object({ pattern: TEXT }, { path: PATH }),
      async run({ path, pattern }, signal) {
        const found = String(await onPath(walk('-type f -exec grep -EHIns -e "$2" {} +'), [path, pattern], signal));
        // find drops the exit code of a grep that cannot read the pattern.
        if (/^grep: (?!warning)/.test(found)) throw new Error(found.split("\n")[0]);
        return shorten(found) || "No line matches.";
      },
    },
    {
      name: "find",
      level: "read",
      description: "Find files by name, as in *.ts, or by the end of their path. It skips .git and node_modules.",
      parameters: object({ pattern: TEXT }, { path: PATH }),
      async run({ path, pattern }, signal) {
        const glob = `*/${String(pattern).replace(/^\.\//, "").replaceAll("**/", "*")}`;
        return shorten(await onPath(walk('-path "$2" -print'), [path, glob], signal)) || "No file matches.";
      },
    },
    {
      name: "write",
      level: "write",
      description: "Create a file, or replace all of its content.",
      parameters: object({ path: PATH, content: TEXT }),
      run: ({ path, content }, signal) => writeText(path, String(content), signal),
    },
    {
      name: "edit",
      level: "write",
      description: "Replace text that occurs exactly once in a file.",
      parameters: object({ path: PATH, old: TEXT, new: TEXT }),
      async run(input, signal) {
        const text = await readText(input.path, signal);
        // Models write LF, whatever the file has.
        const fit = (piece: unknown): string =>
          String(piece).replace(/\r?\n/g, /[^\r]\n/.test(text) || !text.includes("\r\n") ? "$&" : "\r\n");
        const pieces = input.old ? text.split(fit(input.old)) : [];
        if (pieces.length === 2) return writeText(input.path, pieces.join(fit(input.new)), signal);
        throw new Error(`"old" must occur once in ${input.path}, but occurs ${Math.max(0, pieces.length - 1)} times.`);
      },
    },
    {
      name: "run",
      level: "run",
      description: "Run a shell command in the working folder, with no input.",
      parameters: object(
        { command: TEXT },
        { timeout: { type: "integer", description: `Seconds; the default is ${DEFAULT_TIMEOUT_S}` } },
      ),
      async run({ command, timeout = DEFAULT_TIMEOUT_S }, signal) {
        const script = 'exec 2>&1; cd "$2" || exit; command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"';
        const seconds = Math.min(Math.max(1, Number(timeout)), MAX_TIMEOUT_S);
        return String(await shell(runCommand, script, [command, workdir], { signal, seconds }));
      },
    },
  ];
  return tools.filter((tool) => !isAbove(tool.level, level));
}

/** Resolves to the stdout, and rejects with both outputs if the script fails. */
async function shell(
  run: RunScript,
  script: string,
  args: unknown[],
  call: { signal?: AbortSignal; stdin?: string; seconds?: number },
): Promise<Buffer> {
  if (args.some((arg) => String(arg).includes("\0"))) throw new Error("An argument cannot hold a NUL character.");
  const [stdout, stderr, { seconds = DEFAULT_TIMEOUT_S, ...rest }] = [new Output(), new Output(), call];
  const options = { ...rest, stdout, stderr, timeoutMs: seconds * 1000 };
  const { exitCode, timedOut } = await run(script, args.map(String), options);
  if (exitCode === 0) return stdout.bytes();
  const ending = timedOut ? `[no end after ${seconds} s]` : `[exit code ${exitCode}]`;
  throw new Error(`${`${stderr.bytes()}${stdout.bytes()}`.trimEnd()} ${ending}`);
}

type Properties = Tool["parameters"]["properties"];

function object(required: Properties, optional: Properties = {}): Tool["parameters"] {
  return { type: "object", properties: { ...required, ...optional }, required: Object.keys(required) };
}

/** `find` follows no link below its start, so it stays inside the workspace. */
function walk(action: string): string {
  return `[ -e "$1" ] || { echo "$1 does not exist."; exit 2; }
    find -H "$1" \\( -name .git -o -name node_modules \\) ! -path "$1" -prune -o ${action} | cut -c -${LONGEST_LINE} | head -n ${MAX_MATCHES + 1}`;
}

function pageOf(text: string, first: number): string {
  const lines = text.split(/(?<=\n)/);
  let page = "";
  for (const [index, line] of lines.slice(first - 1).entries()) {
    if (page && page.length + line.length > MAX_OUTPUT_CHARACTERS - 100)
      return `${page}[The file has ${lines.length} lines. Go on with line ${first + index}.]`;
    page += line;
  }
  return page;
}

/** Holds the first and the last bytes of an output of any size. */
class Output extends Writable {
  readonly #head: Buffer[] = [];
  #tail: Buffer = Buffer.alloc(0);
  #size = 0;

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    if (this.#size <= MAX_FILE_BYTES) this.#head.push(chunk);
    else this.#tail = Buffer.concat([this.#tail, chunk]).subarray(-MAX_OUTPUT_CHARACTERS);
    this.#size += chunk.length;
    done();
  }

  bytes(): Buffer {
    return Buffer.concat([...this.#head, this.#tail]);
  }
}
