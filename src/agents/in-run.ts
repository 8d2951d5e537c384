/** What a run needs only if it has an agent. The build makes this one file, so each agent's description loads once. */
export { stockAgent } from "./catalog.js";
export { gatherAgentFacts } from "./facts.js";
export { prepareAgent } from "./prepare.js";
export { AgentWatch } from "./watch.js";
