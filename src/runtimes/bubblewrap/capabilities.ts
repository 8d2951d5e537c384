/** What this runtime can do. See `Capabilities` in ../catalog.ts. */
export const bubblewrap = {
  features: ["gateway", "ports", "ask", "mounts", "setup", "resume", "sessions"],
  platform: "linux",
} as const;
