import { digestLog } from "../../../audit/digest.js";
import { renderReport, saveReport } from "../../../audit/report/page.js";
import type { LogSource } from "../../../audit/source.js";
import { notify } from "../../output.js";

export async function report(source: LogSource, { output }: { output?: string }): Promise<void> {
  const page = renderReport(await digestLog(source));
  const file = output ?? (process.stdout.isTTY ? `harness-report-${source.run?.id ?? Date.now()}.html` : "-");
  if (file === "-" || file === "/dev/stdout") process.stdout.write(page);
  else {
    saveReport(file, page);
    notify(`Wrote ${file}.`);
  }
}
