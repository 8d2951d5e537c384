// The set-ups that docs/mcp.md describes.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { describeOnOneRuntime } from "../support/needs.js";
import { machineWith } from "./machines.js";
import { callEachServer, startProviders } from "./providers.js";

const url = "https://mcp.example.com/mcp";
const mcpServers = {
  near: { command: "node", args: ["/workspace/server.mjs"] },
  // biome-ignore lint/suspicious/noTemplateCurlyInString: Claude Code fills it in
  far: { type: "http", url, headers: { Authorization: "Bearer ${TRACKER_TOKEN}" } },
};
const ARGUMENTS = {
  claude: [],
  codex: [
    'mcp_servers.near={command="node",args=["/workspace/server.mjs"],required=true}',
    `mcp_servers.far={url="${url}",bearer_token_env_var="TRACKER_TOKEN",required=true}`,
  ].flatMap((setting) => ["--config", setting]),
};

describeOnOneRuntime("MCP servers", (runtime) => {
  it.for(["claude", "codex"])(
    "are called by %s: a local one in the sandbox, and a remote one with a token that stays outside",
    { timeout: STOCK_IMAGE_TIMEOUT },
    async (agent) => {
      using providers = await startProviders(callEachServer("near", "far"));
      const files = {
        ".mcp.json": JSON.stringify({ mcpServers }),
        "server.mjs": readFileSync(join(import.meta.dirname, "mcp-server.mjs")),
      };
      const machine = await machineWith(agent, runtime, { files, env: { TRACKER_TOKEN: "real-token" } });
      const model = ["--model-url", `http://localhost:${providers.model.port}`];
      const secret = ["--secret", "TRACKER_TOKEN@mcp.example.com", ...providers.flags];
      const result = await machine.harness(["-a", agent, ...model, ...secret, "-p", "Go", "--", ...ARGUMENTS[agent]]);
      const history = JSON.stringify(providers.model.requests.at(-1).body);
      expect(result, result.stderr).toMatchObject({ code: 0, stdout: "Called them all.\n" });
      expect(history).toContain("local server at /workspace/server.mjs");
      expect(history).toContain("remote server, which got the real token");
    },
  );
});
