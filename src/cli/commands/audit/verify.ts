import type { LogSource } from "../../../audit/source.js";
import { verifyLog } from "../../../audit/verify.js";
import { plural } from "../../../audit/wording.js";
import { printable } from "../../../host/printable.js";
import { notify, print, printJson } from "../../output.js";

export async function verify(source: LogSource, { head, json }: { head?: string; json?: boolean }): Promise<void> {
  const result = await verifyLog(source, { head });
  process.exitCode = result.ok ? 0 : 1;
  if (json) printJson({ logFile: source.file, ...result });
  else if (result.ok) {
    print(`Intact: ${plural(result.records, "record")}, last hash ${result.head}`);
    if (!head) notify("A log rewritten as a whole passes too. To rule that out, give the run's own hash with --head.");
  } else for (const { line, message } of result.problems) print(printable(`${source.file}, line ${line}: ${message}`));
}
