// HTTPS that the gateway opens to put a hidden key in, beside other proxies that decrypt and encrypt again.
import { compare, type Effort, type Ratio } from "../compare.js";
import {
  contendersOf,
  insideRun,
  type Load,
  MIB,
  NEW_TUNNELS,
  ORIGIN,
  prepareLoad,
  through,
} from "../load/generator.js";
import { startBareNode, startBumpingSquid, startMitmproxy, startTlsHaproxy } from "../peers.js";
import { Servers } from "../servers.js";

/** Fewer than in other sections, which keeps this one under five minutes. */
const MAX_ROUNDS = 9;
/** V8 has optimised the path of a request only after some 10,000 of them. */
const COMPILING_SECONDS = 10;
const SMALL_REQUESTS: Load = { mode: "reuse", clients: 1, down: 64 };

/** `ofHaproxy` is the least share of HAProxy's rate that the gateway must reach. */
const WORKLOADS: { title: string; load: Load; ofHaproxy?: number }[] = [
  { title: "download (MiB/s)", load: { mode: "reuse", clients: 1, down: 16 * MIB }, ofHaproxy: 0.8 },
  { title: "upload (MiB/s)", load: { mode: "reuse", clients: 1, up: 16 * MIB, down: 1 }, ofHaproxy: 0.8 },
  { title: "requests a second, one connection", load: SMALL_REQUESTS, ofHaproxy: 0.5 },
  { title: "new connections a second, 16 clients", load: NEW_TUNNELS },
];

export async function openedTls({ rounds, warmUps, seconds, scale }: Effort): Promise<void> {
  await using servers = new Servers();
  const folder = await prepareLoad(servers, "https");
  const drivers = {
    direct: through({ address: ORIGIN.address, isProxy: false }, folder),
    HAProxy: through(await startTlsHaproxy(servers, "tcp"), folder),
    "HAProxy, reading HTTP": through(await startTlsHaproxy(servers, "http"), folder),
    Squid: through(await startBumpingSquid(servers), folder),
    mitmproxy: through(await startMitmproxy(servers), folder),
    "bare Node": through(await startBareNode(servers), folder),
    // `harness gateway` hides no keys. On bubblewrap the gateway is on loopback, as the peers are.
    gateway: insideRun(servers, "bubblewrap", ["--secret", `KEY@${ORIGIN.name}`], folder),
  };
  for (const drive of [drivers["bare Node"], drivers.gateway]) {
    await drive({ ...SMALL_REQUESTS, protocol: "https" }, COMPILING_SECONDS * scale);
  }
  for (const { title, load, ofHaproxy } of WORKLOADS) {
    const ratios: Ratio[] = [
      // Unless this is well above 1, the generator is the limit and the other ratios understate the differences.
      { of: "direct", to: "HAProxy" },
      { of: "gateway", to: "HAProxy", atLeast: ofHaproxy },
      { of: "gateway", to: "HAProxy, reading HTTP" },
      { of: "bare Node", to: "HAProxy" },
      { of: "bare Node", to: "Squid" },
      { of: "gateway", to: "bare Node" },
      { of: "gateway", to: "Squid", atLeast: 1 },
      { of: "gateway", to: "mitmproxy", atLeast: 1 },
    ];
    const contenders = contendersOf(drivers, { ...load, protocol: "https" }, seconds);
    await compare({ title: `Opened TLS: ${title}`, contenders, ratios }, Math.min(rounds, MAX_ROUNDS), warmUps);
  }
}
