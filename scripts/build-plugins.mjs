// Keeps libraries off the start-up path. The code that runs is the same as in the source.
import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";

/**
 * dockerode loads docker-modem with ssh2, gRPC for BuildKit, and tar-fs to pack a folder. The product gives it a
 * transport and archives of its own, and never asks for BuildKit, so they are left out.
 */
export const leanDockerode = {
  name: "lean-dockerode",
  setup(bundler) {
    bundler.onLoad({ filter: /(dockerode.lib.(session|buildkit)|docker-modem.lib.modem|tar-fs.index)\.js$/ }, () => ({
      contents: 'module.exports = function () { throw new Error("this part of dockerode is not in harness"); };',
    }));
  },
};

/** What the product takes from libraries that many runs never call: few lists have a pattern, and many runs no file. */
const LATE_EXPORTS = {
  diff: ["structuredPatch"],
  minimatch: ["Minimatch"],
  yaml: "Document isMap isNode isScalar isSeq LineCounter parse parseAllDocuments stringify visit".split(" "),
  "@exodus/bytes/encoding-lite.js": ["legacyHookDecode", "getBOMEncoding", "TextDecoder"],
};

function lateExport(library, name) {
  const call = `${/^[A-Z]/.test(name) ? "new " : ""}(require("${library}").${name})(...args)`;
  return `export function ${name}(...args) { return ${call}; }`;
}

export const loadedOnFirstUse = {
  name: "loaded-on-first-use",
  setup(bundler) {
    bundler.onResolve(
      { filter: new RegExp(`^(${Object.keys(LATE_EXPORTS).join("|")})$`) },
      ({ path, namespace, kind }) =>
        kind === "entry-point" || namespace === "late" ? undefined : { path, namespace: "late" },
    );
    bundler.onLoad({ filter: /./, namespace: "late" }, ({ path }) => ({
      contents: LATE_EXPORTS[path].map((name) => lateExport(path, name)).join("\n"),
    }));
  },
};

/** As source, the price data would be parsed by every gateway as it starts. Compressed, only a budget pays for it. */
export const packedPriceData = {
  name: "packed-price-data",
  setup(bundler) {
    bundler.onLoad({ filter: /genai-prices[\\/]dist[\\/]index\.js$/ }, ({ path }) => {
      const packed = gzipSync(readFileSync(path.replace(/js$/, "cjs"))).toString("base64");
      const contents = `import { gunzipSync } from "node:zlib";
        const library = {};
        new Function("exports", String(gunzipSync(Buffer.from("${packed}", "base64"))))(library);
        export const { calcPrice, findProvider } = library;`;
      return { contents };
    });
  },
};
