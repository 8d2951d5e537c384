// Serves the pages in a JSON file over HTTPS, choosing among a page's forms by Accept. Prints a line for each request.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http2 from "node:http2";
import { join } from "node:path";
import { gzipSync } from "node:zlib";

const [address, port, tlsFolder, pagesFile] = process.argv.slice(2);
const pages = JSON.parse(readFileSync(pagesFile, "utf8"));
const [key, cert] = ["key.pem", "cert.pem"].map((name) => readFileSync(join(tlsFolder, name)));

const server = http2.createSecureServer({ key, cert, allowHTTP1: true }, ({ method, url, headers }, response) => {
  const host = headers.host ?? headers[":authority"];
  console.log(JSON.stringify({ host, method, url }));
  const forms = pages[decodeURIComponent(url)] ?? [];
  const form = forms.find(({ type }) => headers.accept?.includes(type)) ?? forms.at(-1);
  if (!form) return response.writeHead(404).end();
  if (form.file) return response.writeHead(200, { "content-type": form.type }).end(readFileSync(form.file));
  const text = () => form.text.replaceAll("@HOST@", host);
  const zips = /gzip/.test(headers["accept-encoding"] ?? "");
  response.writeHead(200, { "content-type": form.type, etag: '"1"', ...(zips && { "content-encoding": "gzip" }) });
  if (!zips) return response.end(text());
  // A real registry has its pages compressed beforehand, and the benchmark must not time that.
  form.zipped ??= {};
  form.zipped[host] ??= gzipSync(text());
  response.end(form.zipped[host]);
});
await once(server.listen(port, address), "listening");
console.error("listening");
