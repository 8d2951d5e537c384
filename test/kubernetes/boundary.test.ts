import { describe, expect, it } from "vitest";
import { ATTEMPTS, EGRESS, itHoldsTheBoundary } from "../contract/boundary.js";
import { ADDRESSES, LAB_IMAGE, labFile } from "../support/lab.js";
import { newMarker, originsReceived } from "../support/received.js";
import { APPLY, ref, workflow } from "../workflow/files.js";
import { ClusterUser } from "./cluster.js";

const FILE = workflow({
  sandbox: { image: LAB_IMAGE },
  egress: { allow: EGRESS },
  payloads: [{ path: "/tmp/attempts.mjs", file: "attempts.mjs" }],
  command: ["node", "/tmp/attempts.mjs", ref("ARGUMENT")],
});

describe.each(["docker", "kubernetes"])("one file, applied on %s,", (runtime) => {
  itHoldsTheBoundary(async (ARGUMENT) => {
    await using user = await ClusterUser.with({});
    user.write({ "harness.yaml": FILE, "attempts.mjs": ATTEMPTS });
    const result = await user.harness([...APPLY, "--runtime", runtime], { env: { ARGUMENT } });
    expect(user.auditLog()[0]).toMatchObject({ runtime });
    return { ...result, log: user.auditLog() };
  });
});

it("gives the sandbox no privilege, no token, and nothing of the gateway's", async () => {
  const value = newMarker();
  await using user = await ClusterUser.with(
    {
      secrets: ["TOKEN@allowed.test"],
      command: `id -u; grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status
        ls /var/run/secrets /harness 2>/dev/null; touch /.harness/x 2>/dev/null && echo writable
        ps | grep -c 'gateway[.]cjs pod'; netstat -ltn | awk 'NR > 2 {print $4}' | sort; env >&2`,
    },
    { env: { TOKEN: value } },
  );
  const { stdout, stderr } = await user.apply();
  expect(stdout.split("\n")).toEqual([
    ...["1000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2", "0"],
    ...[3128, 443, 53, 80].map((port) => `127.77.0.1:${port}`),
    "",
  ]);
  expect(stderr).toContain("TOKEN=");
  expect(stderr).not.toContain(value);
});

it("puts a secret in only for its host, and holds to request rules", async () => {
  const [value, marker] = [newMarker(), newMarker()];
  await using user = await ClusterUser.with(
    {
      secrets: ["TOKEN@allowed.test"],
      envFiles: [".env"],
      egress: { requests: ["GET other.test/open/**"], gatewayCa: labFile("ca.pem") },
      command: `for url in allowed.test other.test/open other.test/shut; do
          curl -sS -o /dev/null -w '%{http_code} ' -H "Authorization: Bearer $TOKEN" https://$url/${marker}; done
        echo "$PLAIN"; test -s /etc/harness/ca-bundle.jks && echo "$JAVA_TOOL_OPTIONS"; while test ! -e done; do sleep 0.2; done`,
    },
    { files: { ".env": `TOKEN=${value}\nPLAIN=plain-${marker}\nJAVA_TOOL_OPTIONS=-Xss1m\n` } },
  );
  await using run = user.start(APPLY);
  await run.waitFor(`200 200 403 plain-${marker}`);
  await run.waitFor("trustStore=/etc/harness/ca-bundle.jks -Xss1m");
  const seen = originsReceived(marker).map(({ host, headers }) => [host, headers?.authorization?.includes(value)]);
  expect(seen).toEqual([
    ["allowed.test", true],
    ["other.test", false],
  ]);

  const specs = await user.kubectl(["get", "jobs,pods,configmaps", "--output=json"]);
  expect(specs).not.toMatch(new RegExp(`${value}|plain-${marker}`));
  const owners = await user.kubectl(["get", "secrets", "--output=jsonpath={..ownerReferences[*].kind}"]);
  expect(owners).toBe("Job Job");
  await user.kubectl(["exec", `job/harness-${user.lastRunId()}`, "--", "touch", "/workspace/done"]);
  expect((await run.done).code).toBe(0);
});

it("lets an unlocked run reach the internet, on the record, and not the node", async () => {
  await using user = await ClusterUser.with({
    command: `curl -sS https://denied.test; curl -sS http://${ADDRESSES.machine} >/dev/null`,
  });
  expect((await user.apply()).stdout).toBe("hello from denied.test\n");
  expect(user.decisions().filter(({ via }) => via !== "dns")).toMatchObject([
    { host: "denied.test", reason: "open" },
    { host: ADDRESSES.machine, decision: "deny" },
  ]);
});

it("carries a large upload to its end, through a half-close", async () => {
  const send = `require("net").connect(2222, "other.test").end(Buffer.alloc(3e7)).pipe(process.stdout)`;
  await using user = await ClusterUser.with({ egress: { allow: ["other.test:2222"] }, command: ["node", "-e", send] });
  expect((await user.apply()).stdout).toContain("got 30000000");
});
