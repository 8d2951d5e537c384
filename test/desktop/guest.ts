// Commands in the guest of test/lab/guest. Each is an ssh login, so the user has a session and a systemd of their own.
import { join } from "node:path";
import { shellWord } from "../../src/host/quoting.js";
import { CHECKOUT, LAB_IMAGE } from "../support/lab.js";
import { outputOf, type RunOptions, run } from "../support/process.js";

export const GUEST = join(CHECKOUT, "test/lab/guest");
export const USER = "desk";

const onEngine = (socket: string) =>
  `HARNESS_CONTAINER_RUNTIME=docker DOCKER_HOST=unix://$XDG_RUNTIME_DIR/${socket} IMAGE=--image=${LAB_IMAGE}`;

/** The variables that choose each runtime. A script puts `$IMAGE` among its flags. */
export const RUNTIMES = {
  bubblewrap: "HARNESS_CONTAINER_RUNTIME=bubblewrap",
  "rootless Podman": onEngine("podman/podman.sock"),
  "rootless Docker": onEngine("docker.sock"),
};
export type GuestRuntime = keyof typeof RUNTIMES;

export const asUser = (user: string, script: string) => [GUEST, "ssh", user, `bash -c ${shellWord(script)}`];
export const asRoot = (script: string, options?: RunOptions) => outputOf(asUser("root", `set -e; ${script}`), options);

/** A script that starts in an empty workspace, with no earlier runs. `log` prints the audit logs of its own. */
export const inWorkspace = (runtime: GuestRuntime, script: string) =>
  `cd "$(mktemp -d ~/work.XXXXXX)"; export ${RUNTIMES[runtime]} XDG_STATE_HOME=$PWD.state
  log() { cat "$XDG_STATE_HOME"/harness/runs/*/audit.jsonl; }
  ${script}`;

/** All that the script prints, on either stream. */
export async function printed(runtime: GuestRuntime, script: string, user = USER): Promise<string> {
  return (await run(asUser(user, `exec 2>&1; ${inWorkspace(runtime, script)}`))).stdout;
}

export const recordsIn = (output: string) => (output.match(/^\{"v".*/gm) ?? []).map((line) => JSON.parse(line));
