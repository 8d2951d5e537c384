// The cooldown filter in a real gateway, before one host that holds a registry of each ecosystem.
import { posix } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, it } from "vitest";
import { CLOSE, describeGateway, dial, get, readToEnd, startRig } from "../gateway/rig.js";
import { damaged, RUNS } from "./fuzz.js";

const HOST = "allowed.test";
const [OLD, YOUNG] = ["2020-01-01T00:00:00Z", new Date().toISOString()];
const url = (path) => `http://${HOST}${path}`;
const YOUNG_FILES = [
  "/npm/@lab/app/-/app-2.0.0.tgz",
  "/files/app-1.0-cp313-none-any.whl",
  "/dl/app/2.0.0/download",
  "/npm/undated/-/undated-1.0.0.tgz",
];
const OLD_FILES = ["/npm/@lab/app/-/app-1.0.0.tgz", "/files/app-1.0.tar.gz", "/dl/app/1.0.0/download"];

/** 129 MiB, as that many gzip members. */
const HUGE = Buffer.concat(Array(129).fill(gzipSync(Buffer.alloc(2 ** 20))));

const PAGES = {
  "/npm/@lab/app": {
    "dist-tags": { latest: "2.0.0" },
    versions: { "1.0.0": {}, "2.0.0": {} },
    time: { "1.0.0": OLD, "2.0.0": YOUNG },
  },
  "/npm/@lab/app/1.0.0": { version: "1.0.0" },
  "/npm/undated": { versions: { "1.0.0": {} } },
  // An old package whose versions claim the files of young ones.
  "/npm/lender": {
    versions: Object.fromEntries(YOUNG_FILES.map((path, index) => [index, { dist: { tarball: url(path) } }])),
    time: Object.fromEntries(YOUNG_FILES.map((_, index) => [index, OLD])),
  },
  "/npm/broken": "{",
  "/simple/app": {
    files: [
      { filename: "app-1.0.tar.gz", url: "../../files/app-1.0.tar.gz", "upload-time": OLD },
      { filename: "app-1.0-cp313-none-any.whl", url: url(YOUNG_FILES[1]), "upload-time": YOUNG },
      { filename: "app-3.0.tar.gz", url: "https://other.test/app-3.0.tar.gz", "upload-time": YOUNG },
    ],
  },
  "/simple/html": "<a href='/files/html-1.0.tar.gz'>",
  "/crates/config.json": { dl: url("/dl") },
  "/crates/3/a/app": [
    JSON.stringify({ name: "app", vers: "1.0.0", pubtime: OLD }),
    JSON.stringify({ name: "app", vers: "2.0.0", pubtime: YOUNG }),
  ].join("\n"),
  ...Object.fromEntries(OLD_FILES.map((path) => [path, "old file"])),
  ...Object.fromEntries(YOUNG_FILES.map((path) => [path, "young file"])),
};

/** Reads a path as loosely as any server might. */
function pageAt(path) {
  const decoded = decodeURIComponent(path.replace(/\?.*|;[^/]*/g, ""));
  return PAGES[
    posix
      .normalize(decoded.replaceAll("\\", "/"))
      .replace(/[/.]+$/, "")
      .toLowerCase()
  ];
}

async function start(except = []) {
  const hosts = [`${HOST}:80`];
  const folders = Object.entries({ npm: "/npm/", pypi: "/simple/", crates: "/crates/" });
  const registries = folders.map(([ecosystem, folder]) => ({ ecosystem, hosts, index: url(folder) }));
  const cooldown = { hosts, duration: "7d", minimumAgeMs: 7 * 864e5, except, registries };
  const rig = await startRig({ rules: hosts, filters: { cooldown }, options: { limits: { refusalBurst: 1e9 } } });
  const { requests } = await rig.httpOrigin(80, ({ url: path }, response) => {
    if (path.startsWith("/npm/huge")) return response.setHeader("content-encoding", "gzip").end(HUGE);
    const page = pageAt(path);
    response.statusCode = path === "/npm/busy" ? 503 : page ? 200 : 404;
    response.end(typeof page === "object" ? JSON.stringify(page) : page);
  });
  async function ask(path, headers = "", method = "GET") {
    const socket = dial(rig.address, 3128);
    socket.write(get(url(path), HOST, headers + CLOSE).replace("GET", method));
    const reply = String(await readToEnd(socket));
    socket.destroy();
    return reply;
  }
  const outcome = async (...request) => {
    const reply = await ask(...request);
    return /x-harness-reason: (.*)/i.exec(reply)?.[1] ?? reply.split(" ")[1];
  };
  return { ask, outcome, requests, paths: () => requests.map((request) => request.url) };
}

