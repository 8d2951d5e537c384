// How much later an event of a model's stream reaches the sandbox when the gateway meters it.
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Machine } from "../../test/support/machine.js";
import { answerOf, sse } from "../../test/support/model-answers.js";
import type { RuntimeName } from "../../test/support/needs.js";
import { outputOf } from "../../test/support/process.js";
import { type Effort, interleave, median, verdict } from "../compare.js";
import { printTable } from "../table.js";

const USED = { inputTokens: 10, outputTokens: 10, cacheReadTokens: 0, cacheWriteTokens: 0 };
/** Each event holds the time when it was written. The sandbox shares the machine's monotonic clock. */
const PRINT_DELAYS = `const delays = [];
  process.stdin.on("data", (chunk) => {
    const now = process.hrtime.bigint();
    for (const [, sent] of String(chunk).matchAll(/sent (\\d+)/g)) delays.push(Number(now - BigInt(sent)) / 1e6);
  }).on("end", () => console.log(JSON.stringify(delays)));`;

async function stream(response: ServerResponse, events: number): Promise<void> {
  response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
  // The reader has to start first.
  await sleep(300);
  for (let count = 0; count < events; count++) {
    response.write(sse(answerOf("chat", USED, [`sent ${process.hrtime.bigint()}`]).events[0]));
    await sleep(3);
  }
  response.end(sse(answerOf("chat", USED, []).events[0]));
}

async function rowFor(runtime: RuntimeName, server: string, rounds: number): Promise<string[]> {
  const machine = new Machine({ runtime, files: { "delays.cjs": PRINT_DELAYS } });
  const script = `curl -sSN http://${server}/v1/chat/completions -d '{"model":"m","stream":true}' | node delays.cjs`;
  const medianDelay = (flags: string[]) => async (): Promise<number> => {
    const argv = [...machine.cli, ...machine.runArgs, "--egress", server, ...flags, "--", "sh", "-c", script];
    const delay = median(JSON.parse(await outputOf(argv, machine.spawnOptions())));
    const isCounted = machine.auditLog().some(({ type, estimated }) => type === "usage" && !estimated);
    if (Number.isNaN(delay) || isCounted !== flags.length > 0) throw new Error("the stream did not pass as intended");
    return delay;
  };
  const contenders = { relayed: medianDelay([]), metered: medianDelay(["--max-tokens", "1000", "--meter", server]) };
  const [relayed = [], metered = []] = (await interleave(contenders, rounds, 0)).values();
  const added = median(metered.map((delay, round) => delay - (relayed[round] as number)));
  const figures = [median(relayed), median(metered), added].map((ms) => ms.toFixed(2));
  return [runtime, ...figures, verdict(added, { atMost: 1 })];
}

export async function budget({ rounds, scale }: Effort): Promise<void> {
  const server = createServer((_request, response) => stream(response, Math.max(100, 500 * scale)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = `host.docker.internal:${(server.address() as AddressInfo).port}`;
  try {
    const rows: string[][] = [];
    for (const runtime of ["docker", "bubblewrap"] as const)
      rows.push(await rowFor(runtime, address, Math.min(rounds, 3)));
    const head = ["", "Without a budget", "Metered", "Added", "Target"];
    printTable("The median delay of a streamed event, from server to sandbox (ms)", head, rows);
  } finally {
    server.close();
  }
}
