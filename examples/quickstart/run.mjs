// A locked run that needs no internet, key or image. It may reach one server on this machine, and nothing else.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { homedir } from "node:os";
import { join } from "node:path";

const cli = join(import.meta.dirname, "../../dist/cli.cjs");
// A copy, because in a subfolder of this clone harness would warn that git cannot see the repository.
// An engine in a virtual machine shares the home folder, but often not the temporary one.
const workspace = mkdtempSync(join(homedir(), "harness-quickstart-"));
cpSync(join(import.meta.dirname, "workspace"), workspace, { recursive: true });
process.on("exit", () => rmSync(workspace, { recursive: true }));
process.on("SIGINT", () => process.exit(130));
// bubblewrap comes first because it needs no image. Where it is missing or forbidden, harness chooses.
const hasBubblewrap = spawnSync("bwrap", ["--unshare-all", "--ro-bind", "/", "/", "true"]).status === 0;
const runtime = hasBubblewrap ? "bubblewrap" : "auto";

async function harness(...args) {
  console.log(`\n$ harness ${args.join(" ")}`);
  const child = spawn(process.execPath, [cli, ...args], {
    cwd: workspace,
    env: { HARNESS_CONTAINER_RUNTIME: runtime, ...process.env },
    stdio: ["ignore", "inherit", "inherit"],
  });
  const [code] = await once(child, "exit");
  if (code !== 0) process.exit(code ?? 1);
}

const server = createServer((_request, response) => response.end("Hello from your machine's loopback.\n"));
await once(server.listen(0, "127.0.0.1"), "listening");

// host.docker.internal is this machine, as any sandbox sees it. The entry opens one port of it.
const entry = `host.docker.internal:${server.address().port}`;
await harness("run", "--egress", entry, "--", "sh", "agent.sh", entry);
await harness("audit", "show");
server.close();
