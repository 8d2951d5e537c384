/** What this runtime can do. See `Capabilities` in ../catalog.ts. */
export const docker = {
  features: [
    ...["gateway", "openNetwork", "networks", "hostNetwork", "ports", "forward", "ask"],
    ...["images", "dockerfile", "devcontainer", "mounts", "setup", "resume", "sessions", "builtin", "keep"],
    ...["isolation", "memory", "cpus", "maxProcesses"],
  ],
} as const;
