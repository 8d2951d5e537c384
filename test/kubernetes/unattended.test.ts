import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { docker } from "../support/engine.js";
import { CHECKOUT, LAB_IMAGE, labFile } from "../support/lab.js";
import { newMarker, originsReceived } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";
import { PLAN, Repository } from "../workflow/files.js";
import { ClusterUser, loadIntoCluster } from "./cluster.js";
import { serveRepository } from "./git-server.js";

const SLOWLY = { interval: 1000 };

it("prints manifests that run under kubectl apply, given the Secrets that they name", async () => {
  const [password, token, plain, marker] = [newMarker(), newMarker(), newMarker(), newMarker()];
  const repository = new Repository();
  repository.commit({ file: "tagged\n" });
  repository.git("tag", "v1");
  repository.commit({ file: "later\n" });
  using server = await serveRepository(repository, `bot:${password}`);
  await using user = await ClusterUser.with(
    {
      source: { repo: server.url, ref: "v1" },
      secrets: ["TOKEN@allowed.test"],
      envFiles: [".env"],
      env: { WORD: "no", TEXT: "$(WORD)" },
      egress: { gatewayCa: labFile("ca.pem") },
      payloads: [{ path: "deep/task", content: "task\n" }],
      command: `cat file deep/task; echo $PLAIN $WORD $TEXT $GIT_PASSWORD; grep -c bot .git/config
        curl -sS -H "Authorization: $TOKEN" https://allowed.test/${marker}; curl -s https://denied.test; true`,
    },
    { files: { ".env": `TOKEN=${token}\nPLAIN=${plain}\n` } },
  );
  const { stdout: manifests } = await user.harness([...PLAN, "-o", "kubernetes"]);
  const values = { TOKEN: token, PLAIN: plain, GIT_USERNAME: "bot", GIT_PASSWORD: password };
  for (const [, name, keys] of manifests.matchAll(/^# Create the Secret (\S+), with the keys: (.*)/gm)) {
    const literals = keys.split(", ").map((key) => `--from-literal=${key}=${values[key]}`);
    await user.kubectl(["create", "secret", "generic", name, ...literals]);
  }
  await user.kubectl(["apply", "--filename=-"], { input: manifests });
  await user.kubectl(["wait", "job/harness-demo", "--for=condition=Complete", "--timeout=100s"]);

  expect(await user.kubectl(["logs", "job/harness-demo"])).toBe(
    `tagged\ntask\n${plain} no $(WORD)\n0\nhello from allowed.test`,
  );
  expect(originsReceived(marker)).toMatchObject([{ headers: { authorization: token } }]);
  const log = await user.kubectl(["logs", "job/harness-demo", "--container=gateway"]);
  const records = log.split("\n").map((line) => JSON.parse(line));
  expect(records.map(({ seq }) => seq)).toEqual(records.map((_, at) => at + 1));
  expect(records).toContainEqual(expect.objectContaining({ host: "denied.test", decision: "deny" }));
});

it("keeps a Deployment's files from one apply to the next, until it is deleted", async () => {
  const repository = new Repository();
  repository.commit({ file: "cloned\n" });
  using server = await serveRepository(repository, "bot:word");
  const spec = (host: string) => ({
    sandbox: { restart: "always" },
    source: { repo: server.url },
    egress: { allow: [host] },
    command:
      "curl -s https://allowed.test >>file; curl -s https://other.test >>~/file; cat file ~/file; exec sleep 500",
  });
  await using user = await ClusterUser.with(spec("allowed.test"));
  await user.provideVolume("harness-demo");
  const output = () => user.kubectl(["logs", "deployment/harness-demo"]);
  expect(await user.apply()).toMatchObject({ code: 0, stderr: expect.stringContaining("harness-demo is running") });
  await expect.poll(output, SLOWLY).toBe("cloned\nhello from allowed.test");
  user.describe({ ...spec("other.test"), source: { repo: server.url, destination: "/srv" } });
  expect(await user.apply()).toMatchObject({ code: 125, stderr: expect.stringContaining("spec.source has changed") });
  expect(await user.objects()).toContain("secret/harness-demo-git");
  user.describe({ ...spec("other.test"), source: { repo: server.url.replace("bot:word@", "") } });
  expect((await user.apply()).code).toBe(0);
  expect(await user.objects()).not.toContain("secret/harness-demo-git");
  await expect.poll(output, SLOWLY).toBe("cloned\nhello from allowed.test\nhello from other.test");

  const harness = (...args: string[]) => user.harness([...args, "--runtime", "kubernetes"]);
  expect((await harness("get")).stdout).toMatch(/sandbox +demo +demo +running/);
  expect((await harness("describe", "demo")).stdout).toContain(LAB_IMAGE);
  expect((await user.harness(["prune"])).stdout).not.toContain("demo");
  expect((await harness("delete", "--force", "demo")).code).toBe(0);
  expect(await user.objects()).toEqual([]);
});

it("removes a new Deployment whose source cannot be cloned, and says why", async () => {
  using server = await serveRepository(new Repository(), "bot:word");
  const source = { repo: server.url.replace("word", "wrong") };
  await using user = await ClusterUser.with({ sandbox: { restart: "always" }, source, command: "sleep 500" });
  await user.provideVolume("harness-demo");
  expect(await user.apply()).toMatchObject({
    code: 125,
    stderr: expect.stringMatching(/"source" failed.*Authentication/),
  });
  expect(await user.objects()).toEqual([]);
});

it("runs examples/hermes-telegram.yaml, with a stand-in for hermes", async () => {
  const hermes = `#!/bin/sh
    echo "$* $TELEGRAM_BOT_TOKEN $TELEGRAM_ALLOWED_USERS"; echo "$ANTHROPIC_API_KEY"
    curl -s https://denied.test || echo refused; exec sleep 500`;
  const Dockerfile = `FROM ${LAB_IMAGE}\nCOPY hermes /bin/\nRUN chmod +x /bin/hermes\n`;
  await docker("build", "--quiet", "--tag", "lab-hermes", scratchFolder({ Dockerfile, hermes }));
  await loadIntoCluster("lab-hermes");
  const key = `sk-ant-api03-${newMarker()}`;
  const files = { "hermes.env": `ANTHROPIC_API_KEY=${key}\nTELEGRAM_BOT_TOKEN=1:a\nTELEGRAM_ALLOWED_USERS=7\n` };
  await using user = await ClusterUser.with({}, { files });
  user.write({ "harness.yaml": readFileSync(join(CHECKOUT, "examples/hermes-telegram.yaml")) });
  Object.assign(user.env, { HERMES_IMAGE: "lab-hermes", NAMESPACE: user.namespace });
  await user.provideVolume("harness-hermes");
  const { code, stderr } = await user.apply();
  expect(code, stderr).toBe(0);
  const output = () => user.kubectl(["logs", "deployment/harness-hermes"]);
  await expect.poll(output, SLOWLY).toMatch(/^gateway run 1:a 7\nsk-ant-api03-\w+\nrefused$/);
  expect(await output()).not.toContain(key);
  expect(user.auditLog()[0].rules.sort()).toEqual(["api.anthropic.com", "api.telegram.org"]);
});
