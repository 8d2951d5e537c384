// The least that Node's own HTTPS server and client can do to pass a request on: no CONNECT, check, filter or log.
import { readFileSync } from "node:fs";
import { Agent, createServer, request } from "node:https";
import { createSecureContext } from "node:tls";

const { listen, origin, servername, folder } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const [leaf, ca] = ["leaf.pem", "ca.pem"].map((name) => readFileSync(`${folder}/${name}`));
const [host, port] = origin.split(":");
const agent = new Agent({
  keepAlive: true,
  maxCachedSessions: 0,
  secureContext: createSecureContext({ ca }),
  servername,
});

createServer({ key: leaf, cert: leaf }, (incoming, response) => {
  const { method, url: path, headers } = incoming;
  const outgoing = request({ host, port, method, path, headers, agent }, (reply) => {
    reply.pipe(response.writeHead(reply.statusCode, reply.rawHeaders));
  });
  incoming.pipe(outgoing.on("error", () => response.destroy()));
}).listen(listen.split(":")[1], listen.split(":")[0]);
