import { isIP } from "node:net";
import { parsePort } from "../../gateway/policy/target.js";
import { invalidInput } from "../errors.js";
import type { PublishedPort } from "../runtimes/plan.js";

const PUBLISHED = /^(?:(?:\[([^\]]+)\]|([^:]+)):)?(\d+):(\d+)(?:\/(tcp|udp))?$/;

export function parsePublishedPort(text: string): PublishedPort {
  const [, v6, v4, host = "", sandbox = "", protocol] = PUBLISHED.exec(text.trim().toLowerCase()) ?? [];
  const hostAddress = v6 ?? v4;
  const [hostPort, sandboxPort] = [parsePort(host), parsePort(sandbox)];
  if (hostPort === undefined || sandboxPort === undefined || (hostAddress !== undefined && !isIP(hostAddress))) {
    throw invalidInput(
      `--port ${text} is not [IP:]HOST:SANDBOX[/PROTO].`,
      "Use ports from 1 to 65535, as in 8080:80, 127.0.0.1:8080:80 or [::1]:5353:53/udp.",
    );
  }
  return { hostAddress, hostPort, sandboxPort, protocol: protocol === "udp" ? "udp" : "tcp" };
}
