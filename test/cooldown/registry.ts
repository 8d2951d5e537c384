// A registry on the lab's internet. Each ecosystem has a package with an old release, and one that is three hours old.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ADDRESSES, CHECKOUT, labFile, onInternet } from "../support/lab.js";
import { outputOf, type Running, start } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";

export const [OLD, YOUNG] = ["1.0.0", "1.1.0"];
const VERSIONS = [OLD, YOUNG];
const dateOf = (version: string) => new Date(Date.now() - (version === OLD ? 30 * 24 : 3.5) * 36e5).toISOString();

const PACK = `for v in ${VERSIONS.join(" ")}; do (
  cd $v && tar czf greeter.tgz package && tar czf greeter.crate greeter-$v
  python3 -m zipfile -c greeter.whl greeter.py greeter-$v.dist-info
) done`;

function sourcesOf(version: string) {
  const info = `greeter-${version}.dist-info`;
  return Object.entries({
    "package/package.json": JSON.stringify({ name: "@lab/greeter", version }),
    "greeter.py": `print("${version}")\n`,
    [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: greeter\nVersion: ${version}\n`,
    [`${info}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    [`${info}/RECORD`]: "",
    [`greeter-${version}/Cargo.toml`]: `[package]\nname = "greeter"\nversion = "${version}"\nedition = "2021"\n`,
    [`greeter-${version}/src/lib.rs`]: "",
  }).map(([name, text]) => [`${version}/${name}`, text]);
}

/** As on the public registries, the abbreviated npm document and the HTML page have no dates. */
function pagesOf(root: string) {
  const digest = (file: string, algorithm: string, encoding: "hex" | "base64") =>
    createHash(algorithm)
      .update(readFileSync(join(root, file)))
      .digest(encoding);
  const byVersion = (value: (version: string) => unknown) => Object.fromEntries(VERSIONS.map((it) => [it, value(it)]));
  const json = (type: string, value: unknown) => ({ type, text: JSON.stringify(value) });
  const paths = (version: string) => ({
    tgz: `/npm/@lab/greeter/-/greeter-${version}.tgz`,
    whl: `/files/greeter-${version}-py3-none-any.whl`,
    crate: `/dl/greeter/${version}/download`,
  });
  const versions = byVersion((version) => {
    const integrity = `sha512-${digest(`${version}/greeter.tgz`, "sha512", "base64")}`;
    return { name: "@lab/greeter", version, dist: { tarball: `https://@HOST@${paths(version).tgz}`, integrity } };
  });
  const abbreviated = { name: "@lab/greeter", "dist-tags": { latest: YOUNG }, versions };
  const files = VERSIONS.map((version) => ({
    filename: paths(version).whl.slice("/files/".length),
    url: `https://@HOST@${paths(version).whl}`,
    hashes: { sha256: digest(`${version}/greeter.whl`, "sha256", "hex") },
    "upload-time": dateOf(version),
  }));
  const crates = VERSIONS.map((vers) => {
    const cksum = digest(`${vers}/greeter.crate`, "sha256", "hex");
    const pubtime = dateOf(vers).replace(/\.\d+/, "");
    return JSON.stringify({ name: "greeter", vers, deps: [], cksum, features: {}, yanked: false, pubtime });
  });
  const downloads = VERSIONS.flatMap((version) =>
    Object.entries(paths(version)).map(([ending, path]) => [
      path,
      [{ type: "application/octet-stream", file: join(root, version, `greeter.${ending}`) }],
    ]),
  );
  return {
    ...Object.fromEntries(downloads),
    "/npm/@lab/greeter": [
      json("application/vnd.npm.install-v1+json", abbreviated),
      json("application/json", { ...abbreviated, time: byVersion(dateOf) }),
    ],
    "/simple/greeter/": [
      json("application/vnd.pypi.simple.v1+json", { meta: { "api-version": "1.0" }, name: "greeter", files }),
      { type: "text/html", text: files.map(({ url, filename }) => `<a href="${url}">${filename}</a>`).join("") },
    ],
    "/crates/config.json": [json("application/json", { dl: "https://@HOST@/dl" })],
    "/crates/gr/ee/greeter": [{ type: "text/plain", text: `${crates.join("\n")}\n` }],
  };
}

/** `pages` maps a path to its forms: each has a `type`, and a `file` or a `text` in which @HOST@ stands for the host. */
export async function servePages(port: number, pages: object): Promise<Running> {
  const file = join(scratchFolder({ "pages.json": JSON.stringify(pages) }), "pages.json");
  const program = [process.execPath, join(CHECKOUT, "test/cooldown/registry-server.mjs")];
  const server = start(onInternet([...program, ADDRESSES.spare, `${port}`, labFile(""), file]));
  await server.waitFor("listening");
  return server;
}

export type Registry = Awaited<ReturnType<typeof startRegistry>>;

/** It answers under every name below spare.test, so that each test can have a host of its own. */
export async function startRegistry(port: number) {
  const root = scratchFolder(Object.fromEntries(VERSIONS.flatMap(sourcesOf)));
  await outputOf(["sh", "-ec", PACK], { cwd: root, env: { PATH: "/usr/bin:/bin" } });
  const server = await servePages(port, pagesOf(root));
  return {
    hostFor: (use: string) => `${use}.spare.test:${port}`,
    /** As `METHOD PATH`. */
    requestsTo: (host: string): string[] =>
      server.output.stdout
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line))
        .filter((request) => request.host === host)
        .map(({ method, url }) => `${method} ${url}`),
    stop: () => server.stop(),
  };
}

/** The files in a user's home that name the registry at `host`. */
export function configurationFor(host: string) {
  return {
    ".npmrc": `registry=https://${host}/npm/\n`,
    ".config/pip/pip.conf": `[global]\nindex-url = https://${host}/simple\n`,
    ".cargo/config.toml": `[registries.lab]\nindex = "sparse+https://${host}/crates/"\n`,
  };
}

/** What a client must show when it is pinned to the young release. */
export const REFUSAL = new RegExp(`greeter ${YOUNG} is 3 hours old, .*--cooldown-except (@lab/)?greeter`);
