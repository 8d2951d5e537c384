// `container run` and `container exec`, for fake-container.sh.
import { spawn } from "node:child_process";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";

const args = process.argv.slice(2);
const { FAKE_STATE } = process.env;
const pid = join(FAKE_STATE, "pid");
const after = (flag) => args[args.indexOf(flag) + 1];

appendFileSync(join(FAKE_STATE, "calls.jsonl"), `${JSON.stringify(args)}\n`);

/** The program is one of `wait`, `flood`, `cat` and `env`; any other does nothing. */
function run() {
  if (after("--name").endsWith("-check")) {
    process.stderr.write(process.env.FAKE_CHECK ?? "");
    process.exitCode = process.env.FAKE_CHECK ? 125 : 0;
    return;
  }
  writeFileSync(pid, String(process.pid));
  if (args.at(-1) === "wait") {
    console.log("waiting");
    setTimeout(() => {}, 60_000);
  } else if (args.at(-1) === "flood") {
    process.stdout.write("x".repeat(5_000_000));
  } else if (args.at(-1) === "cat") {
    process.stdin.pipe(process.stdout);
    process.exitCode = 3;
  } else if (args.at(-1) === "env") {
    process.stdout.write(readFileSync(after("--env-file")));
    if (args.includes("--env")) console.log(`${after("--env")}=${process.env[after("--env")]}`);
  }
}

/** Runs the command on this machine, in a session of its own as the guest does. A detached one is only logged. */
function exec() {
  if (args.includes("--detach")) return;
  const lines = args.includes("--env-file") ? readFileSync(after("--env-file"), "utf8").split("\n") : [];
  const env = Object.fromEntries(lines.map((line) => line.split(/=(.*)/, 2)).filter(([name]) => name));
  if (args.includes("--env")) env[after("--env")] = process.env[after("--env")];
  const cwd = args.includes("--workdir") ? after("--workdir") : undefined;
  const [file, ...rest] = args.slice(args.indexOf("/bin/sh"));
  spawn(file, rest, { cwd, env, stdio: "inherit", detached: true }).on("exit", (code, signal) =>
    process.exit(code ?? 128 + constants.signals[signal]),
  );
}

if (args[0] === "run") run();
else exec();
