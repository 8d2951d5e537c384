import { expect, it } from "vitest";
import { parsePublishedPort, parseUploadLimits, readUpstreamProxy } from "../../src/plan/input/egress.js";
import { parseDuration, parseSize } from "../../src/spec/quantities.js";

it.each([
  ["90", 90_000],
  ["1.5s", 1500],
  ["250ms", 250],
  ["1h 30M", 5_400_000],
  ["30d", 2_592_000_000],
])("reads the duration %s", (text, ms) => expect(parseDuration(text)).toBe(ms));

it.each(["", "m", "-1s", "1x", "1s2", "1.2.3"])("refuses the duration %j", (text) => {
  expect(() => parseDuration(text)).toThrow(/not a length of time/);
});

it.each([
  ["0", 0],
  ["500", 500],
  ["2k", 2000],
  ["10 MB", 10_000_000],
  ["1.5GiB", 1_610_612_736],
])("reads the size %s", (text, bytes) => expect(parseSize(text)).toBe(bytes));

it("keeps the smaller of two caps on the same thing", () => {
  expect(parseUploadLimits(["2MB", "1MB", "API.example.com=1kB", "api.example.com.=5kB"])).toEqual({
    total: 1_000_000,
    perHost: { "api.example.com": 1000 },
  });
});

it.each([
  ["8080:80", { hostAddress: undefined, hostPort: 8080, sandboxPort: 80, protocol: "tcp" }],
  ["127.0.0.1:53:53/UDP", { hostAddress: "127.0.0.1", protocol: "udp" }],
  ["[::1]:8080:80", { hostAddress: "::1", hostPort: 8080 }],
])("reads the port %s", (text, port) => expect(parsePublishedPort(text)).toMatchObject(port));

it("takes the parent proxy from the host's variables, unless a flag says otherwise", () => {
  const env = { https_proxy: "proxy.corp:8080", no_proxy: "localhost, .corp" };
  expect(readUpstreamProxy(undefined, env)).toEqual({ url: "http://proxy.corp:8080", noProxy: ["localhost", ".corp"] });
  expect(readUpstreamProxy("socks5://other:1080", env)?.url).toBe("socks5://other:1080");
  expect(readUpstreamProxy("none", env)).toBeUndefined();
});
