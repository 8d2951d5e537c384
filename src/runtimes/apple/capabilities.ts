/** What this runtime can do. See `Capabilities` in ../catalog.ts. */
export const apple = {
  features: [
    "openNetwork",
    "networks",
    "ports",
    "images",
    "dockerfile",
    "mounts",
    "resume",
    "memory",
    "cpus",
    "maxProcesses",
  ],
  advice: {
    isolation: "Each of its sandboxes is a virtual machine already. Leave the option out.",
    forward: "A forwarded port passes the gateway, which this runtime lacks. Use the docker runtime.",
  },
  platform: "darwin",
  notice: "Naming the apple runtime is deprecated: auto picks it on a Mac that has `container`.",
} as const;
