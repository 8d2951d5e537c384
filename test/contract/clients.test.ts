// The table in docs/clients.md. No client here is told anything about a proxy.
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { postgresProgram, startPostgres, startSshd } from "../clients/daemons.js";
import { GREETING, startSite } from "../clients/site.js";
import { PREAMBLE, toolboxFlags } from "../clients/toolbox.js";
import { ADDRESSES, labFile } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeUnless, lacksLab, lacksProgram } from "../support/needs.js";
import { outputOf } from "../support/process.js";
import { dnsReceived } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";

const clone = (url: string) => `git clone -q ${url} app && cat app/greeting`;
const node = (client: string, url = "https://$HOST/greeting") => `node /opt/programs/get.mjs ${client} ${url}`;
/** Where Node can use a proxy by itself, axios leaves the tunnel to it. */
const AXIOS_REFUSED = process.allowedNodeEnvironmentFlags.has("--use-env-proxy")
  ? "403 Refused by harness: not-listed"
  : "status code 403";
const PYTHON = `python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())' https://$HOST/greeting`;
const JAVA =
  "java -XX:TieredStopAtLevel=1 -Djavax.net.ssl.trustStore=/opt/java/roots -Djavax.net.ssl.trustStorePassword=public";
const psql = (mode: string) =>
  `$PSQL -Atc "select '${GREETING}'" "host=$HOST user=lab dbname=postgres application_name=$HOST sslmode=${mode} sslrootcert=/etc/ssl/certs/ca-certificates.crt"`;
// apt gets a root folder of its own, since the sandbox has no package database. It cannot change its user.
const apt = (scheme: string) => `mkdir -p etc/apt/apt.conf.d var/lib/apt/lists/partial var/cache/apt/archives/partial
  mkdir -p var/lib/dpkg && touch var/lib/dpkg/status
  echo "deb [trusted=yes] ${scheme}://$HOST/ ./" > etc/apt/sources.list
  echo "Dir \\"$PWD\\"; APT::Sandbox::User root; Acquire::Retries 0;" > apt.conf
  export APT_CONFIG=$PWD/apt.conf
  apt-get -qq --error-on=any update && apt-get -qq download greeter && dpkg-deb -x *.deb . && cat greeting`;

const NO_TUNNEL = "CONNECT tunnel failed, response 403";
const NO_NAME = "ENOTFOUND";

/** `via` is how it gets through, and `says` is what it prints when refused. */
const CLIENTS = [
  { name: "curl", via: "connect", says: NO_TUNNEL, command: "curl -sS https://$HOST/greeting" },
  {
    name: "curl-http",
    port: 80,
    via: "http",
    says: "--egress curl-http",
    command: "curl -sS --fail-with-body http://$HOST/greeting",
  },
  {
    name: "curl-direct",
    via: "tls",
    says: "Could not resolve host",
    command: "curl -sS --noproxy '*' https://$HOST/greeting",
  },
  { name: "git", via: "connect", says: NO_TUNNEL, command: clone("https://$HOST/git/app.git") },
  { name: "ssh", port: 22, via: "tcp", says: "Could not resolve hostname", command: clone("lab@$HOST:$REPOSITORY") },
  {
    name: "npm",
    via: "connect",
    says: "403 Refused by harness: not-listed",
    command:
      "npm install --prefix . --cache cache --registry https://$HOST greeter && cat node_modules/greeter/greeting",
  },
  { name: "apt", port: 80, via: "http", says: "Refused by harness: not-listed", command: apt("http") },
  { name: "apt-https", via: "connect", says: "Refused by harness: not-listed", command: apt("https") },
  { name: "python", via: "connect", says: "403 Refused by harness: not-listed", command: PYTHON },
  {
    name: "java",
    via: "tls",
    says: "UnresolvedAddressException",
    command: `${JAVA} -cp /opt/java Get https://$HOST/greeting`,
  },
  { name: "fetch", via: "tls", says: NO_NAME, command: `unset NODE_USE_ENV_PROXY; ${node("fetch")}` },
  { name: "axios", via: "connect", says: AXIOS_REFUSED, command: node("axios") },
  { name: "ws", via: "tls", says: NO_NAME, command: node("ws", "wss://$HOST") },
  { name: "ws-http", port: 80, via: "http", direct: true, says: NO_NAME, command: node("ws", "ws://$HOST") },
  { name: "http2", via: "tls", says: NO_NAME, command: node("http2") },
  { name: "psql", port: 5432, via: "tcp", says: "could not translate host name", command: psql("disable") },
  { name: "psql-tls", port: 5432, via: "tcp", says: "could not translate host name", command: psql("verify-full") },
].map((client) => ({ port: 443, direct: ["tls", "tcp"].includes(client.via), ...client }));

const lack = ["sshd", "javac", "psql", "python3", "apt-get"].map(lacksProgram).find(Boolean);

