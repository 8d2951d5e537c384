/** For agents that speak the Agent Client Protocol only through an adapter, which starts the agent itself. */
import { shellWord } from "../host/quoting.js";
import { GENERATED_FOLDER, type Launch } from "./agent.js";

const STARTER = `${GENERATED_FOLDER}/start-agent`;

export interface Adapter {
  /** Its pin in images/versions.json. */
  software: string;
  argv: string[];
  /** The variable that names the agent's program. */
  programVariable: string;
}

/** The adapter starts a script that holds the agent's command line, so the pinned agent runs with all its settings. */
export function throughAdapter({ software, argv, programVariable }: Adapter, agent: Launch): Launch {
  const script = `#!/bin/sh\nunset npm_config_offline\nexec ${agent.argv.map(shellWord).join(" ")} "$@"\n`;
  return {
    ...agent,
    software,
    argv,
    // Offline mode stops an adapter's update check. The script turns it off again for the agent.
    env: { ...agent.env, [programVariable]: STARTER, npm_config_offline: "true" },
    files: [...(agent.files ?? []), { path: STARTER, content: script, mode: 0o755 }],
  };
}
