import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { WebSocket } from "ws";
import { docker } from "../support/engine.js";
import { ADDRESSES, LAB_IMAGE, LAB_SCRIPT, labFile, onInternet } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeInLab } from "../support/needs.js";
import { outputOf, run } from "../support/process.js";
import { dnsReceived, modelReceived, newMarker, originsReceived } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";

// Other tests take silence in these logs as proof of a refusal, so the logs must be seen to speak.
describeInLab("the lab", () => {
  it("logs all that an unconfined container sends", async () => {
    const marker = newMarker();
    const script = `curl -sS --http2 https://${marker}.denied.test/
      echo ${marker} | socat -t 60 - TCP:other.test:2222
      echo ${marker} | socat -u - UDP:other.test:5353`;
    expect(await docker("run", "--rm", LAB_IMAGE, "sh", "-ec", script)).toContain(`hello from ${marker}.denied.test`);
    await expect
      .poll(() => originsReceived(marker))
      .toMatchObject([
        { kind: "hello" },
        { kind: "request", httpVersion: "2.0" },
        { kind: "data" },
        { kind: "datagram" },
      ]);
    expect(dnsReceived(marker)).toContain(`${marker}.denied.test`);
  });

  it.each([
    ["--http1.1", "1.1"],
    ["--http2", "2.0"],
  ])("echoes a request made with %s", async (flag, httpVersion) => {
    const echoed = await outputOf(["curl", "-fsS", flag, "-d", "text", "https://other.test/echo"]);
    expect(JSON.parse(echoed)).toMatchObject({ method: "POST", body: "text", httpVersion });
  });

  it("does not start without dnsmasq, and says so", async () => {
    // In a mount namespace of its own, the program is covered by a file that cannot be run.
    const script = 'for file in $(type -ap dnsmasq); do mount --bind /dev/null "$file"; done; exec "$0" up';
    const env = { PATH: "/usr/bin:/bin:/usr/sbin:/sbin", LAB_ROOT: scratchFolder(), LAB_NAME: "no-dnsmasq" };
    const result = await run(["unshare", "--mount", "bash", "-c", script, LAB_SCRIPT], { env });
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("missing dnsmasq") });
    expect(readdirSync(env.LAB_ROOT)).toEqual([]);
  });

  it("logs the key that the model received", async () => {
    const key = newMarker();
    await outputOf(["curl", "-fsS", "-H", `x-api-key: ${key}`, "-d", "{}", "https://api.anthropic.com/v1/messages"]);
    expect(modelReceived(key)).toMatchObject([{ key, status: 200 }]);
  });

  it("echoes over a WebSocket", async () => {
    const socket = new WebSocket("wss://api.github.com/", { ca: readFileSync(labFile("ca.pem")) });
    await once(socket, "open");
    socket.send("ping");
    expect(String(await once(socket, "message").then(([data]) => data))).toBe("ping");
    socket.close();
  });

  it("has no route out", async () => {
    expect(await outputOf(["ip", "route", "show", "default"])).toBe(`default via ${ADDRESSES.resolver} dev uplink`);
    expect(await outputOf(onInternet(["ip", "route", "show", "default"]))).toBe("");
  });

  it("lets its ordinary user use the engine", async () => {
    const options = new Machine({ ordinaryUser: true }).spawnOptions();
    expect(await outputOf(["sh", "-ec", "id -un; touch file; docker images -q lab-base"], options)).toMatch(
      /^lab\n\w+$/,
    );
  });
});
