/**
 * The gateway as a separate process. With no arguments it speaks the control protocol on stdin and stdout, and exits
 * when stdin ends. `pod NODE_ADDRESS` runs it as a Kubernetes sidecar, and `pod-request` sends that sidecar a request.
 * `relay ROUTES` starts no gateway, and only relays ports inside a sandbox's network.
 */
import { Duplex } from "node:stream";
import { runSupervised } from "./supervised.js";

async function run([mode, ...args]: string[]): Promise<void> {
  const { stdin, stdout } = process;
  if (mode === "pod") return (await import("./pod.js")).servePod(stdout, args);
  if (mode === "pod-request") return (await import("./pod.js")).relayRequest(stdin, stdout);
  if (mode === "relay") return (await import("./relay.js")).serveRelay(JSON.parse(args[0] ?? ""), stdin, stdout);
  return runSupervised(Duplex.from({ readable: stdin, writable: stdout }));
}

// As PID 1 of a container, the process has no default signal handlers.
process.on("SIGTERM", () => process.exit(143));
run(process.argv.slice(2)).then(
  () => process.exit(0),
  (error: Error) => process.stderr.write(`gateway: ${error.message}\n`, () => process.exit(1)),
);
