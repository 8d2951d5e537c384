import { Journal } from "./admission/journal.js";
import { assemble } from "./assemble.js";
import { LIMITS, type Limits } from "./limits.js";
import { Doors } from "./listeners/doors.js";
import { proxyListener } from "./listeners/proxy.js";
import { type Resolver, searchDomains, systemResolver } from "./outbound/resolver.js";
import { compilePolicy, type Policy, parseRule } from "./policy/index.js";
import type { GatewayConfig, Placement } from "./protocol/config.js";
import type { GatewayControl, RuleChange, Supervisor } from "./protocol/roles.js";
import { ownSockets, type Sockets } from "./sockets.js";
import { FastSockets } from "./streams/fast-sockets.js";
import { TransparentRouting } from "./transparent/routing.js";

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
  /** The sandbox's DNS search list. By default, the gateway's own. */
  searchDomains?: string[];
  limits?: Partial<Limits>;
}

/** Resolves once the gateway listens. */
export async function startGateway(options: GatewayOptions): Promise<GatewayControl & { proxyPort: number }> {
  const placement = { ...options.placement };
  const { config, supervisor, sockets = ownSockets(placement) } = options;
  const limits = { ...LIMITS, ...options.limits };
  const resolver = options.resolver ?? systemResolver(options.onMachine ?? false);
  let fail: (cause: Error) => void = () => {};
  const failed = new Promise<Error>((resolve) => {
    fail = resolve;
  });
  const journal = new Journal(supervisor, limits, (cause) => {
    shut("the log cannot be written");
    fail(cause);
  });
  const fast = new FastSockets();
  const context = await assemble(config, { supervisor, journal, sockets: fast, resolver, limits });
  const doors = new Doors(context, sockets, fast, placement);
  const routing = placement.transparent ? new TransparentRouting(context, doors, placement) : undefined;

  function shut(why: string): void {
    doors.close();
    context.gate.shut(new Error(why));
    fast.destroyAll();
  }

  const [proxyPort] = await Promise.all([
    doors.listen(placement.address, placement.proxyPort, proxyListener(context)),
    routing?.start(options.searchDomains ?? searchDomains()),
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
      // The rules hold now, so a raw port that cannot be opened is no failure: its host is reached through the proxy.
      await Promise.all([routing?.followPolicy().catch(() => {}), journal.flush()]);
    },
    async stop() {
      shut("stopped");
      // A log that fails is reported through `failed`.
      await journal.flush().catch(() => {});
    },
  };
}

function changed({ spec }: Policy, { add, remove }: RuleChange): Policy {
  const rules = new Set(spec.rules);
  for (const text of remove) rules.delete(parseRule(text).text);
  for (const text of add) rules.add(parseRule(text).text);
  return compilePolicy({ ...spec, rules: [...rules] });
}
