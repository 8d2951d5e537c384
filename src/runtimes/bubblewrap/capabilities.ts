/** What this runtime can do. See `Capabilities` in ../catalog.ts. */
export const bubblewrap = {
  features: [
    ...["gateway", "ports", "forward", "ask"],
    ...["hostTools", "mounts", "setup", "resume", "sessions", "builtin"],
    ...["memory", "cpus", "maxProcesses"],
  ],
  platform: "linux",
} as const;
