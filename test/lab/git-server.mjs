// A git host: the real `git http-backend` behind a login, and an LFS store. As a program, it serves the folder in its
// first argument on spare.test with the password in its second, and prints its port and then each request.
import { spawn } from "node:child_process";
import { createReadStream, createWriteStream, existsSync, readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";

/** `storage` is the origin for LFS objects. Without one they lie beside the repository, as on GitLab and Gitea. */
export function gitHandler({ root, password, storage }) {
  return (request, response) => {
    const { pathname, search } = new URL(request.url, "https://any");
    const login = Buffer.from(request.headers.authorization?.slice("Basic ".length) ?? "", "base64").toString();
    const isSigned = storage !== undefined && search === "?signature=good";
    if (!isSigned && !login.endsWith(`:${password}`)) {
      return response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
    }
    const [, oid] = /\/lfs-store\/([0-9a-f]{64})$/.exec(pathname) ?? [];
    const serve = () => {
      if (oid) return transfer(join(root, oid), request, response);
      if (pathname.endsWith("/info/lfs/objects/batch")) return batch(root, storage, request, response);
      if (pathname.includes("/info/lfs/")) return response.writeHead(404).end();
      return backend(root, pathname, search, request, response);
    };
    Promise.resolve(serve()).catch(() => response.destroy());
  };
}

async function backend(root, pathname, search, request, response) {
  const { method, headers } = request;
  const env = {
    ...{ PATH: process.env.PATH, GIT_PROJECT_ROOT: root, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "someone" },
    ...{ REQUEST_METHOD: method, PATH_INFO: decodeURIComponent(pathname), QUERY_STRING: search.slice(1) },
    ...{ CONTENT_TYPE: headers["content-type"], HTTP_CONTENT_ENCODING: headers["content-encoding"] },
    HTTP_GIT_PROTOCOL: headers["git-protocol"],
  };
  const child = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "ignore"] });
  request.pipe(child.stdin).on("error", () => {});
  response.on("close", () => child.kill());
  let start = Buffer.alloc(0);
  for await (const chunk of child.stdout.iterator({ destroyOnReturn: false })) {
    start = Buffer.concat([start, chunk]);
    if (start.includes("\r\n\r\n")) break;
  }
  const end = start.indexOf("\r\n\r\n");
  const lines = start.toString("latin1", 0, end).split("\r\n");
  const { Status = "200", ...rest } = Object.fromEntries(lines.map((line) => line.split(": ")));
  response.writeHead(Number.parseInt(Status, 10), rest).write(start.subarray(end + 4));
  await pipeline(child.stdout, response);
}

async function batch(root, storage, request, response) {
  const { operation, objects } = await json(request);
  const { host, authorization } = request.headers;
  const folder = `${request.url.replace(/\/info\/lfs.*/, "")}/lfs-store`;
  const actionFor = (oid) =>
    storage
      ? { href: `${storage}${folder}/${oid}?signature=good` }
      : { href: `https://${host}${folder}/${oid}`, header: { Authorization: authorization } };
  const answers = objects.map(({ oid, size }) => {
    const isNeeded = operation === "download" || !existsSync(join(root, oid));
    return { oid, size, authenticated: true, actions: isNeeded ? { [operation]: actionFor(oid) } : undefined };
  });
  response.setHeader("content-type", "application/vnd.git-lfs+json").end(JSON.stringify({ objects: answers }));
}

async function transfer(file, request, response) {
  if (request.method === "GET") return pipeline(createReadStream(file), response);
  await pipeline(request, createWriteStream(file));
  response.end();
}

if (process.argv[1] === import.meta.filename) {
  const [root, password, state] = process.argv.slice(2);
  const keys = { key: readFileSync(`${state}/key.pem`), cert: readFileSync(`${state}/cert.pem`) };
  const server = createServer({ ...keys, requestTimeout: 0 }, gitHandler({ root, password }));
  server.on("request", ({ method, url }) => console.log(method, url));
  server.listen(0, "198.51.100.20", () => console.log(`port ${server.address().port}.`));
}
