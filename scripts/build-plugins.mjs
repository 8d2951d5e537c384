// How libraries are changed as they are bundled.
import { readFileSync } from "node:fs";

/** The same functions, without the warning that they print from Node 24 on. */
const QUIET_URL = `
  const url = require("node:url");
  const parse = (text) => new url.Url().parse(text);
  module.exports = { ...url, parse, resolve: (from, to) => parse(from).resolveObject(parse(to)).format() };`;

export const leanDockerode = {
  name: "lean-dockerode",
  setup(bundler) {
    // It loads gRPC and ssh2 for BuildKit sessions and ssh:// engines. The product uses neither through it.
    bundler.onLoad({ filter: /(dockerode[\\/]lib[\\/](session|buildkit)|docker-modem[\\/]lib[\\/]ssh)\.js$/ }, () => ({
      contents: 'module.exports = () => { throw new Error("this transport is not part of harness"); };',
    }));
    // It would read DOCKER_HOST and the rest again, and throw on settings that the docker CLI and harness accept.
    bundler.onLoad({ filter: /docker-modem[\\/]lib[\\/]modem\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replaceAll("process.env", "({})"),
    }));
    bundler.onResolve({ filter: /^url$/ }, ({ path, importer }) =>
      importer.includes("docker-modem") ? { path, namespace: "quiet-url" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "quiet-url" }, () => ({ contents: QUIET_URL }));
  },
};

/** Few allowlists have a pattern that needs minimatch, and the log is first written once the sandbox is up. */
const STAND_INS = {
  minimatch: 'export function Minimatch(...args) { return new (require("minimatch").Minimatch)(...args); }',
  pino: 'export default { destination: (options) => require("pino").destination(options) };',
};

export const loadedOnFirstUse = {
  name: "loaded-on-first-use",
  setup(bundler) {
    bundler.onResolve({ filter: /^(minimatch|pino)$/ }, ({ path, namespace, kind }) =>
      kind === "entry-point" || namespace === "late" ? undefined : { path, namespace: "late" },
    );
    bundler.onLoad({ filter: /./, namespace: "late" }, ({ path }) => ({ contents: STAND_INS[path] }));
  },
};
