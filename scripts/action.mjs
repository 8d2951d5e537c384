// The GitHub Action's step: runs the inputs of action.yml with the built CLI, and writes the job summary and outputs.
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";

const CLI = join(import.meta.dirname, "../dist/cli.cjs");
const EXIT_FAILURE = 125;
const MAX_ROWS = 50;
const { env } = process;

const linesOf = (text = "") =>
  text
    .split(/[\r\n]/)
    .map((line) => line.trim())
    .filter((line) => line !== "" && !line.startsWith("#"));

/** `--egress-mode enforce` locks the run even if the list is empty. */
function argumentsFor(resultFile) {
  const image = env.INPUT_IMAGE?.trim();
  const names = linesOf(env.INPUT_ENV).flatMap((line) => line.match(/[^\s,]+/g) ?? []);
  return [
    ...["run", "--no-defaults", "--egress-mode=enforce"],
    ...linesOf(env.INPUT_EGRESS).map((line) => `--egress=${line}`),
    ...names.map((name) => `--env=${name}`),
    ...(image ? [`--image=${image}`] : []),
    ...linesOf(env.INPUT_FLAGS).flatMap((line) => /^(-[\w-]+)\s+(.*)$/.exec(line)?.slice(1) ?? line),
    ...[`--result-file=${resultFile}`, "--", "bash", "-eo", "pipefail", "-c", env.INPUT_RUN.replaceAll("\r\n", "\n")],
  ];
}

/** The runner obeys lines such as `::set-output` in a step's output, so that is off while the sandbox can print. */
async function runLocked(resultFile) {
  const token = randomUUID();
  writeSync(1, `::stop-commands::${token}\n`);
  // The runner reads stdout and stderr apart, so only one stream keeps everything between the two marks.
  const child = spawn(process.execPath, [CLI, ...argumentsFor(resultFile)], { stdio: ["ignore", 1, 1] });
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill(signal));
  const [code] = await once(child, "exit");
  writeSync(1, `\n::${token}::\n`);
  return code ?? EXIT_FAILURE;
}

/** What `harness audit show` says of the run. Undefined if the run was refused before it had a log. */
function auditOf(resultFile) {
  const { runId, auditHead } = existsSync(resultFile) ? JSON.parse(readFileSync(resultFile, "utf8")) : {};
  if (!auditHead) return undefined;
  const shown = execFileSync(process.execPath, [CLI, "audit", "show", runId, "--json"], { maxBuffer: 2 ** 28 });
  return { ...JSON.parse(shown), runId, auditHead };
}

/** The sandbox chooses host names, so none of their characters may reach Markdown or HTML. */
function code(text) {
  return `<code>${String(text).replace(/[^a-z\d. -]/giu, (character) => `&#${character.codePointAt(0)};`)}</code>`;
}

const destination = ({ host, port }) => code(port === undefined ? host : `${host}:${port}`);

function table(heads, rows) {
  if (rows.length === 0) return [];
  const lines = [heads, heads.map(() => "---"), ...rows.slice(0, MAX_ROWS)].map((cells) => `| ${cells.join(" | ")} |`);
  return [lines.join("\n"), ...(rows.length > MAX_ROWS ? [`The log has ${rows.length - MAX_ROWS} more.`] : [])];
}

function summaryOf(exitCode, audit) {
  if (!audit) return ["### harness: the step did not start", "The step's log has the cause."];
  const { runId, auditHead, totals, start, reached, refused } = audit;
  return [
    `### harness: ${totals.allowed} allowed, ${totals.refused} refused`,
    `Run ${code(runId)} ended with exit code ${exitCode}, in ${start.mode} mode.`,
    ...table(
      ["Refused", "Times", "Why", "Entry that would allow it"],
      refused.map((row) => [destination(row), row.count, code(row.reason), row.entry ? code(row.entry) : ""]),
    ),
    ...table(
      ["Reached", "Times", "Bytes sent", "Bytes received"],
      reached.map((row) => [destination(row), row.allowed, row.bytesUp, row.bytesDown]),
    ),
    `The log's last hash is ${code(auditHead)}.`,
  ];
}

if (!env.INPUT_RUN?.trim()) {
  writeSync(1, "::error::The input `run` is empty. Give it the script to run.\n");
  process.exit(EXIT_FAILURE);
}
const resultFile = join(env.RUNNER_TEMP, `harness-${randomUUID()}.json`);
const exitCode = await runLocked(resultFile);
const audit = auditOf(resultFile);
const outputs = {
  "exit-code": exitCode,
  refused: audit?.totals.refused,
  "audit-log": audit?.logFile,
  "audit-hash": audit?.auditHead,
};
for (const [name, value = ""] of Object.entries(outputs)) appendFileSync(env.GITHUB_OUTPUT, `${name}=${value}\n`);
appendFileSync(env.GITHUB_STEP_SUMMARY, `${summaryOf(exitCode, audit).join("\n\n")}\n`);
process.exitCode = exitCode;
