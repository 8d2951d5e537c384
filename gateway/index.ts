import { UploadBudget } from "./admission/connection.js";
import { Gate } from "./admission/gate.js";
import { Recorder } from "./admission/recorder.js";
import type { Context } from "./context.js";
import type { FilterServices } from "./filters/filter.js";
import type { HttpServer } from "./http/server.js";
import { raiseHeapLimit } from "./inspection/heap.js";
import { type GatewayLimits, LIMITS } from "./limits.js";
import { listenForwarded } from "./listeners/forwarded.js";
import { Listeners, ownSockets, type Sockets } from "./listeners/listeners.js";
import { proxyListener } from "./listeners/proxy.js";
import { TransparentRouting } from "./listeners/transparent.js";
import { Dialer } from "./outbound/dialer.js";
import type { ParentServices } from "./outbound/parent-proxy.js";
import { NameCache, type Resolver, searchDomains, systemResolver } from "./outbound/resolver.js";
import { verifiedTls } from "./outbound/verified-tls.js";
import { compilePolicy, type Policy, parseRule } from "./policy/index.js";
import { type GatewayConfig, inspectsTls, type Placement } from "./protocol/config.js";
import { policyWithFilters } from "./protocol/filters.js";
import type { GatewayControl, RuleChange, Supervisor } from "./protocol/roles.js";
import { FastSockets } from "./streams/fast-sockets.js";

export type { Resolver, Sockets };

export interface GatewayOptions {
  config: GatewayConfig;
  placement: Placement;
  supervisor: Supervisor;
  /** By default, the process's own network. */
  sockets?: Sockets;
  resolver?: Resolver;
  /** Whether the gateway runs on the user's machine itself, and so looks names up as the user's programs do. */
  onMachine?: boolean;
  /** Whether it may change settings of the whole process, which is not so in a program that uses the library. */
  ownsProcess?: boolean;
  /** The sandbox's DNS search list. By default, the gateway's own. */
  searchDomains?: string[];
  limits?: Partial<GatewayLimits>;
}

/** Resolves once the gateway listens. */
export async function startGateway(options: GatewayOptions): Promise<GatewayControl & { proxyPort: number }> {
  const placement = { ...options.placement };
  const { config, supervisor, sockets = ownSockets(placement) } = options;
  const limits = { ...LIMITS, ...options.limits };
  const lookups = new AbortController();
  const resolver = options.resolver ?? systemResolver(options.onMachine ?? false, lookups.signal);
  let fail: (cause: Error) => void = () => {};
  const failed = new Promise<Error>((resolve) => {
    fail = resolve;
  });
  const recorder = new Recorder(supervisor, limits, (cause) => {
    shut("the log cannot be written");
    fail(cause);
  });
  const fast = new FastSockets();
  const context = await createContext(config, { supervisor, recorder, sockets: fast, resolver, limits });
  if (context.inspection && options.ownsProcess) raiseHeapLimit();
  const listeners = new Listeners(context, sockets, fast, placement);
  const routing = placement.transparent ? new TransparentRouting(context, listeners, placement) : undefined;

  function shut(why: string): void {
    listeners.close();
    context.gate.shut(new Error(why));
    fast.destroyAll();
    lookups.abort();
  }

  const [proxyPort] = await Promise.all([
    listeners.listen(placement.address, placement.proxyPort, proxyListener(context)),
    routing?.start(options.searchDomains ?? searchDomains()),
    ...(placement.forwards ?? []).map((forward) => listenForwarded(context, listeners, forward)),
  ]).catch((error: unknown) => {
    shut("the gateway did not start");
    throw error;
  });

  return {
    proxyPort,
    failed,
    caCertificate: context.inspection?.caCertificate,
    dialSandbox: (port) => sockets.dialSandbox(port),
    async changeRules(change) {
      Object.assign(placement, change.placement);
      context.gate.enforce(changed(context.gate.policy, change));
      // The rules are already in force. If a raw port cannot be opened, its host is still reachable through the proxy.
      await Promise.all([routing?.followPolicy().catch(() => {}), recorder.flush()]);
    },
    stop() {
      shut("stopped");
      return finishRecords(context, recorder);
    },
  };
}

/** A gateway with no listener, whose only client is this process. */
export async function startClient(
  config: GatewayConfig,
  supervisor: Supervisor,
): Promise<Pick<GatewayControl, "changeRules" | "stop"> & { fetch: typeof fetch }> {
  const [limits, sockets] = [LIMITS, new FastSockets()];
  // The supervisor knows when its log has failed, and the gate admits nothing without a record.
  const recorder = new Recorder(supervisor, limits, () => {});
  const context = await createContext(config, {
    supervisor,
    recorder,
    sockets,
    resolver: systemResolver(true),
    limits,
  });
  const { OwnRequests } = await import("./http/own-requests.js");
  const requests = new OwnRequests(context);
  return {
    fetch: requests.fetch,
    changeRules: async (change) => context.gate.enforce(changed(context.gate.policy, change)),
    stop() {
      context.gate.shut(new Error("stopped"));
      requests.close();
      sockets.destroyAll();
      return finishRecords(context, recorder);
    },
  };
}

async function finishRecords({ inspection }: Context, recorder: Recorder): Promise<void> {
  for (const filter of inspection?.filters.all ?? []) filter.stop?.();
  // A log that fails is reported through `failed`.
  await recorder.flush().catch(() => {});
}

function changed({ spec }: Policy, { add, remove }: RuleChange): Policy {
  const rules = new Set(spec.rules);
  for (const text of remove) rules.delete(parseRule(text).text);
  for (const text of add) rules.add(parseRule(text).text);
  return compilePolicy({ ...spec, rules: [...rules] });
}

interface Services extends Omit<ParentServices, "startTls"> {
  supervisor: Supervisor;
  recorder: Recorder;
  resolver: Resolver;
}

/** Builds everything behind the listeners. Code that the configuration does not need is not loaded. */
async function createContext(config: GatewayConfig, services: Services): Promise<Context> {
  const { resolver, limits } = services;
  const { upstreamProxy, extraCa } = config;
  const policy = compilePolicy(policyWithFilters(config));
  const startTls = verifiedTls(extraCa, limits.dialMs);
  const outbound = { ...services, startTls };
  const parent = upstreamProxy && new (await import("./outbound/parent-proxy.js")).ParentProxy(upstreamProxy, outbound);
  const dialer = new Dialer({ ...outbound, names: new NameCache(resolver, limits.lookups), parent });
  const budget = new UploadBudget(config.uploadLimits);
  const gate = new Gate(policy, { ...services, budget, dialer });

  let loading: Promise<HttpServer> | undefined;
  const http = (): Promise<HttpServer> => {
    loading ??= import("./http/server.js").then(({ HttpServer }) => new HttpServer(context));
    return loading;
  };
  const context: Context = {
    gate,
    limits,
    heldBytes: { count: 0 },
    parent,
    startTls,
    inspection: undefined,
    serveHttp: async (client, entrance) => (await http()).serve(client, entrance),
  };
  if (inspectsTls(config)) {
    const forFilters: FilterServices = {
      record: (entry) => services.recorder.write(entry),
      fetch: async (request) => (await http()).fetch(request),
    };
    const { Inspection } = await import("./inspection/inspection.js");
    context.inspection = await Inspection.create(config, () => gate.policy, forFilters);
  }
  return context;
}
