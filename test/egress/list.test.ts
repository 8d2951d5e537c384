import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { entryFor } from "../../gateway/policy/index.js";
import { readEgress, readRequestRules } from "../../src/egress/list.js";
import { type Files, scratchFolder } from "../support/scratch.js";

function read(values: string[], files: Files = {}, { env = {}, variables = {} } = {}) {
  const cwd = scratchFolder(files);
  const home = join(cwd, "home");
  return { cwd, home, list: readEgress(values, { cwd, env: { HOME: home, ...env }, variables }) };
}

describe("a list file", () => {
  const clean = "api.example.com\n.example.org\n!up.example.org\n";
  const utf16 = Buffer.from(`\ufeff${clean}`, "utf16le");

  it.each([
    ["a byte order mark and CRLF", `\ufeff${clean.replaceAll("\n", "\r\n")}`],
    ["UTF-16", utf16],
    ["big-endian UTF-16", Buffer.from(utf16).swap16()],
    ["comments and stray spaces", "# a, b\n\n\t api.example.com # c\n\u00a0.example.org#d\n!up.example.org\u200b "],
    ["commas, capitals and repeats", "API.EXAMPLE.COM, *.Example.org.,api.example.com:443,\n!up.example.org"],
    ["bullets", "- api.example.com\n  - .example.org\n- !up.example.org"],
    ["a Latin-1 comment", Buffer.from(`# café\n${clean}`, "latin1")],
    ["pasted URLs", "https://api.example.com/\nhttps://*.example.org\n!https://up.example.org/"],
  ])("with %s reads as a clean one", async (_, content) => {
    const { rules } = await read(["@list"], { list: content }).list;
    expect(rules).toEqual(["api.example.com", ".example.org", "!up.example.org"]);
  });

  it("may include others, relative to itself, and all are reported", async () => {
    const files = { "my lists/a": "a.test @b", "my lists/b": "b.test @a @~/c", "home/c": "c.test" };
    const { cwd, list } = read(["@my lists/a", "d.test"], files);
    const paths = Object.keys(files).map((file) => join(cwd, file));
    expect(await list).toMatchObject({
      rules: ["a.test", "b.test", "c.test", "d.test"],
      files: paths,
      listFiles: paths,
    });
  });

  it.each(["allowlist.txt", "Hosts.LIST", "cfg/allow.conf", "./hosts", "../hosts", "~/hosts", "/etc/hosts"])(
    "that is named as %s is refused, with the @ that it lacks",
    async (path) => {
      await expect(read([path]).list).rejects.toMatchObject({ fix: expect.stringContaining(`write @${path}.`) });
    },
  );

  it("is not seen in such a host with a port, which is how advice and logs write it", async () => {
    expect((await read([entryFor("wiki.conf")]).list).rules).toEqual(["wiki.conf:443"]);
  });

  it("with no entries allows nothing, and says so", async () => {
    const list = await read(["@list"], { list: "# later\n" }).list;
    expect(list).toMatchObject({ rules: [], localOnly: false, warnings: [expect.stringContaining("allows nothing")] });
  });

  it("is refused with file, line and fix", async () => {
    await expect(read(["@list"], { list: "a.test\r\n\r\nb.test 127.1" }).list).rejects.toMatchObject({
      code: "invalid-input",
      message: expect.stringMatching(/list:3: The allowlist entry "127\.1"/),
      fix: expect.stringContaining("four decimal numbers"),
    });
  });

  it.each([
    ["Squid", "acl bad dstdomain .denied.test\nhttp_access deny bad"],
    ["a hosts file", "0.0.0.0 denied.test"],
    ["a hosts file", "127.0.0.1\tdenied.test www.denied.test # ads"],
    ["a hosts file", ":: denied.test"],
    ["Apache", "Deny from denied.test"],
    ["nginx", "deny 203.0.113.9;"],
    ["Postfix", "denied.test REJECT"],
    ["Clash", "DOMAIN-SUFFIX,denied.test,REJECT"],
    ["iptables", "-A OUTPUT -d denied.test -j DROP"],
    ["ufw", "ufw deny out to 203.0.113.9"],
    ["dnsmasq", "address=/denied.test/"],
    ["Unbound", 'local-zone: "denied.test" always_nxdomain'],
    ["a response policy zone", "denied.test CNAME ."],
    ["Adblock", "||denied.test^"],
    ["Privoxy", "{+block}\ndenied.test"],
    ["an INI file", "[deny]\ndenied.test"],
    ["YAML", "deny:\n  - denied.test"],
    ["a spreadsheet", "denied.test,FALSE"],
    ["a heading", "Blocked\ndenied.test"],
    ["prose", ".example.org except denied.example.org"],
    ["a minus", ".example.org -denied.example.org"],
    ...["//", ";", "--", "REM"].map((mark) => ["a comment", `${mark} denied.test`]),
  ])("in the syntax of %s is refused at its line: %j", async (_, text) => {
    await expect(read(["@list"], { list: `a.test b.test\n${text}\n` }).list).rejects.toThrow(/list:2: /);
  });

  it("may still name such a host, with a port or a comma", async () => {
    const list = `${entryFor("deny")} ${entryFor("-x.test")}\n127.0.0.1, a.test\n10.0.0.1 b.test db:443`;
    expect(await read(["@list"], { list }).list).toMatchObject({
      rules: ["deny:443", "-x.test:443", "127.0.0.1", "a.test", "10.0.0.1", "b.test", "db"],
      warnings: [],
    });
  });

  it("says that the words of a title are read as hosts", async () => {
    const { warnings } = await read(["@list"], { list: "\nOur usual hosts\na.test" }).list;
    expect(warnings).toEqual([expect.stringContaining('list:2: "Our" is read as a host to allow, and so are 2 more')]);
  });

  it("is refused past 16 MB", async () => {
    await expect(read(["@list"], { list: "a.test\n".repeat(2_400_000) }).list).rejects.toThrow("larger than 16 MB");
  });
});

