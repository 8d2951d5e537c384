import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import net from "node:net";
import tls from "node:tls";
import { describe, expect, it, onTestFinished } from "vitest";
import { noProxyMatcher } from "../../gateway/outbound/parent-proxy.js";
import { parseTarget } from "../../gateway/policy/index.js";
import { dial as dialOnce } from "../../src/host/loopback.js";
import { describeUnless, lacksProgram } from "../support/needs.js";
import { start } from "../support/process.js";
import { writeFiles } from "../support/scratch.js";
import {
  certificate,
  describeGateway,
  exchange,
  fetchOver,
  get,
  httpOrigin,
  listen,
  newAddress,
  newCertificate,
  secure,
  startParent,
  startRig,
} from "./rig.js";

const unresolved = { "*": [] };
const through = (url, settings = {}) =>
  startRig({ addresses: unresolved, upstreamProxy: { url, noProxy: [] }, ...settings });

describeGateway("a parent proxy", () => {
  const rules = ["allowed.test:2222"];

  it("is asked for the name, with its password, and what follows its reply is kept", async () => {
    const parent = await startParent();
    const rig = await through(`http://me:p%40ss@127.0.0.1:${parent.port}`, { rules });
    expect(await exchange((await rig.tunnel("allowed.test:2222")).socket, "ping")).toBe("banner ping");
    expect((await rig.tunnel("denied.test:2222")).status).toBe(403);
    expect(parent.heads).toEqual([
      expect.stringMatching(`^CONNECT allowed.test:2222 .*\\r\\n.*\\r\\nProxy-Authorization: Basic ${btoa("me:p@ss")}`),
    ]);
    await expect.poll(rig.closes).toMatchObject([{ bytesUp: 4 }]);
  });

  it("is spoken to over TLS only when its certificate holds", async () => {
    for (const [keys, status] of [
      [certificate, 200],
      [newCertificate(), 502],
    ]) {
      const parent = await startParent((serve) => tls.createServer(keys, serve));
      const rig = await through(`https://me:pass@localhost:${parent.port}`, { rules });
      expect((await rig.tunnel("allowed.test:2222")).status).toBe(status);
      expect(parent.heads).toHaveLength(status === 200 ? 1 : 0);
    }
  });

  it("may be SOCKS 5 with a login", async () => {
    const seen = [];
    const socks = net.createServer({ allowHalfOpen: true }, async (socket) => {
      for (const reply of ["\x05\x02", "\x01\x00", "\x05\0\0\x01\0\0\0\0\0\0banner "]) {
        seen.push(String((await once(socket, "data"))[0]));
        socket.write(reply);
      }
      socket.pipe(socket);
    });
    const rig = await through(`socks5://me:secret@127.0.0.1:${await listen(socks, "127.0.0.1", 0)}`, { rules });
    expect(await exchange((await rig.tunnel("allowed.test:2222")).socket, "ping")).toBe("banner ping");
    expect(seen.slice(1)).toEqual(["\x01\x02me\x06secret", expect.stringContaining("allowed.test")]);
  });

  it.each(["http", "socks5"])("that stays silent over %s is a 504", async (scheme) => {
    const port = await listen(net.createServer(), "127.0.0.1", 0);
    const rig = await through(`${scheme}://127.0.0.1:${port}`, { rules, options: { limits: { dialMs: 100 } } });
    expect((await rig.tunnel("allowed.test:2222")).status).toBe(504);
  });

  it("is not asked for a name that leads somewhere forbidden here", async () => {
    const parent = await startParent();
    const rig = await through(`http://127.0.0.1:${parent.port}`, {
      rules,
      addresses: { "*": ["origin", newAddress()] },
    });
    expect((await rig.tunnel("allowed.test:2222")).head).toContain("reserved-address");
    expect(parent.heads).toEqual([]);
  });

  it("is used after one wait for a resolver that never answers", async () => {
    const [parent, lookups] = [await startParent(), []];
    const options = { resolver: (host) => new Promise(() => lookups.push(host)), limits: { optionalLookupMs: 50 } };
    const rig = await through(`http://127.0.0.1:${parent.port}`, { rules: [".allowed.test"], options });
    for (const name of ["a", "b", "c"]) expect((await rig.tunnel(`${name}.allowed.test:443`)).status).toBe(200);
    expect(lookups).toEqual(["a.allowed.test"]);
  });

  it("is bypassed for NO_PROXY", async () => {
    const parent = await startParent();
    const rig = await startRig({
      rules,
      upstreamProxy: { url: `http://127.0.0.1:${parent.port}`, noProxy: ["allowed.test"] },
    });
    await rig.tcpOrigin(2222, (socket) => socket.end("direct"));
    expect(await exchange((await rig.tunnel("allowed.test:2222")).socket, "")).toBe("direct");
  });

  describeUnless(lacksProgram("squid"), "that is Squid, with a password and its default ports", () => {
    async function startSquid(origin) {
      // Outside the scratch folder, which Squid cannot enter once it has given up root.
      const folder = mkdtempSync("/tmp/harness-squid-");
      chmodSync(folder, 0o755);
      const address = newAddress();
      writeFiles(folder, {
        hosts: `${origin} allowed.test\n`,
        passwords: `me:${execFileSync("openssl", ["passwd", "-apr1", "hunter2"])}`,
        "squid.conf": [
          `http_port ${address}:3129`,
          `hosts_file ${folder}/hosts`,
          `auth_param basic program /usr/lib/squid/basic_ncsa_auth ${folder}/passwords`,
          ...["acl SSL_ports port 443", "acl known proxy_auth REQUIRED"],
          ...["http_access deny CONNECT !SSL_ports", "http_access allow known"],
          ...["pid_filename none", "access_log none", "cache_log /dev/null", "pinger_enable off"],
          ...["visible_hostname parent.test", "dns_nameservers 127.0.0.1", ""],
        ].join("\n"),
      });
      const squid = start(["squid", "-N", "-n", `test${process.pid}`, "-f", `${folder}/squid.conf`]);
      onTestFinished(() => squid.stop("SIGKILL").then(() => rmSync(folder, { recursive: true })));
      const dialMachine = (port) => dialOnce(address, port);
      await expect.poll(() => dialMachine(3129).then((socket) => socket.destroy()), { timeout: 60_000 }).toBeTruthy();
      return { dialMachine };
    }

    it("carries TLS, secrets and plain HTTP, and its password never shows", async () => {
      const origin = newAddress();
      const supervisor = await startSquid(origin);
      const [secured, plain] = [await httpOrigin(origin, 443), await httpOrigin(origin, 80)];
      const secrets = [{ name: "KEY", value: "real", placeholder: "fake", hosts: ["allowed.test"] }];
      const settings = { rules: ["allowed.test", "allowed.test:80", "allowed.test:8080"], supervisor, secrets };
      const rig = await through("http://me:hunter2@127.0.0.1:3129", settings);
      const opened = await secure(
        (await rig.tunnel("allowed.test:443")).socket,
        "allowed.test",
        rig.gateway.caCertificate,
      );
      expect(await fetchOver(opened, "/", "allowed.test", "X-Api-Key: fake\r\n")).toContain("hello");
      expect(await rig.proxy(get("http://allowed.test/", "allowed.test"))).toContain("hello");
      expect(await fetchOver((await rig.tunnel("allowed.test:80")).socket, "/", "allowed.test")).toContain("hello");
      expect(secured.requests[0].headers["x-api-key"]).toBe("real");

      const wrong = await through("http://me:hunter3@127.0.0.1:3129", { ...settings, secrets: [] });
      const failures = [
        await rig.proxy(get("http://allowed.test:8080/", "allowed.test:8080")),
        await wrong.proxy(get("http://allowed.test/", "allowed.test")),
        (await wrong.tunnel("allowed.test:443")).head,
      ];
      expect(failures.map((text) => /^HTTP\/1.1 502 .*answered (\d+)/.exec(text)?.[1])).toEqual(["503", "407", "407"]);
      const visible = JSON.stringify([failures, rig.records, wrong.records, secured.requests, plain.requests]);
      expect(visible).not.toMatch(new RegExp(`hunter|${btoa("me:hunter")}`));
    });
  });
});

describe("NO_PROXY", () => {
  it.each([
    ["*", "a.test:443", true],
    [" Corp.Test ", "git.corp.test:443", true],
    [".corp.test", "corp.test:443", true],
    ["*.corp.test", "git.corp.test:443", true],
    ["corp.test", "notcorp.test:443", false],
    ["corp.test:8443", "corp.test:443", false],
    ["corp.test:8443", "corp.test:8443", true],
    ["10.0.0.0/8", "10.1.2.3:443", true],
    ["10.0.0.0/99", "10.1.2.3:443", false],
    ["2.3", "10.1.2.3:443", false],
    ["[2001:db8::1]:443", "[2001:db8:0::1]:443", true],
    ["2001:db8::/32", "[2001:db8::1]:443", true],
    ["", "a.test:443", false],
  ])("%j covers %s: %s", (entry, target, covered) => {
    expect(noProxyMatcher([entry])(parseTarget(target))).toBe(covered);
  });
});
