import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { run } from "../support/process.js";
import { newMarker } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";
import { openTerminal } from "../support/terminal.js";
import { APPLY, Repository, ref } from "../workflow/files.js";
import { ClusterUser } from "./cluster.js";

const checkouts = (user: ClusterUser) => join(user.home, ".local/share/harness/checkouts");

it("keeps the streams apart, takes piped input, returns the exit code and leaves nothing", async () => {
  const input = "line\n".repeat(1_000_000);
  await using user = await ClusterUser.with({
    command: [
      "sh",
      "-c",
      'echo "$0 $TEXT"; sha256sum; head -c 3000000 /dev/zero; echo oops >&2; exit 7',
      "$(HOME) $((",
    ],
    env: { TEXT: "$(USER)" },
  });
  const { code, stdout, stderr } = await user.harness([...APPLY, "--attach", "--quiet"], { input });
  const hash = createHash("sha256").update(input).digest("hex");
  expect([code, stdout.replaceAll("\0", ""), stderr]).toEqual([7, `$(HOME) $(( $(USER)\n${hash}  -\n`, "oops\n"]);
  expect(stdout.split("\0").length - 1).toBe(3_000_000);
  expect(await user.objects()).toEqual([]);
  expect(readdirSync(checkouts(user))).toEqual([]);
});

it("works on a draft of the file's folder, which is accepted as any other", async () => {
  const spec = { sandbox: { draft: true }, command: "echo pod >>notes; echo x >.envrc" };
  await using user = await ClusterUser.with(spec, { files: { notes: "user\n", same: "same" } });
  const { code, stderr } = await user.apply();
  expect([code, stderr, user.read("notes")]).toEqual([0, expect.stringContaining("2 files, +2 −0"), "user\n"]);
  expect((await user.harness(["accept"])).stderr).toContain(".envrc: run on entering the folder");
  expect(user.read("notes")).toBe("user\npod\n");
});

it("brings the source and payloads in, and the changes back, but not git's hooks", async () => {
  const repository = new Repository();
  repository.commit({ old: "old", same: "same", [`${"long/".repeat(30)}né`]: "far" }, { link: "same" });
  await using user = await ClusterUser.with({
    source: { repo: repository.folder },
    egress: { allow: [] },
    payloads: [
      { path: "task.sh", content: "#!/bin/sh\necho task", mode: "755" },
      { path: "~/.config/note", content: "home" },
    ],
    command: `./task.sh; cat link ~/.config/note; rm old; echo new >new; chmod 0 new; ln -s /etc out
      echo planted >.git/hooks/pre-commit; echo planted >>.git/config; mkfifo pipe`,
  });
  const { code, stdout, stderr } = await user.apply();
  expect([code, stdout], stderr).toEqual([0, "task\nsamehome"]);
  const clone = join(checkouts(user), user.lastRunId(), "files/workspace/app");
  expect(stderr).toContain(`kept in ${clone}`);
  const status = await run(["git", "status", "--short"], { cwd: clone });
  expect(status.stdout).toBe(" D old\n?? new\n?? out\n?? task.sh\n");
  expect([readFileSync(join(clone, "new"), "utf8"), readlinkSync(join(clone, "out"))]).toEqual(["new\n", "/etc"]);
  expect(existsSync(join(clone, ".git/hooks/pre-commit"))).toBe(false);
  expect(readFileSync(join(clone, ".git/config"), "utf8")).not.toContain("planted");
});

it("needs no more rights than the manual lists, and no shell in the image", async () => {
  await using user = await ClusterUser.with({
    sandbox: { image: "lab-pause" },
    command: ["/bin/busybox", "echo", "hi"],
  });
  const rights = {
    "jobs,configmaps,secrets": "create,get,list,watch,delete",
    "pods,events": "get,list,watch",
    "pods/log,pods/attach,pods/exec": "get,create",
  };
  for (const [at, [resources, verbs]] of Object.entries(rights).entries()) {
    await user.kubectl(["create", "role", `role-${at}`, `--resource=${resources}`, `--verb=${verbs}`]);
    await user.kubectl(["create", "rolebinding", `role-${at}`, `--role=role-${at}`, "--user=limited"]);
  }
  const config = JSON.parse(await user.kubectl(["config", "view", "--flatten", "--output=json"]));
  config.users[0].user.as = "limited";
  const KUBECONFIG = join(scratchFolder({ config: JSON.stringify(config) }), "config");
  expect(await user.harness([...APPLY, "--quiet"], { env: { KUBECONFIG } })).toEqual({
    code: 0,
    stdout: "hi\n",
    stderr: "",
  });
  expect(await user.objects()).toEqual([]);
});

it("loses no output of programs that end at once", async () => {
  await using user = await ClusterUser.with({ command: ["/bin/echo", "last words"] });
  const results = await Promise.all(Array.from({ length: 6 }, () => user.apply("--quiet")));
  for (const result of results) expect(result).toEqual({ code: 0, stdout: "last words\n", stderr: "" });
});

