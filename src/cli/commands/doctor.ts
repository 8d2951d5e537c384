import { existsSync } from "node:fs";
import type { Command } from "commander";
import type { Check } from "../../doctor/check.js";
import { type Diagnosis, diagnose } from "../../doctor/diagnose.js";
import { exitCodeAfter } from "../../host/signals.js";
import { PROJECT_FILE } from "../../workflow/trust/store.js";
import { notify, print, printJson, table } from "../output.js";

export const EXAMPLES = ["harness doctor", "harness doctor -f harness.yaml"];

export function configure(command: Command): void {
  command
    .option("-f, --file <file>", "check the machine for this workflow file")
    .option("--json", "print JSON")
    .action(async ({ file, json }: { file?: string; json?: boolean }) => {
      const interrupt = new AbortController();
      for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => interrupt.abort());
      try {
        const options = { onNotice: notify, signal: interrupt.signal };
        const diagnosis = await (file === undefined
          ? diagnose(undefined, options)
          : (await import("../../workflow/diagnose.js")).diagnoseWorkflow(file, options));
        if (json) printJson(diagnosis);
        else print(describe(diagnosis));
        if (file === undefined && existsSync(PROJECT_FILE)) {
          notify(
            `That was for the default agent and a local model. For this project: harness doctor -f ${PROJECT_FILE}`,
          );
        }
        process.exitCode = diagnosis.ok ? 0 : 1;
      } catch (error) {
        if (!interrupt.signal.aborted) throw error;
        process.exitCode = exitCodeAfter("SIGINT");
      }
    });
}

function describe({ ok, machine, protections }: Diagnosis): string {
  const section = (title: string, checks: Check[]): string => `${title}\n${table(checks.flatMap(rowsOf))}\n`;
  const verdict = ok ? "This machine gives every protection." : "Fix what failed, then run `harness doctor` again.";
  return [section("This machine", machine), section("Protections, tried in a real run", protections), verdict].join(
    "\n",
  );
}

/** A cause that several checks share is printed once. */
function rowsOf({ name, status, detail, fix }: Check, index: number, checks: Check[]): string[][] {
  const lines = checks[index - 1]?.detail === detail ? ["as above"] : [detail, fix ?? []].flat().join("\n").split("\n");
  return lines.map((line, number) => (number === 0 ? ["", status, name, line] : ["", "", "", line]));
}
