#!/usr/bin/env node
// Stands in for Apple's `container`: it logs each call in $FAKE_STATE, and answers as the real one is documented to.
import { spawn } from "node:child_process";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";

const args = process.argv.slice(2);
const { FAKE_STATE, FAKE_FAILS, FAKE_DOMAINS = "" } = process.env;
const [images, pid] = [join(FAKE_STATE, "images"), join(FAKE_STATE, "pid")];
const after = (flag) => args[args.indexOf(flag) + 1];
const command = args.join(" ");
appendFileSync(join(FAKE_STATE, "calls.jsonl"), `${JSON.stringify(args)}\n`);

function fail(message) {
  console.error(`Error: ${message}`);
  process.exit(1);
}

/** The program is one of `wait`, `flood`, `cat` and `env`; any other does nothing. */
function run() {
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

if (FAKE_FAILS && command.startsWith(FAKE_FAILS)) fail("it went wrong");
else if (command === "--version") console.log("container CLI version 1.1.0 (build: release)");
else if (command === "system dns list") console.log(`DOMAIN\n${FAKE_DOMAINS}`);
else if (command.startsWith("image pull")) appendFileSync(images, `${args.at(-1)}\n`);
else if (args[0] === "build") appendFileSync(images, `${after("--tag")}\n`);
else if (args[0] === "kill") process.kill(Number(readFileSync(pid)), `SIG${after("--signal")}`);
else if (args[0] === "run") run();
else if (args[0] === "exec") exec();
else if (command === "list --quiet") console.log(existsSync(pid) ? "harness-r1" : "");
else if (command.startsWith("image inspect")) {
  if (!existsSync(images) || !readFileSync(images, "utf8").split("\n").includes(args.at(-1))) fail("not found");
  console.log(JSON.stringify([{ configuration: { descriptor: { digest: `sha256:${"a".repeat(64)}` } } }]));
}
