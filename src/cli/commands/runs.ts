/** The commands that look after runs which other processes own. `exec` has a file of its own, to start quickly. */
import type { Command } from "commander";
import { formatTime } from "../../audit/wording.js";
import { invalidInput } from "../../errors.js";
import { findRun, ps as listRuns, type RunListing } from "../../run/handle.js";
import { processOptions } from "../attend.js";
import { notify, print, printJson, table } from "../output.js";

const RUN = "a run's id, a prefix of it, or its name";

export const ps = {
  EXAMPLES: ["harness ps", "harness ps --all --json"],
  configure(command: Command): void {
    command
      .option("-a, --all", "also list the detached runs that have ended")
      .option("--json", "print JSON")
      .action(({ all, json }: { all?: boolean; json?: boolean }) => {
        const runs = listRuns({ all });
        const rows = runs.map((run) => {
          const { id, name = "-", startedAt, program = "-", workspace = "-" } = run;
          return [id, name, stateOf(run), formatTime(startedAt), program, workspace];
        });
        if (json) printJson(runs);
        else if (rows.length > 0) print(table([["RUN", "NAME", "STATE", "STARTED", "PROGRAM", "WORKSPACE"], ...rows]));
        else
          notify(
            all
              ? "There is no live or detached run."
              : "No run is live. --all lists the detached ones that have ended.",
          );
      });
  },
};

function stateOf({ state, exitCode, detached, suspended }: RunListing): string {
  if (state !== "running") return `${state} ${exitCode ?? ""}`;
  if (suspended) return "suspended";
  return detached ? "detached" : "foreground";
}

export const logs = {
  EXAMPLES: ["harness logs k7w", "harness logs -f reviewer"],
  configure(command: Command): void {
    command
      .argument("<run>", RUN)
      .option("-f, --follow", "go on until the run ends")
      .option("--raw", "print the bytes as they were written, escape sequences included")
      .action((run: string, { follow, raw }: { follow?: boolean; raw?: boolean }) =>
        findRun(run).logs({ follow, raw, stdout: process.stdout, stderr: process.stderr, onNotice: notify }),
      );
  },
};

export const wait = {
  EXAMPLES: ["harness wait k7w", "harness wait reviewer --json"],
  configure(command: Command): void {
    command
      .argument("<run>", RUN)
      .option("--json", "also print the id and the exit code as JSON")
      .action(async (reference: string, { json }: { json?: boolean }) => {
        const run = findRun(reference);
        process.exitCode = await run.wait({ onNotice: notify });
        if (json) printJson({ id: run.id, exitCode: process.exitCode });
      });
  },
};

export const stop = {
  EXAMPLES: ["harness stop k7w", "harness stop reviewer tester"],
  configure(command: Command): void {
    command
      .argument("<runs...>", `for each, ${RUN}`)
      .option("--json", "print JSON")
      .action(async (references: string[], { json }: { json?: boolean }) => {
        // Every name is checked before anything is stopped.
        const runs = references.map((reference) => findRun(reference));
        await Promise.all(runs.map((run) => run.stop()));
        if (json) printJson(runs.map(({ id }) => ({ id })));
        else for (const { id } of runs) notify(`Run ${id} has ended.`);
      });
  },
};

export const attach = {
  EXAMPLES: ["harness attach k7w"],
  configure(command: Command): void {
    command
      .argument("<run>", RUN)
      .addHelpText("after", "\nCtrl-\\ leaves, and the run goes on. So does closing the terminal.")
      .action(async (reference: string) => {
        const run = findRun(reference);
        if (run.hasTerminal && !(process.stdin.isTTY && process.stdout.isTTY)) {
          throw invalidInput(
            `Run ${run.id} has a terminal, so attach needs one too.`,
            `To read its output: harness logs -f ${run.id}`,
          );
        }
        const leaving = new AbortController();
        for (const name of ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"]) process.once(name, () => leaving.abort());
        const { stdin, stdout, stderr, ask, onNotice, onSuspend } = processOptions(
          run.hasTerminal ? process.stdin : undefined,
        );
        const exitCode = await run.attach({ stdin, stdout, stderr, ask, onNotice, onSuspend, signal: leaving.signal });
        if (exitCode === undefined) notify(`The run goes on. To come back: harness attach ${run.id}`);
        process.exitCode = exitCode;
      });
  },
};