describe("a list", () => {
  it.each([
    ["", "empty list"],
    [" , ", "empty list"],
    ["@absent", "no such file"],
    ["@", "names no file"],
    ["! a.test", "names no host"],
    ["preset:../package", "no such preset"],
    ...["*.com", ".co.uk", "*example.com", "a.*.com", ".ck", ".рф"].map((entry) => [entry, "anyone can register"]),
    ["none,a.test", "none starts no gateway"],
    ["none !host.docker.internal:22", "none starts no gateway"],
    ["host.docker.internal !host.docker.internal:22", "could not be enforced"],
  ])("%j is refused: %s", async (value, cause) => {
    await expect(read([value]).list).rejects.toThrow(cause);
  });

  it.each([".amazonaws.com", ".github.io", ".corp", "!.com", ".example.co.uk"])("may hold %s", async (entry) => {
    expect((await read([entry]).list).rules).toEqual([entry]);
  });

  it.each(["https://me:hunter2@a.test", "https://me:a/hunter2@a.test", "a.test/?key=hunter2", "API_KEY=hunter2"])(
    "does not repeat the secret in %s",
    async (entry) => {
      const error = await read([entry]).list.catch((caught) => caught);
      expect(error.code).toBe("invalid-input");
      expect(error.message + error.fix).not.toContain("hunter2");
    },
  );

  it("puts no control character from an entry in its error", async () => {
    await expect(read(["a\x1b[2J.test"]).list).rejects.toThrow('"a\\u{1b}[2J.test"');
  });

  it("may join none with ports of the machine", async () => {
    const list = await read(["None", "host.docker.internal:5432"]).list;
    expect(list).toMatchObject({ localOnly: true, rules: ["host.docker.internal:5432"] });
  });

  it("expands auto from the env files, not from the host's environment", async () => {
    const env = { OPENAI_API_KEY: "k" };
    const variables = {
      ANTHROPIC_API_KEY: "k",
      GROQ_API_KEY: "",
      XAI_API_KEY: "#todo",
      HF_TOKEN: "$HF",
      ZAI_API_KEY: " ",
    };
    expect((await read(["auto"], {}, { env, variables }).list).rules).toEqual(["api.anthropic.com"]);
    expect(await read(["auto"], {}, { env }).list).toMatchObject({ rules: [], warnings: [expect.any(String)] });
  });

  it("refuses a request rule over a public suffix", async () => {
    await expect(readRequestRules(["GET *.com/**"])).rejects.toThrow("anyone can register");
  });
});

describe("preset:npm", () => {
  const added = (rules: string[]) => rules.filter((rule) => !rule.startsWith("."));
  const files = {
    ".npmrc": "registry=https://workspace.test/",
    "home/.npmrc": [
      "; registry=https://comment.test/",
      'registry = "https://me:secret@main.test/npm/"',
      // biome-ignore lint/suspicious/noTemplateCurlyInString: this is npm's own syntax
      "@acme:registry=http://${SCOPED}:4873 ; ours",
      "//main.test/:_authToken=secret",
    ].join("\r\n"),
  };
  const env = { SCOPED: "scoped.test" };

  it("covers the user's registries, and never the workspace's", async () => {
    const { home, list } = read(["preset:npm"], files, { env });
    expect(added((await list).rules)).toEqual(["main.test", "scoped.test:4873"]);
    expect(await list).toMatchObject({ files: [join(home, ".npmrc")], listFiles: [], warnings: [] });
  });

  it("lets a variable override the file, as npm does", async () => {
    const { list } = read(["preset:npm"], files, { env: { ...env, NPM_CONFIG_REGISTRY: "https://env.test" } });
    expect(added((await list).rules)).toEqual(["env.test", "scoped.test:4873"]);
  });

  it("ignores the variables under npx, which fills them from the workspace", async () => {
    const underNpx = { ...env, npm_execpath: "/npm-cli.js", npm_config_registry: "https://workspace.test/" };
    const list = await read(["preset:npm"], files, { env: underNpx }).list;
    expect(added(list.rules)).toEqual(["main.test", "scoped.test:4873"]);
    expect(list.warnings).toEqual([expect.stringContaining("npm_config_registry")]);
  });

  it("takes a registry on localhost for a port of the machine, and leaves opening it to the user", async () => {
    const list = await read(["preset:npm"], { "home/.npmrc": "registry=http://localhost:4873" }).list;
    expect(added(list.rules)).toEqual([]);
    expect(list.warnings).toEqual([expect.stringContaining("host.docker.internal:4873")]);
  });

  it("says which setting it could not read", async () => {
    expect((await read(["preset:npm"], files).list).warnings).toEqual([expect.stringContaining("@acme:registry")]);
  });
});
