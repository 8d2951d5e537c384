/** The build gives each of these a file of its own, so a run without a draft loads none of them. */
export const WORKSPACE_MODULES = {
  facts: () => import("./draft/facts.js"),
  use: () => import("./draft/use.js"),
  clone: () => import("./clone/use.js"),
  handle: () => import("./handle.js"),
};
