// A Mac whose `container` program is fake-container.sh.
import { existsSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { connect } from "../../../src/runtimes/apple/runtime.js";
import type { Plan } from "../../../src/runtimes/plan.js";
import type { RunContext } from "../../../src/runtimes/runtime.js";
import { readJsonLines } from "../../support/json-lines.js";
import { scratchFolder } from "../../support/scratch.js";
import { contextWith } from "../images/context.js";

export function mac(env: NodeJS.ProcessEnv = {}) {
  const bin = scratchFolder();
  symlinkSync(join(import.meta.dirname, "fake-container.sh"), join(bin, "container"));
  symlinkSync(join(import.meta.dirname, "fake-programs.mjs"), join(bin, "programs.mjs"));
  symlinkSync(process.execPath, join(bin, "node"));
  const context = contextWith({ PATH: bin, FAKE_STATE: bin, FAKE_DOMAINS: "host.docker.internal", ...env });
  const stages = join(context.env.HOME, ".cache/harness/apple");
  const open = async (plan: Plan) => (await connect(context.env)).open(plan, context as unknown as RunContext);
  const calls = (): string[] => readJsonLines(join(bin, "calls.jsonl")).map((args) => args.join(" "));

  async function run(plan: Plan, input = "") {
    const sandbox = await open(plan);
    const output = new PassThrough();
    const program = await sandbox.start("main", { stdin: Readable.from([input]), stdout: output, stderr: output });
    const code = await program.exited;
    await sandbox.close();
    return { code, output: await text(output.end()), image: sandbox.image };
  }
  return { context, bin, stages, open, calls, run, leftovers: () => (existsSync(stages) ? readdirSync(stages) : []) };
}
