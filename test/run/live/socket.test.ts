import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { runFolder } from "../../../src/audit/store.js";
import { HarnessError } from "../../../src/errors.js";
import { foldersOf } from "../../../src/host/environment.js";
import { allowOnRun, attendRun, cancelRun, revokeOnRun } from "../../../src/run/live/client.js";
import { Questions } from "../../../src/run/live/questions.js";
import { serveLiveRun } from "../../../src/run/live/server.js";
import { storeRun } from "../../audit/logs.js";
import { scratchFolder } from "../../support/scratch.js";

async function serve(state = "state") {
  const env = { XDG_STATE_HOME: join(scratchFolder(), state) };
  const folders = foldersOf(env);
  storeRun(env, "run1", { name: "job", startedAt: "2020-01-01T00:00:00.000Z" });
  const run = { allow: vi.fn(), revoke: vi.fn(), cancel: vi.fn() };
  const questions = new Questions({ allow: run.allow, notify: () => {} });
  const folder = runFolder(folders, "run1");
  const server = await serveLiveRun(folder, run, questions);
  onTestFinished(() => server.close());
  return { env, folders, folder, run, questions, server };
}

describe("a live run's socket", () => {
  it.each(["short", "long".repeat(50)])("carries changes from within its private folder: %#", async (state) => {
    const { folders, folder, run, server } = await serve(state);
    await allowOnRun(folders, "ru", ["a.test"]);
    await revokeOnRun(folders, "run1", ["b.test"]);
    await cancelRun(folders, "run1");
    expect(run.allow).toHaveBeenCalledWith(["a.test"]);
    expect(run.revoke).toHaveBeenCalledWith(["b.test"]);
    expect(run.cancel).toHaveBeenCalledOnce();
    expect(statSync(folder).mode & 0o777).toBe(0o700);
    expect(readdirSync(folder)).toEqual(["control.sock", "run.json"]);

    await server.close();
    expect(readdirSync(folder)).toEqual(["run.json"]);
    await expect(allowOnRun(folders, "run1", ["a.test"])).rejects.toThrow("Run run1 has ended");
  });

  it("is found by name or prefix past a newer run that has ended", async () => {
    const { env, folders } = await serve();
    storeRun(env, "run2", { name: "job" });
    expect(await allowOnRun(folders, "job", ["a.test"])).toMatchObject({ id: "run1" });
    expect(await revokeOnRun(folders, "ru", ["a.test"])).toMatchObject({ id: "run1" });
    await expect(allowOnRun(folders, "run2", ["a.test"])).rejects.toThrow("Run run2 has ended");
  });

  it("is not chosen from two live runs of one name", async () => {
    const { env, folders, run } = await serve();
    storeRun(env, "run2", { name: "job" });
    const second = await serveLiveRun(runFolder(folders, "run2"), run);
    onTestFinished(() => second.close());
    await expect(allowOnRun(folders, "job", ["a.test"])).rejects.toThrow("fits 2 live runs, such as run2, run1");
    expect(run.allow).not.toHaveBeenCalled();
  });

  it("brings back the run's own error", async () => {
    const { folders, run } = await serve();
    run.allow.mockRejectedValue(new HarnessError("unsupported", "No gateway.", { fix: "Use --egress." }));
    await expect(allowOnRun(folders, "run1", ["a.test"])).rejects.toMatchObject({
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
