import { startGateway } from "../../gateway/index.js";
import { MACHINE_HOST } from "../../gateway/policy/spec.js";
import { defaultLogFile, newRunId, runFolder } from "../audit/store.js";
import { opensWholeMachine } from "../egress/machine.js";
import { EXIT_FAILURE, HarnessError, invalidInput, messageOf } from "../errors.js";
import { deferred } from "../host/deferred.js";
import { foldersOf } from "../host/environment.js";
import { locatorFor } from "../host/paths.js";
import { readEgressFacts } from "../plan/input/egress.js";
import { idleCapNotices } from "../plan/input/upload-limits.js";
import { LEARN_NOTICE } from "../plan/network.js";
import { checkSpec } from "../spec/check-spec.js";
import type { EgressSpec } from "../spec/spec.js";
import { Journal } from "./journal.js";
import { readListen, refuseOwnParent } from "./listen.js";
import { Oversight } from "./live/oversight.js";
import { type RunOptions, withDefaults } from "./options.js";

export interface GatewaySpec extends Omit<EgressSpec, "secrets" | "hideKeys" | "allowRequests" | "gatewayNetwork"> {
  egress: string[];
  /** `HOST:PORT`. Port 0 takes a free one. */
  listen: string;
  auditLog?: string;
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
export async function serveGateway(spec: GatewaySpec, given: RunOptions): Promise<StandaloneGateway> {
  const { listen, ...shared } = spec;
  checkSpec(shared);
  const options = withDefaults(given);
  const context = { ...options, variables: options.env };
  const { address, port } = await readListen(listen);
  const { list, config } = await readEgressFacts(spec, context);
  if (opensWholeMachine(list)) {
    throw invalidInput("A gateway cannot open a whole machine.", `Name its ports, as in ${MACHINE_HOST}:1234.`);
  }
  if (config.upstreamProxy) await refuseOwnParent({ address, port }, config.upstreamProxy);
  for (const warning of [...list.warnings, ...idleCapNotices(config)]) options.onNotice(warning);
  if (config.policy.mode === "learn") options.onNotice(LEARN_NOTICE);

  const [id, folders] = [newRunId(), foldersOf(options.env)];
  const logFile = spec.auditLog ? locatorFor(options)(spec.auditLog) : defaultLogFile(folders, id);
  const journal = new Journal(folders, { id, runtime: "gateway", logFile });
  journal.begin({ runtime: "gateway", network: "gateway", gateway: config });
  const oversight = new Oversight({
    journal,
    options,
    list: { rules: config.policy.rules, file: list.listFiles[0] },
    context,
  });
  const gateway = await startGateway({
    config,
    placement: { address, proxyPort: port, transparent: false, spareAddresses: [] },
    supervisor: oversight.supervisor,
    onMachine: true,
  }).catch((error: unknown) => {
    journal.end(EXIT_FAILURE, error);
    throw new HarnessError("unavailable", `Cannot listen on ${listen}: ${messageOf(error)}.`, {
      fix: "Choose another address or port with --listen.",
    });
  });

  const stopped = deferred();
  const stop = (): void => stopped.resolve();
  await oversight.begin(gateway, runFolder(folders, id), stop).catch(async (error: unknown) => {
    await gateway.stop();
    journal.end(EXIT_FAILURE, error);
    throw error;
  });
  const ended = Promise.race([stopped.promise, journal.failed, gateway.failed]).then(async (cause) => {
    await Promise.all([oversight.close(), gateway.stop()]);
    journal.end(cause ? EXIT_FAILURE : 0, cause);
    if (cause) throw cause;
  });
  const host = address.includes(":") ? `[${address}]` : address;
  return { address: `${host}:${gateway.proxyPort}`, ended, stop, summary: () => journal.summary() };
}
