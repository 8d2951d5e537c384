/**
 * The boundary in a pod. The sandbox and its gateway share one network, so the rules tell them apart by uid. They hold
 * as long as the sandbox has neither the gateway's uid nor a capability, and they need no NetworkPolicy.
 */
import { POD_ADDRESS } from "../../../../gateway/protocol/pod.js";

export const GATEWAY_UID = 65532;
export const SANDBOX_UID = 1000;

/** A pod would take its own name, which is not known in time for `NO_PROXY`. */
export const HOSTNAME = "sandbox";

/** Replaces the pod's own file in the sandbox. It has no search list, which would turn one lookup into five. */
export const RESOLV_CONF = `nameserver ${POD_ADDRESS}\n`;

/**
 * A packet that matches neither uid rule has no owning socket. Two kinds are let out: the last packets of a TCP
 * connection that the gateway has closed, and the kernel's neighbour discovery. Established UDP flows are not, because
 * the sandbox could bind the same port. The first two lines make it safe to load the rules again.
 */
export const RULES = `add table inet harness
delete table inet harness
table inet harness {
  chain refuse {
    meta l4proto tcp reject with tcp reset
    reject
  }
  chain output {
    type filter hook output priority 0; policy drop;
    oif lo accept
    meta skuid ${GATEWAY_UID} accept
    meta skuid != ${GATEWAY_UID} goto refuse
    meta l4proto tcp ct state established accept
    icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-solicit } accept
  }
  chain input {
    type filter hook input priority 0; policy drop;
    iif lo accept
    ct state established,related accept
    icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-advert } accept
  }
}
`;

/**
 * A runtime class may bring a kernel that takes the rules and does not enforce them. So this sends one datagram, as the
 * sandbox's user, to the node's discard port. Where the rules hold, the kernel refuses that with EPERM.
 */
export const SEAL_CHECK = `const address = process.env.NODE_ADDRESS;
dgram.createSocket(net.isIPv6(address) ? "udp6" : "udp4").send("harness", 9, address, (error) => {
  if (error?.code === "EPERM") process.exit(0);
  console.error("This runtime class does not enforce the firewall rules that seal the sandbox.");
  process.exit(1);
});`;