describeUnless(lacksLab() ?? lack, "real clients", () => {
  let site: Awaited<ReturnType<typeof startSite>>;
  let sshd: Awaited<ReturnType<typeof startSshd>>;
  let postgres: Awaited<ReturnType<typeof startPostgres>>;
  let java: string;

  beforeAll(async () => {
    java = scratchFolder();
    const build = `javac -d . "$0" & keytool -importcert -noprompt -file "$1" -keystore roots -storepass public; wait $!`;
    const source = join(import.meta.dirname, "../clients/programs/Get.java");
    site = await startSite(ADDRESSES.spare, labFile(""));
    [sshd, postgres] = await Promise.all([
      startSshd(ADDRESSES.spare, site.repository),
      startPostgres(ADDRESSES.spare),
      outputOf(["sh", "-ec", build, source, labFile("ca.pem")], { cwd: java, env: { PATH: "/usr/bin:/bin" } }),
    ]);
  });
  afterAll(() => Promise.all([site, sshd, postgres].map((server) => server?.stop())));

  describeEachRuntime("in opened TLS", (runtime) => {
    it("need no settings, and Java keeps its own options", async () => {
      const host = (name: string) => `${name}-${runtime}-opened.spare.test`;
      const clients = [
        ...CLIENTS.filter(({ name }) => ["curl", "git", "npm", "python", "http2"].includes(name)),
        { name: "java", command: "java -cp /opt/java Get https://$HOST/greeting" },
      ];
      const machine = new Machine({ runtime, files: { ".env": "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1" } });
      site.publishFrom(host("npm"));
      const probes = clients.map(({ name, command }) => `(mkdir ${name}; cd ${name}; HOST=${host(name)}; ${command})`);
      const rules = clients.flatMap(({ name }) => ["--allow-request", `* ${host(name)}/**`]);
      const flags = [...toolboxFlags(runtime), "-v", `${java}:/opt/java:ro`, "-e", ".env", ...rules];
      const { stdout, stderr } = await machine.sandbox(flags, [PREAMBLE, ...probes].join("\n"));

      expect(stdout.split(GREETING).length - 1, stderr).toBe(clients.length);
      expect(stderr).toContain("ca-bundle.jks -XX:TieredStopAtLevel=1");
      const versions = clients.map(({ name }) => site.requestsTo(host(name))[0].httpVersion);
      expect(versions).toEqual(["2.0", "2.0", "1.1", "1.1", "2.0", "2.0"]);
      const read = machine.decisions().filter(({ method }) => method);
      expect(new Set(read.map((record) => record.host))).toEqual(new Set(clients.map(({ name }) => host(name))));
    });
  });

  describeEachRuntime("unconfigured", (runtime) => {
    // Both names lead to the same server, which would answer either.
    const listed = (name: string) => `${name}-${runtime}.spare.test`;
    const unlisted = (name: string) => `${name}-${runtime}-unlisted.spare.test`;
    let machine: Machine;
    let summary: string;
    let sshConnections: number;
    const outcome = (host: string) => ({
      output: machine.read(`${host}/output`),
      failed: machine.read(`${host}/code`) !== "0\n",
    });
    const decisionsOn = (host: string) => machine.decisions().filter((record) => record.host === host);

    beforeAll(async () => {
      const scripts = Object.fromEntries(CLIENTS.map(({ name, command }) => [`${name}.sh`, command]));
      machine = new Machine({ runtime, files: { ...scripts, key: sshd.key } });
      site.publishFrom(listed("npm"));
      const script = `${PREAMBLE}
        chmod 600 key
        export PSQL=${postgresProgram("psql")} REPOSITORY=${sshd.repository}
        export GIT_SSH_COMMAND='ssh -i /workspace/key -o StrictHostKeyChecking=accept-new'
        probe() { mkdir $2 && cd $2 && { HOST=$2 sh ../$1.sh > output 2>&1; echo $? > code; }; }
        ${CLIENTS.map(({ name }) => `probe ${name} ${listed(name)} & probe ${name} ${unlisted(name)} & wait`).join("\n")}`;
      const egress = CLIENTS.map(({ name, port }) => `${listed(name)}:${port}`).join();
      const before = sshd.connections();
      const flags = [...toolboxFlags(runtime), "-v", `${java}:/opt/java:ro`, "--egress", egress];
      const { code, stderr } = await machine.sandbox(flags, script);
      expect(code, stderr).toBe(0);
      summary = stderr;
      sshConnections = sshd.connections() - before;
    });

    it.each(CLIENTS)("$name reaches a listed host by $via", ({ name, port, via }) => {
      const host = listed(name);
      expect(outcome(host)).toEqual({ output: expect.stringContaining(GREETING), failed: false });
      const ways = decisionsOn(host).map((record) => `${record.decision} ${record.via} ${record.port}`);
      expect(new Set(ways)).toEqual(new Set([`allow ${via} ${port}`]));
    });

    it.each(CLIENTS)("$name is refused an unlisted host, and the log says so", ({ name, via, direct, says }) => {
      const host = unlisted(name);
      expect([site.requestsTo(host), postgres.sessionsOf(host), dnsReceived(host)]).toEqual([[], [], []]);
      expect(outcome(host)).toEqual({ output: expect.stringContaining(says), failed: true });
      const ways = decisionsOn(host).map((record) => `${record.decision} ${record.via} ${record.reason}`);
      expect(new Set(ways)).toEqual(new Set([`deny ${direct ? "dns" : via} not-listed`]));
    });

    it("arrive at the servers as they were sent", () => {
      for (const { name } of CLIENTS.filter(({ via }) => via !== "tcp")) {
        expect(site.requestsTo(listed(name)), name).not.toEqual([]);
      }
      expect(site.requestsTo(listed("http2"))).toMatchObject([{ httpVersion: "2.0" }]);
      expect(postgres.sessionsOf(listed("psql"))).toEqual([expect.not.stringContaining("SSL enabled")]);
      expect(postgres.sessionsOf(listed("psql-tls"))).toEqual([expect.stringContaining("SSL enabled")]);
      expect(sshConnections).toBe(1);
    });

    it("are refused nothing but those hosts", () => {
      const refused = machine.decisions().filter(({ decision }) => decision === "deny");
      expect(new Set(refused.map(({ host }) => host))).toEqual(new Set(CLIENTS.map(({ name }) => unlisted(name))));
      expect(summary).toMatch(/-unlisted\.spare\.test.* not-listed: allow with /);
    });
  });
});
