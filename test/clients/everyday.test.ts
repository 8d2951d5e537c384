// What people do with real clients: install from their own registry, and push with a key that stays outside.
import { afterAll, beforeAll, expect, it } from "vitest";
import { ADDRESSES, labFile } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeOnOneRuntime, describeUnless, lacksLab, lacksProgram } from "../support/needs.js";
import { outputOf } from "../support/process.js";
import { writeFiles } from "../support/scratch.js";
import { GREETING, type Site, startSite } from "./site.js";
import { PREAMBLE, toolboxFlags } from "./toolbox.js";

const [TLS_PORT, PLAIN_PORT] = ["9443", "9080"];

function projectFrom(registry: string) {
  const dependencies = { greeter: "1.0.0" };
  const greeter = { version: "1.0.0", resolved: `https://${registry}/greeter.tgz` };
  const packages = { "": { dependencies }, "node_modules/greeter": greeter };
  return {
    "package.json": JSON.stringify({ dependencies }),
    "package-lock.json": JSON.stringify({ lockfileVersion: 3, packages }),
  };
}

describeUnless(lacksLab() ?? lacksProgram("python3") ?? lacksProgram("dpkg-deb"), "everyday work", () => {
  let site: Site;
  beforeAll(async () => {
    site = await startSite(ADDRESSES.spare, labFile(""), [TLS_PORT, PLAIN_PORT]);
  });
  afterAll(() => site?.stop());

  describeOnOneRuntime("with real clients", (runtime) => {
    const hostFor = (use: string) => `${use}-${runtime}.spare.test:${TLS_PORT}`;

    it("installs from the registry in the user's npmrc during set-up only, and never from the workspace's", async () => {
      const [own, planted] = [hostFor("own"), hostFor("planted")];
      const files = { ...projectFrom(own), ".npmrc": `@planted:registry=https://${planted}/` };
      const machine = new Machine({ runtime, files });
      writeFiles(machine.home, { ".npmrc": `registry=https://${own}/\n` });
      const setup = `${PREAMBLE}; curl -s https://${planted}/greeting; npm ci --silent`;
      const flags = [...toolboxFlags(runtime), "--egress", "allowed.test", "--setup", setup];
      const script = `cat node_modules/greeter/greeting; curl -s https://${own}/greeting; curl -s https://pypi.org/`;
      const { stdout, stderr } = await machine.sandbox([...flags, "--setup-egress", "preset:npm"], script);

      expect(stdout, stderr).toBe(`${GREETING}\n`);
      expect(site.requestsTo(own)).toMatchObject([{ url: "/greeter.tgz" }]);
      expect(site.requestsTo(planted)).toEqual([]);
      expect(stderr).toContain(`allow with ${planted}`);
      expect(stderr).toContain("allow with pypi.org or preset:pypi");
    });

    it("pushes with --secret, and git, Python, npm and Node trust the run's authority", async () => {
      const host = hostFor("push");
      const machine = new Machine({ runtime, files: { ...projectFrom(host), ".env": `TOKEN=${site.token}` } });
      // Past git's 1 MiB buffer, a push is sent in chunks.
      const script = `${PREAMBLE}; set -e
        echo $TOKEN > placeholder
        npm ci > /dev/null
        cat node_modules/greeter/greeting
        python3 -c 'import urllib.request as r; print(r.urlopen("https://${host}/greeting").read().decode(), end="")'
        node /opt/programs/get.mjs fetch https://${host}/greeting
        git clone -q https://git:$TOKEN@${host}/git/app.git && cd app
        head -c 3000000 /dev/urandom > large && git add large
        git -c user.name=test -c user.email=test@example.com commit -qm second
        git push -q origin HEAD:${runtime} && git rev-parse HEAD > ../pushed`;
      const flags = [...toolboxFlags(runtime), "-e", ".env", "--secret", `TOKEN@${host}`];
      const { code, stdout, stderr } = await machine.sandbox(flags, script);

      expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: `${`${GREETING}\n`.repeat(3)}\n` });
      expect(await outputOf(["git", "-C", site.repository, "rev-parse", runtime])).toBe(machine.read("pushed").trim());
      expect(machine.read("placeholder") + machine.read("app/.git/config")).not.toContain(site.token);
      expect(machine.decisions()).toContainEqual(expect.objectContaining({ path: "/git/app.git/git-receive-pack" }));
    });
  });
});
