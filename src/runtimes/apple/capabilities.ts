/** What this runtime can do. See `Capabilities` in ../catalog.ts. */
export const apple = {
  features: ["openNetwork", "networks", "ports", "images", "mounts", "resume", "memory", "cpus", "maxProcesses"],
  platform: "darwin",
  notice: "Naming the apple runtime is deprecated: auto picks it on a Mac that has `container`.",
} as const;
