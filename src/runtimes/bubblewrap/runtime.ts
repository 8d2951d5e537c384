/**
 * The runtime that needs no engine. An outer bubblewrap makes a network with nothing but loopback, and the sandbox's
 * files; the starter in it runs each program in an inner one. docs/bubblewrap.md has the whole picture.
 */
import type { Environment } from "../../host/environment.js";
import type { Runtime } from "../runtime.js";
import { describeBubblewrap, inspectMachine } from "./machine.js";
import { openSandbox } from "./open.js";

export async function connect(env: Environment): Promise<Runtime> {
  const machine = inspectMachine(env);
  return {
    facts: {
      name: "bubblewrap",
      // A getter, so that a run does not pay for `bwrap --version`.
      get description() {
        return describeBubblewrap(machine);
      },
      bridgesToMachine: false,
      rootless: false,
    },
    open: (plan, context) => openSandbox(machine, plan, context),
    // A sandbox is only processes and their mounts, which end with harness.
    prune: async () => [],
  };
}