it("removes a clone that the run did not change", async () => {
  const repository = new Repository();
  repository.commit({ file: "text" }, { link: "file" });
  await using user = await ClusterUser.with({ source: { repo: repository.folder }, command: "cat link" });
  expect(await user.apply()).toMatchObject({ code: 0, stdout: "text" });
  expect(readdirSync(checkouts(user))).toEqual([]);
});

it("ends a program that ignores its time limit, and records the connection that it left open", async () => {
  await using user = await ClusterUser.with({
    egress: { allow: ["allowed.test"] },
    timeout: "6s",
    command: "trap '' TERM; echo work >work; curl -s https://allowed.test/quiet/500",
  });
  const { code, stderr } = await user.apply();
  expect(code, stderr).toBe(124);
  expect(user.auditLog().map(({ type }) => type)).toEqual(["start", "decision", "close", "end"]);
  expect(existsSync(join(checkouts(user), user.lastRunId(), "files/workspace/work"))).toBe(true);
  expect(await user.objects()).toEqual([]);
});

it("changes the rules of a live run, and hands Ctrl-C to the program", async () => {
  await using user = await ClusterUser.with({
    egress: { allow: [] },
    command: `trap 'echo interrupted; exit 9' INT; echo ready
      until curl -s https://allowed.test; do sleep 0.5; done
      while curl -s https://allowed.test >/dev/null; do sleep 0.5; done; echo revoked; while :; do sleep 0.2; done`,
  });
  await using running = user.start(APPLY, { detached: true });
  await running.waitFor("ready");
  expect((await user.harness(["allow", "demo", "allowed.test"])).code).toBe(0);
  await running.waitFor("hello from");
  expect((await user.harness(["revoke", "demo", "allowed.test"])).code).toBe(0);
  await running.waitFor("revoked");
  // A terminal signals the whole group.
  process.kill(-(running.child.pid as number), "SIGINT");
  expect(await running.done).toMatchObject({ code: 9, stdout: expect.stringContaining("interrupted") });
  expect(await user.objects()).toEqual([]);
});

it("leaves nothing when it is interrupted before the pod is ready", async () => {
  await using user = await ClusterUser.with({ command: "sleep 500" });
  await using running = user.start(APPLY);
  await expect.poll(() => user.objects()).not.toEqual([]);
  expect((await running.stop("SIGINT")).code).toBe(130);
  expect(await user.objects()).toEqual([]);
});

it("stops the program of a CLI that was killed, and prune removes the rest", async () => {
  await using user = await ClusterUser.with({ command: "echo ready; sleep 500" });
  await using running = user.start(APPLY);
  await running.waitFor("ready");
  expect((await user.harness(["prune"])).stdout).not.toContain("Job");
  await running.stop("SIGKILL");
  const ended = '--output=jsonpath={..containerStatuses[?(@.name=="sandbox")].state.terminated.exitCode}';
  await expect.poll(() => user.kubectl(["get", "pods", ended]), { interval: 1000 }).toBe("143");
  expect((await user.harness(["prune"])).stdout).toContain(`Removed Job harness-${user.lastRunId()}`);
  expect(await user.objects()).toEqual([]);
});

it("gives an attached program the terminal, and continues it after Ctrl-Z", async () => {
  await using user = await ClusterUser.with({
    command: 'trap "echo continued" CONT; stty size; until read -r word; do :; done; echo "got $word"; exit 4',
  });
  await using terminal = await openTerminal(user, [...user.cli, ...APPLY, "--attach"]);
  await expect.poll(terminal.screen).toContain("100 200");
  await terminal.press("C-z");
  await expect.poll(terminal.screen).toContain("continued");
  await terminal.press("hello", "Enter");
  await expect.poll(terminal.screen).toMatch(/got hello.*exited 4/s);
});

it("keeps ten separate logs for ten Jobs at once", { timeout: 400_000 }, async () => {
  await using user = await ClusterUser.with({
    egress: { allow: [".allowed.test"] },
    command:
      'for n in $(seq 20); do curl -s "https://$n.$MARK.allowed.test"; done; curl -s "https://$MARK.denied.test"; echo "$MARK"',
    env: { MARK: ref("MARK") },
  });
  const jobs = Array.from({ length: 10 }, newMarker).map(async (MARK) => {
    const { code, stdout, stderr } = await user.harness(APPLY, { env: { MARK } });
    expect([code, stdout.split("\n").at(-2)], stderr).toEqual([0, MARK]);
    const id = /Run (\w+):/.exec(stderr)?.[1] as string;
    const hosts = [...Array.from({ length: 20 }, (_, at) => `${at + 1}.${MARK}.allowed.test`), `${MARK}.denied.test`];
    expect(
      user
        .decisions(id)
        .filter(({ via }) => via !== "dns")
        .map(({ host }) => host),
    ).toEqual(hosts);
    expect(user.auditLog(id).filter(({ type }) => type === "close")).toHaveLength(20);
    expect((await user.harness(["audit", "verify", id])).code).toBe(0);
  });
  await Promise.all(jobs);
  expect(await user.objects()).toEqual([]);
});
