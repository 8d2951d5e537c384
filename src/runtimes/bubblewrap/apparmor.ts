/**
 * AppArmor's profile bwrap-userns-restrict, which Ubuntu loads by default, denies all capabilities to the processes
 * that bubblewrap starts. The starter needs some, to listen on low ports and to run the inner bubblewrap. So under that
 * profile the outer bubblewrap only holds the namespaces open, and the starter joins them. Programs stay in the profile.
 */
import { shellWord } from "../../host/quoting.js";
import { type Machine, requireProgram } from "./machine.js";
import type { CommandLine } from "./starter-process.js";

const NAMESPACES = ["--mount", "--net", "--pid", "--ipc", "--uts", "--cgroup"];

/**
 * Runs `starter` in the namespaces that `bubblewrap` makes, with only `capabilities`. The shell around both dies with
 * harness, and takes bubblewrap with it. When either ends, `kill 0` ends the other.
 */
export function joinFromOutside(
  { isRoot }: Machine,
  bubblewrap: CommandLine,
  starter: CommandLine,
  capabilities: string[],
): CommandLine {
  const setpriv = requireProgram("setpriv");
  const user = isRoot ? [] : ["--user", "--preserve-credentials"];
  const kept = capabilities.map((name) => `+${name.toLowerCase()}`).join(",");
  const confined = [setpriv, "--no-new-privs", `--bounding-set=-all,${kept}`, ...starter].map(shellWord).join(" ");
  // Descriptor 3 is the starter's channel, which bubblewrap must not inherit.
  const script = `"$@" --info-fd 3 -- /bin/sh -c 'echo ready; exec sleep infinity' 3>&1 | {
    while read -r key value; do case $key in
      '"child-pid":') pid=\${value%,};;
      ready) ${requireProgram("nsenter")} --target "$pid" ${[...user, ...NAMESPACES].join(" ")} ${confined} </dev/null; break;;
    esac; done
    kill -KILL 0
  }`;
  return [setpriv, "--pdeathsig", "KILL", "/bin/sh", "-c", script, "harness", ...bubblewrap];
}
