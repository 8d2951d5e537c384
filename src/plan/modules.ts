/** What few runs need. The build makes each a file of its own, which the others never parse. */
export const PLAN_MODULES = {
  agents: () => import("../agents/in-run.js"),
  build: () => import("../images/project/facts.js"),
  userConfig: () => import("../spec/file/user-config.js"),
};
