import { HarnessError } from "../../errors.js";
import { isWithin } from "../../host/paths.js";
import { hostAgent } from "../../images/host-agent.js";
import type { Plan } from "../plan.js";
import type { RunContext } from "../runtime.js";
import { type Shown, SYSTEM_PATH } from "./system-folders.js";
import { Tools } from "./tools.js";

/** What a sandbox is shown beside the system folders: the agent or command that it runs, and the CLI's own Node. */
export async function findSoftware(plan: Plan, context: RunContext): Promise<{ shown: Shown[]; path: string[] }> {
  if (plan.software.kind === "image") {
    throw new HarnessError("unsupported", "The bubblewrap runtime runs this machine's own programs, not an image.", {
      fix: "Leave the image out, or use the Docker runtime.",
    });
  }
  const agent = await hostAgent(plan.software.agent, context);
  const writable = plan.mounts.flatMap((mount) => (mount.kind === "bind" && !mount.readOnly ? [mount.source] : []));
  const tools = new Tools(context.env, writable);
  for (const folder of agent.readOnlyFolders) tools.addFolder(folder);
  const command = plan.software.agent === "shell" ? plan.main?.argv[0] : undefined;
  // A path that lies in a mount means the sandbox's file, not the machine's.
  if (command && !plan.mounts.some((mount) => command.startsWith("/") && isWithin(mount.target, command)))
    tools.add(command);
  tools.add(process.execPath);
  return { shown: tools.shown, path: [...new Set([...agent.path, ...tools.path, ...SYSTEM_PATH])] };
}
