/** What few runs need. The build makes each a file of its own, which the others never parse. */
export const PLAN_MODULES = { userConfig: () => import("../spec/file/user-config.js") };
