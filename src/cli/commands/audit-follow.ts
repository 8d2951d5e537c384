import { followLog, RecordFormatter } from "../../audit/follow.js";
import type { LogSource } from "../../audit/source.js";
import type { Folders } from "../../host/environment.js";
import { printableJson } from "../../host/quoting.js";
import { attendRun } from "../../run/control/client.js";
import type { Answerer } from "../../run/questions.js";
import { askOnTerminal } from "../ask.js";
import { notify, print } from "../output.js";

export async function follow(folders: Folders, source: LogSource, { json }: { json?: boolean }): Promise<void> {
  // With nobody to read it, this must not go on until its run ends.
  process.stdout.on("error", () => process.exit());
  // Records wait while a question is open, so that it stays the last thing on the screen.
  let asking: Promise<unknown> | undefined;
  const answerer: Answerer = (question, signal) => {
    const answer = askOnTerminal(question, signal);
    asking = answer.catch(() => {});
    return answer;
  };
  const formatter = new RecordFormatter();
  const leaving = new AbortController();
  let ended = false;
  try {
    for await (const record of followLog(folders, source)) {
      await asking;
      const line = json ? printableJson(record) : formatter.format(record);
      if (line) print(line);
      ended = record.type === "end";
      if (record.type === "start" && record.mode === "ask" && source.run?.live) {
        if (process.stdin.isTTY) void attendRun(folders, source.run.id, answerer, leaving.signal);
        else notify("This run asks questions, which `audit follow` can show only on a terminal.");
      }
    }
  } finally {
    leaving.abort();
  }
  if (!ended) notify("The log has no end record: the run was killed, or its last lines were removed.");
}
