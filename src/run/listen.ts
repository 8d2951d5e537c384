import { lookup } from "node:dns/promises";
import { isLoopback } from "../../gateway/policy/target.js";
import type { UpstreamProxy } from "../../gateway/protocol/config.js";
import { machineAddresses } from "../egress/machine.js";
import { invalidInput } from "../errors.js";

export interface Listen {
  address: string;
  port: number;
}

export async function readListen(text: string): Promise<Listen> {
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:]+)):(\d{1,5})$/.exec(text.trim()) ?? [];
  const host = bracketed ?? plain;
  const fix = "Write it like 127.0.0.1:3128, or 0.0.0.0:3128 for everyone.";
  if (!host || Number(port) > 65535) throw invalidInput(`--listen ${text} is not HOST:PORT.`, fix);
  const [address] = await addressesOf(host);
  if (!address) throw invalidInput(`The host in --listen ${text} does not resolve.`, fix);
  return { address, port: Number(port) };
}

/** A shell that is set up to use the gateway has its address in `HTTPS_PROXY`, and each request would go round for ever. */
export async function refuseOwnParent({ address, port }: Listen, parent: UpstreamProxy): Promise<void> {
  const url = new URL(parent.url);
  if (Number(url.port || (url.protocol === "http:" && 80)) !== port || port === 0) return;
  const isEverywhere = address === "0.0.0.0" || address === "::";
  const isOwn = (one: string): boolean => one === address || (isEverywhere && isOfThisMachine(one));
  if (!(await addressesOf(url.hostname.replace(/^\[|\]$/g, ""))).some(isOwn)) return;
  throw invalidInput(
    `The parent proxy ${url.host} is this gateway itself.`,
    "It comes from --upstream-proxy or HTTPS_PROXY. Name another, or pass --upstream-proxy none.",
  );
}

async function addressesOf(host: string): Promise<string[]> {
  return (await lookup(host, { all: true, verbatim: false }).catch(() => [])).map(({ address }) => address);
}

function isOfThisMachine(address: string): boolean {
  return isLoopback(address) || machineAddresses().includes(address);
}