describeGateway("--cooldown", () => {
  it("fetches a package's index once for all its files, with the client's login", async () => {
    const { outcome, requests } = await start();
    const paths = [OLD_FILES[0], YOUNG_FILES[0], OLD_FILES[0].replace("b/a", "b%2Fa")];
    const outcomes = await Promise.all(paths.map((path) => outcome(path, "Authorization: Bearer t\r\n")));
    expect(outcomes).toEqual(["200", "young-release", "200"]);
    expect(requests).toHaveLength(3);
    expect(requests[0]).toMatchObject({ url: "/npm/@lab%2fapp", headers: { authorization: "Bearer t" } });
  });

  it("refuses what it cannot date or does not know, and every write but an audit", async () => {
    const { ask, outcome, paths } = await start();
    const expected = {
      "/npm/undated": "undated-release",
      "/npm/undated/-/undated-1.0.0.tgz": "undated-release",
      "/npm/broken": "unreadable-body",
      "/npm/broken/-/broken-1.0.0.tgz": "undated-release",
      "/simple/html/": "unreadable-body",
      "/second-npm/@lab/app/-/app-1.0.0.tgz": "undated-release",
      "/npm/@lab/app/-/app-2.0.0.tgz/@lab/app/-/app-1.0.0.tgz": "undated-release",
      "/second-dl/app/1.0.0/download": "undated-release",
      "/npm/@lab/app/-/app-1.0.0.tgz?version=2": "unknown-registry-path",
      "/npm/@lab/app/2.0.0": "young-release",
      "/files/app-1.0-cp313-none-any.whl.metadata": "young-release",
      "/maven/app.jar": "unknown-registry-path",
      "/npm/x/../busy": "ambiguous-path",
      "/npm/missing": "404",
    };
    for (const [path, reason] of Object.entries(expected)) expect(await outcome(path), path).toBe(reason);
    expect(await ask("/npm/busy/-/busy-1.0.0.tgz")).toMatch(/^HTTP\/1.1 503 .*undated-release/);
    expect(paths().filter((path) => /\.tgz|\.whl|download|jar/.test(path))).toEqual([]);

    for (const method of ["PUT", "POST", "DELETE"]) {
      expect(await outcome("/npm/@lab%2fapp", "", method)).toBe("registry-read-only");
    }
    expect(await outcome("/npm/-/npm/v1/security/advisories/bulk", "", "POST")).toBe("404");
  });

  it("asks for the whole index, resolves a tag itself, and marks only a file whose download it sees", async () => {
    const { ask, requests } = await start();
    expect(await ask("/npm/@lab%2fapp", 'If-None-Match: "1"\r\nRange: bytes=9-\r\n')).not.toContain("2.0.0");
    expect(Object.keys(requests[0].headers).filter((name) => /^(if-|range)/.test(name))).toEqual([]);
    expect(await ask("/npm/@lab/app/latest")).toContain('{"version":"1.0.0"}');
    expect(await ask("/crates/3/a/app")).not.toContain("2.0.0");
    expect(await ask("/simple/app/")).not.toMatch(/cp313|3\.0/);
    const forPip = await ask("/simple/app/", "User-Agent: pip/24\r\n");
    expect(forPip).toMatch(/cp313.*data-yanked=".*--cooldown-except app"/);
    expect(forPip).not.toContain("other.test");
  });

  it("needs no date for an excepted package, and does not take another ecosystem's file for it", async () => {
    const { outcome } = await start(["html", "undated", "npm:app"]);
    for (const path of ["/simple/html/", "/npm/undated", YOUNG_FILES[3]]) expect(await outcome(path)).toBe("200");
    for (const path of YOUNG_FILES.slice(0, 3)) expect(await outcome(path)).toBe("young-release");
  });

  it("passes an index that is too large only for an excepted package", async () => {
    const { outcome } = await start(["huge-own"]);
    expect([await outcome("/npm/huge"), await outcome("/npm/huge-own")]).toEqual(["body-too-large", "200"]);
  });

  it("never asks the registry for a young file, however its path is spelled", async () => {
    const { outcome, paths } = await start();
    for (const path of [...OLD_FILES, "/npm/lender"]) expect(await outcome(path)).toBe("200");
    const property = fc.asyncProperty(damaged(...YOUNG_FILES), async (path) => {
      expect(await outcome(`/${path.slice(1)}`)).not.toMatch(/filter-failed|^5/);
    });
    await fc.assert(property, RUNS);
    expect(paths().filter((path) => pageAt(path) === "young file")).toEqual([]);
  });
});
