import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { runFolder } from "../../../src/audit/store.js";
import { HarnessError } from "../../../src/errors.js";
import { foldersOf } from "../../../src/host/environment.js";
import { attendRun, callRun } from "../../../src/run/control/client.js";
import { serveControl } from "../../../src/run/control/server.js";
import { Questions } from "../../../src/run/questions.js";
import { storeRun } from "../../audit/logs.js";
import { scratchFolder } from "../../support/scratch.js";

const byCli = (entries: string[]) => ({ entries, by: "cli" });

async function serve(state = "state") {
  const env = { XDG_STATE_HOME: join(scratchFolder(), state) };
  const folders = foldersOf(env);
  storeRun(env, "run1", { name: "job", startedAt: "2020-01-01T00:00:00.000Z" });
  const run = { allow: vi.fn(), revoke: vi.fn(), cancel: vi.fn() };
  const questions = new Questions({ allow: run.allow, notify: () => {} });
  const folder = runFolder(folders, "run1");
  const close = await serveControl(folder, run, questions);
  onTestFinished(() => close());
  return { env, folders, folder, run, questions, close };
}

describe("a live run's socket", () => {
  it.each(["short", "long".repeat(50)])("carries changes from within its private folder: %#", async (state) => {
    const { folders, folder, run, close } = await serve(state);
    await callRun(folders, "ru", "allow", byCli(["a.test"]));
    await callRun(folders, "run1", "revoke", byCli(["b.test"]));
    await callRun(folders, "run1", "cancel", null);
    expect(run.allow).toHaveBeenCalledWith(byCli(["a.test"]));
    expect(run.revoke).toHaveBeenCalledWith(byCli(["b.test"]));
    expect(run.cancel).toHaveBeenCalledOnce();
    expect(statSync(folder).mode & 0o777).toBe(0o700);
    expect(readdirSync(folder)).toEqual(["control.sock", "run.json"]);

    await close();
    expect(readdirSync(folder)).toEqual(["run.json"]);
    await expect(callRun(folders, "run1", "allow", byCli(["a.test"]))).rejects.toThrow("Run run1 has ended");
  });

  it("is found by name or prefix past a newer run that has ended", async () => {
    const { env, folders } = await serve();
    storeRun(env, "run2", { name: "job" });
    expect(await callRun(folders, "job", "allow", byCli(["a.test"]))).toMatchObject({ id: "run1" });
    expect(await callRun(folders, "ru", "revoke", byCli(["a.test"]))).toMatchObject({ id: "run1" });
    await expect(callRun(folders, "run2", "allow", byCli(["a.test"]))).rejects.toThrow("Run run2 has ended");
  });

  it("is not chosen from two live runs of one name", async () => {
    const { env, folders, run } = await serve();
    storeRun(env, "run2", { name: "job" });
    const second = await serveControl(runFolder(folders, "run2"), run);
    onTestFinished(() => second());
    await expect(callRun(folders, "job", "allow", byCli(["a.test"]))).rejects.toThrow(
      "fits 2 live runs, such as run2, run1",
    );
    expect(run.allow).not.toHaveBeenCalled();
  });

  it("brings back the run's own error", async () => {
    const { folders, run } = await serve();
    run.allow.mockRejectedValue(new HarnessError("unsupported", "No gateway.", { fix: "Use --egress." }));
    await expect(callRun(folders, "run1", "allow", byCli(["a.test"]))).rejects.toMatchObject({
      code: "unsupported",
      message: "No gateway.",
      fix: "Use --egress.",
    });
  });

  it("takes each question to whoever attends, and each answer back", async () => {
    const { folders, questions } = await serve();
    const verdicts = [questions.ask("yes.test", 443), questions.ask("no.test", 443)];
    const answerer = async ({ host }) => (host === "yes.test" ? "once" : "no");
    await attendRun(folders, "run1", answerer, new AbortController().signal);
    expect(await Promise.all(verdicts)).toEqual([true, false]);
  });
});
