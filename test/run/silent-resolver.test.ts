import { createSocket } from "node:dgram";
import { once } from "node:events";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { ADDRESSES } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeOnOneRuntime } from "../support/needs.js";
import { processesWith } from "../support/processes.js";
import { newMarker } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";

const RESOLVER = "127.0.53.18";

/** Passes queries on to the lab's resolver, but never answers one that holds `marker`. */
async function startResolver(marker: string) {
  const [server, unanswered] = [createSocket("udp4"), new Set<string>()];
  server.on("message", (query, client) => {
    const name = String(query).match(`${marker}-\\d`);
    if (name) return void unanswered.add(name[0]);
    const upstream = createSocket("udp4").once("message", (answer) => {
      server.send(answer, client.port, client.address);
      upstream.close();
    });
    upstream.send(query, 53, ADDRESSES.resolver);
  });
  await once(server.bind(53, RESOLVER), "listening");
  onTestFinished(() => void server.close());
  return unanswered;
}

describeOnOneRuntime("allowed names that the resolver never answers", (runtime) => {
  it("hold up neither a healthy host nor the run's end", async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    const unanswered = await startResolver(marker);
    // Each lookup would outlast the test.
    const folder = scratchFolder({ "resolv.conf": `nameserver ${RESOLVER}\noptions timeout:30 attempts:5\n` });
    const useResolver = 'mount --bind "$0" /etc/resolv.conf && exec "$@"';
    machine.cli.unshift("unshare", "--mount", "sh", "-c", useResolver, join(folder, "resolv.conf"));
    const script = `for n in $(seq 8); do curl -s https://${marker}-$n.allowed.test & done
      read _; curl -sS https://allowed.test`;
    await using run = machine.start([...machine.runArgs, "--egress", ".allowed.test", "--", "sh", "-c", script]);
    await expect.poll(() => unanswered.size).toBe(8);
    run.child.stdin.end("\n");

    expect(await run.done).toMatchObject({ code: 0, stdout: "hello from allowed.test\n" });
    await expect.poll(() => processesWith(marker), { timeout: 10_000 }).toEqual([]);
  });
});
