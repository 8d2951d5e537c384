import { lookup } from "node:dns/promises";
import { startGateway } from "../../gateway/index.js";
import { MACHINE_HOST } from "../../gateway/policy/spec.js";
import { isLoopback } from "../../gateway/policy/target.js";
import type { UpstreamProxy } from "../../gateway/protocol/config.js";
import type { Supervisor } from "../../gateway/protocol/roles.js";
import { defaultLogFile, newRunId } from "../audit/store.js";
import { machineAddresses, opensWholeMachine } from "../egress/machine.js";
import { HarnessError, invalidInput, messageOf } from "../errors.js";
import { foldersOf } from "../host/environment.js";
import { locatorFor } from "../host/paths.js";
import { idleCapNotices, readEgressFacts } from "../plan/input/egress.js";
import { readLogFacts } from "../plan/input/log.js";
import { learnNotice } from "../plan/network.js";
import { ceilingNotices, underCeiling } from "../plan/policy/ceiling.js";
import { readPolicy } from "../plan/policy/read.js";
import { imposeOnGateway } from "../plan/policy/settings.js";
import { checkSpec } from "../spec/check-spec.js";
import type { EgressSpec } from "../spec/spec.js";
import { RunHost } from "./host.js";
import { type RunOptions, withDefaults } from "./options.js";

export interface GatewaySpec
  extends Omit<
    EgressSpec,
    "secrets" | "hideKeys" | "allowRequests" | "git" | "cooldown" | "cooldownExcept" | "gatewayNetwork"
  > {
  egress: string[];
  /** `HOST:PORT`. Port 0 takes a free one. */
  listen: string;
  auditLog?: string;
  otlp?: string;
  signKey?: string;
}

export interface StandaloneGateway {
  /** Where it listens, as `HOST:PORT`. */
  address: string;
  /** Resolves after `stop`, and rejects if the log or the gateway fails. */
  ended: Promise<void>;
  stop(): void;
  summary(): string;
}

/** The gateway as a plain proxy. Keeping clients from going round it is then up to their network. */
export async function serveGateway(asked: GatewaySpec, given: RunOptions): Promise<StandaloneGateway> {
  const { listen, ...shared } = asked;
  checkSpec(shared);
  const options = withDefaults(given);
  const [id, folders] = [newRunId(), foldersOf(options.env)];
  const policy = await readPolicy();
  const imposed = policy && imposeOnGateway(policy, shared, { ...options, runId: id });
  const spec = { ...shared, ...imposed?.settings };
  const context = { ...options, variables: options.env };
  const { address, port } = await readListen(listen);
  const { list, config: own } = await readEgressFacts(spec, context);
  const config = underCeiling(own, policy);
  if (opensWholeMachine(list)) {
    throw invalidInput("A gateway cannot open a whole machine.", `Name its ports, as in ${MACHINE_HOST}:1234.`);
  }
  if (config.upstreamProxy) await refuseOwnParent({ address, port }, config.upstreamProxy);
  for (const warning of [
    ...(imposed?.notices ?? []),
    ...ceilingNotices(config),
    ...list.warnings,
    ...idleCapNotices(config),
  ])
    options.onNotice(warning);
  if (config.policy.mode === "learn") options.onNotice(learnNotice(config.policy));

  const logFile = spec.auditLog ? locatorFor(options)(spec.auditLog) : defaultLogFile(folders, id);
  const host = new RunHost(
    {
      ...(await readLogFacts(spec, options, policy)),
      policy,
      info: { id, runtime: "gateway", logFile },
      network: "gateway",
      gateway: config,
      listFile: list.listFiles[0],
      listContext: context,
    },
    options,
  );
  const listenFor = async (supervisor: Supervisor) => {
    const placement = { address, proxyPort: port, transparent: false, spareAddresses: [] };
    const gateway = await startGateway({ config, placement, supervisor, onMachine: true }).catch((error: unknown) => {
      throw new HarnessError("unavailable", `Cannot listen on ${listen}: ${messageOf(error)}.`, {
        fix: "Choose another address or port with --listen.",
      });
    });
    return { gateway, failed: gateway.failed, close: () => gateway.stop() };
  };
  const { gateway } = await host.open(listenFor).catch(async (error: unknown) => {
    await host.close({ error });
    throw error;
  });
  const ended = host.untilEnded().then(async (error) => {
    await host.close(error ? { error } : { exitCode: 0 });
    if (error) throw error;
  });
  const shown = address.includes(":") ? `[${address}]` : address;
  return {
    address: `${shown}:${gateway.proxyPort}`,
    ended,
    stop: host.stopper.cancel,
    summary: () => host.log.summary(),
  };
}

interface Listen {
  address: string;
  port: number;
}

async function readListen(text: string): Promise<Listen> {
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:]+)):(\d{1,5})$/.exec(text.trim()) ?? [];
  const host = bracketed ?? plain;
  const fix = "Write it like 127.0.0.1:3128, or 0.0.0.0:3128 for everyone.";
  if (!host || Number(port) > 65535) throw invalidInput(`--listen ${text} is not HOST:PORT.`, fix);
  const [address] = await addressesOf(host);
  if (!address) throw invalidInput(`The host in --listen ${text} does not resolve.`, fix);
  return { address, port: Number(port) };
}

/** A shell that is set up to use the gateway has its address in `HTTPS_PROXY`, and each request would go round for ever. */
async function refuseOwnParent({ address, port }: Listen, parent: UpstreamProxy): Promise<void> {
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
