/** `--forward`: a port in the sandbox's network that leads to one port of the user's machine, through the gate. */
import type { Context } from "../context.js";
import { MACHINE_HOST } from "../policy/index.js";
import type { ForwardedPort } from "../protocol/config.js";
import { openTunnel } from "../tunnel.js";
import { type Listeners, unlessWithoutIpv6 } from "./listeners.js";

export function listenForwarded(
  context: Context,
  listeners: Listeners,
  { address, port, machinePort }: ForwardedPort,
): Promise<unknown> {
  const target = { host: MACHINE_HOST, port: machinePort, isAddress: false };
  const listening = listeners.listen(address, port, {
    via: "tcp",
    protocol: "raw",
    serve: (client) => openTunnel(context, client, { via: "tcp", target, isForwarded: true }),
  });
  return unlessWithoutIpv6(address, listening);
}
