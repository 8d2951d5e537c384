/** What this runtime can do. See `Capabilities` in ../catalog.ts. */
export const kubernetes = {
  features: ["gateway", "images", "isolation", "cluster", "memory", "cpus"],
  advice: {
    dockerfile: "Build and push the image, and name it in spec.sandbox.image.",
    devcontainer: "Build and push it with `devcontainer build --push`, and name it in spec.sandbox.image.",
    hostTools: "Install them in the image.",
    mounts: "Bring them in with spec.source and spec.payloads.",
    resume: "A Job keeps no conversation. Leave it out.",
    keep: "For a sandbox that stays, use sandbox.restart: always.",
    ports: "The pod takes no connections. Use kubectl port-forward.",
    forward: "A pod has no way to this machine. Allow a service of the cluster by its name and port.",
    ask: "Use learn, or `harness allow` while the run is under way.",
    setup: "Install what is needed in the image.",
    maxProcesses: "A pod's spec has no such limit. Set podPidsLimit in the kubelet's configuration on each node.",
  },
} as const;
