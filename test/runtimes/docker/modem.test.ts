import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { Modem } from "../../../src/runtimes/docker/engine/modem.js";
import { scratchFolder } from "../../support/scratch.js";

describe("a call that the engine never finishes", () => {
  it("fails after two silent minutes, later if it is a build, and never if it waits for a program", async () => {
    const path = join(scratchFolder(), "engine.sock");
    let calls = 0;
    const server = createServer(() => calls++).listen(path);
    await once(server, "listening");
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => {
      vi.useRealTimers();
      server.close().closeAllConnections();
    });
    const modem = new Modem({ kind: "socket", path, address: path });
    const failures: string[] = [];
    for (const path of ["/containers/a/start", "/build?", "/containers/a/wait?"]) {
      modem.send({ path }).catch(({ message }) => failures.push(`${path} ${message}`));
    }
    while (calls < 3) await once(server, "request");
    await vi.advanceTimersByTimeAsync(3 * 60_000);
    await vi.waitFor(() => expect(failures).toEqual(["/containers/a/start it gave no answer for 2 minutes"]));
    await vi.advanceTimersByTimeAsync(60 * 60_000);
    await vi.waitFor(() => expect(failures.slice(1)).toEqual(["/build? it gave no answer for 30 minutes"]));
  });
});
