/** What few runs need. The build makes each a file of its own, which the others never parse. */
export const RUN_MODULES = {
  agents: () => import("../agents/in-run.js"),
  builtin: () => import("./builtin.js"),
  turn: () => import("../agents/acp/turn.js"),
};
