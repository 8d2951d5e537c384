import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { ADDRESSES, labFile, onInternet } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import type { RuntimeName } from "../support/needs.js";
import { start } from "../support/process.js";
import { gatewayPeak } from "../support/processes.js";
import { LONG, PROGRAMS, programs, scaled } from "./rig.js";

const TUNNELS = scaled(300);
/** Each way. Much more would exhaust the kernel's TCP memory, and tunnels would then crawl with no fault of ours. */
const BYTES = 2 * 2 ** 20;
const MAX_MIB = 512;

export function tunnels(runtime: RuntimeName): void {
  it(`crosses ${TUNNELS} tunnels both ways to slow readers, unmixed and whole`, LONG, async ({ annotate }) => {
    const machine = new Machine({ runtime, files: { ...programs(), "ca.pem": readFileSync(labFile("ca.pem")) } });
    const server = (address: string) => [process.execPath, join(PROGRAMS, "exchange-server.mjs"), address, `${BYTES}`];
    await using remote = start(onInternet([...server(ADDRESSES.spare), labFile("cert.pem"), labFile("key.pem")]));
    await using local = start(server("127.0.0.1"));
    const ports = await Promise.all([remote, local].map(async (one) => (await one.waitFor(/port (\d+)\./))[1]));
    const egress = ["--egress", `spare.test,spare.test:80,spare.test:${ports[0]},host.docker.internal:${ports[1]}`];
    const client = `NODE_EXTRA_CA_CERTS=ca.pem node exchange-client.mjs ${TUNNELS} ${BYTES} ${ports.join(" ")}`;

    await using run = machine.start([...machine.runArgs, ...egress, "--", "sh", "-c", client]);
    const sums = JSON.parse((await run.waitFor(/^report (.*)\n/m))[1] as string);
    const atServers = () => `${remote.output.stdout}${local.output.stdout}`.split("\n").slice(0, -1);
    await expect.poll(() => atServers().length).toBe(TUNNELS);
    expect(atServers().sort()).toEqual(sums.sort());
    const peak = await gatewayPeak(machine, run);
    await annotate(`the gateway's peak: ${peak} MiB`);
    expect(peak).toBeLessThan(MAX_MIB);

    run.child.stdin.end();
    expect((await run.done).code).toBe(0);
    const closes = machine.auditLog().filter(({ type }) => type === "close");
    expect(closes).toHaveLength(TUNNELS);
    expect(closes.filter(({ bytesUp, bytesDown }) => bytesUp < BYTES || bytesDown < BYTES)).toEqual([]);
  });
}
