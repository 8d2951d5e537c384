/** What keeps a hostile sandbox from filling the gateway's memory or the log's disk. docs/gateway.md lists them. */
export const LIMITS = {
  /** Open connections from the sandbox. */
  connections: 8192,
  /** The time to finish a ClientHello, a TLS handshake or the first HTTP head. */
  handshakeMs: 30_000,
  /** The idle time between two HTTP requests on one connection. Tunnels and responses have no idle limit. */
  keepAliveMs: 300_000,
  /** HTTP requests that wait behind another on one connection. */
  pipelinedRequests: 64,
  /** HTTP/2 streams on one connection, and on all together. */
  streamsPerConnection: 100,
  streams: 512,
  /** Idle connections to servers that are kept for one HTTP/2 client, and for the filters' own requests. */
  idleUpstreams: 32,
  /** The time to connect to a host's last address, or through a parent proxy. */
  dialMs: 20_000,
  /** The time to connect to an address while others are left to try. */
  dialNextMs: 4000,
  /** The time for a request that a filter makes itself, with its whole response. */
  sideRequestMs: 120_000,
  /** Concurrent lookups of names that no entry spells out. */
  lookups: 256,
  /** The time for a local lookup when a parent proxy could resolve the name instead. */
  optionalLookupMs: 1000,
  /** Targets that wait for a person's answer. */
  questions: 64,
  /** Refusals that get a record each before the rest are only counted. The allowance grows back by one a second. */
  refusalBurst: 1000,
  /** How often the counted refusals are written. */
  foldMs: 5000,
};

export type GatewayLimits = typeof LIMITS;

/** The largest HTTP head or ClientHello. */
export const MAX_HEAD_BYTES = 32 * 1024;
