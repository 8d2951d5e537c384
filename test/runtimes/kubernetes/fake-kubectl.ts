import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Kubectl } from "../../../src/runtimes/kubernetes/kubectl.js";
import { scratchFolder } from "../../support/scratch.js";

/** A kubectl that is a shell script, run in `folder`. `$call` counts from 1. */
export function fakeKubectl(script: string) {
  const folder = scratchFolder({
    calls: "",
    kubectl: `#!/bin/sh\ncd "$(dirname "$0")"; echo "$*" | head -n 1 >>calls; call=$(wc -l <calls)\n${script}\n`,
  });
  chmodSync(join(folder, "kubectl"), 0o755);
  const env = { PATH: `${folder}:/usr/bin:/bin` };
  const read = (name: string) => readFileSync(join(folder, name), "utf8");
  return { folder, env, read, kubectl: new Kubectl(env), calls: () => read("calls").split("\n").slice(0, -1) };
}
