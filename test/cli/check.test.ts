import { describe, expect, it } from "vitest";
import { Machine } from "../support/machine.js";

const check = (args: string[], files = {}) => new Machine({ files }).harness(["check", ...args]);
const rowsOf = (stdout: string) =>
  stdout
    .trimEnd()
    .split("\n")
    .map((line) => line.split(/ {2,}/));

describe("harness check", () => {
  it("adds up its lists, and exits 0 when every target is allowed", async () => {
    const args = ["--egress", "@list", "--egress", "b.test:80", "x.a.test", "http://B.test/page"];
    const { code, stdout, stderr } = await check(args, { list: "*.a.test\r\n" });
    expect(rowsOf(stdout)).toEqual([
      ["allow", "x.a.test:443", "listed", "the entry .a.test allows it"],
      ["allow", "b.test:80", "listed", "the entry b.test:80 allows it"],
    ]);
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  });

  it("exits 1 on a refusal, and names what would allow it", async () => {
    const { code, stdout } = await check(["--egress", "a.test", "a.test:22", "api.github.com", "::1", "a\x1b[2J"]);
    expect(rowsOf(stdout)).toEqual([
      ["deny", "a.test:22", "port-not-listed", expect.stringMatching(/add a\.test:22$/)],
      ["deny", "api.github.com:443", "not-listed", expect.stringMatching(/add api\.github\.com or preset:github$/)],
      ["deny", "[::1]:443", "reserved-address", expect.stringContaining("host.docker.internal")],
      ["deny", "a\\u{1b}[2J", "malformed", expect.any(String)],
    ]);
    expect(code).toBe(1);
  });

  it("exits 125 on a bad list, with file, line and fix", async () => {
    const { code, stdout, stderr } = await check(["--egress", "@list"], { list: "a.test\n*.com\n" });
    expect(stderr).toMatch(/list:2: .*"\*\.com".*\n.*\.example\.com/);
    expect({ code, stdout }).toEqual({ code: 125, stdout: "" });
  });

  it.each([
    [[]],
    [["--egress", ""]],
    [["--egress", "host.docker.internal", "--allow-request", "GET host.docker.internal:80/"]],
    [["--egress", "none", "--allow-request", "GET a.test/"]],
  ])("exits 125 given %j", async (args) => {
    expect(await check([...args, "a.test"])).toMatchObject({ code: 125, stdout: "" });
  });

  it("warns about valid entries that may surprise, and still exits 0", async () => {
    const list =
      ".amazonaws.com .github.io .me.github.io 0.0.0.0/0 localhost:1 a.test !a.test .db.test:5432 .w.test:80 npm";
    const { code, stdout } = await check(["--egress", list, "--json"]);
    expect(JSON.parse(stdout).findings.map(Object.values)).toEqual([
      ["warning", ".amazonaws.com", expect.stringContaining("strangers can own")],
      ["warning", ".github.io", expect.stringContaining("strangers can own")],
      ["warning", "npm", expect.stringContaining("preset:")],
      ["warning", "0.0.0.0/0", expect.stringContaining("strangers' hosts")],
      ["warning", "localhost:1", expect.stringContaining("host.docker.internal")],
      ["warning", "a.test", expect.stringContaining("no effect")],
      ["note", "0.0.0.0/0", expect.stringContaining("CONNECT")],
      ["note", ".db.test:5432", expect.stringContaining("CONNECT")],
    ]);
    expect(code).toBe(0);
  });

  it("expands auto from an env file", async () => {
    const { stdout } = await check(["--egress", "auto", "-e", ".env", "--json"], { ".env": "XAI_API_KEY=k\n" });
    expect(JSON.parse(stdout)).toEqual({
      rules: ["api.x.ai"],
      requestRules: [],
      localOnly: false,
      findings: [],
      targets: [],
    });
  });

  it("judges none as the machine and nothing else", async () => {
    const { stdout } = await check(["--egress", "none", "host.docker.internal:1234", "a.test", "--json"]);
    expect(JSON.parse(stdout).targets).toMatchObject([{ decision: "allow" }, { decision: "deny" }]);
  });

  it("judges method and path under a request rule, which a broader entry does not widen", async () => {
    const targets = ["https://a.test/in/x?key=1", "POST https://a.test/in/x", "a.test/in/../out", "a.test"];
    const { stdout } = await check(["--egress", "a.test", "--allow-request", "GET a.test/in/**", ...targets, "--json"]);
    expect(JSON.parse(stdout)).toMatchObject({
      findings: [{ level: "note", entry: "a.test" }],
      targets: [
        { decision: "allow", method: "GET", path: "/in/x", rule: "GET a.test/in/**" },
        { decision: "deny", method: "POST", reason: "request-not-listed" },
        { decision: "deny", reason: "ambiguous-path" },
        { decision: "allow", why: expect.stringContaining("only for the requests") },
      ],
    });
  });
});

describe("harness presets", () => {
  it("lists each preset, and prints one as a file that --egress reads", async () => {
    const machine = new Machine();
    const listed = JSON.parse((await machine.harness(["presets", "--json"])).stdout);
    const hosts = "github gitlab npm pypi crates go maven rubygems apt huggingface".split(" ");
    expect(listed.map(({ name }: { name: string }) => name)).toEqual(expect.arrayContaining(hosts));

    machine.write({ list: (await machine.harness(["presets", "pypi"])).stdout });
    const { stdout } = await machine.harness(["check", "--egress", "@list"]);
    expect(stdout).toBe("The list is valid: 2 entries.\n");
  });

  it("names the choices for an unknown one", async () => {
    const { code, stderr } = await new Machine().harness(["presets", "pip"]);
    expect(stderr).toMatch(/no preset named "pip"[\s\S]*pypi/);
    expect(code).toBe(125);
  });
});

it("names a preset in check's JSON as the entry to add", async () => {
  const { stdout } = await new Machine().harness(["check", "--egress", "a.test", "pypi.org", "--json"]);
  expect(JSON.parse(stdout).targets).toMatchObject([{ entry: "pypi.org", preset: "preset:pypi" }]);
});
