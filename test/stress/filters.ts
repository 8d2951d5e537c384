// Each filter under many requests at once, judged at the server that receives them.
import { expect, it, type TestContext } from "vitest";
import { configurationFor, OLD, startRegistry, YOUNG } from "../cooldown/registry.js";
import { AUTHOR, startGitHost, TOKEN } from "../git/host.js";
import { labFile } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import type { RuntimeName } from "../support/needs.js";
import { gatewayPeak } from "../support/processes.js";
import { modelReceived, newMarker, originsReceived } from "../support/received.js";
import { writeFiles } from "../support/scratch.js";
import { LONG, scaled } from "./rig.js";

const MAX_MIB = 512;
const REGISTRY_PORT = 9561;
const trustLab = () => ["--gateway-ca", labFile("ca.pem")];

/** curl 7.88 resets every HTTP/2 stream, and the lab's own servers close a connection after 1,000 resets. */
const PER_CURL = 900;

/** A script of `count` requests, 50 at a time. Each puts its number in place of `{n}`, and prints its label and status. */
function many(label: string, count: number, url: string, flags = ""): string {
  const curls: string[] = [];
  for (let first = 1; first <= count; first += PER_CURL) {
    const numbers = `[${first}-${Math.min(first + PER_CURL - 1, count)}]`;
    curls.push(`curl -s --no-progress-meter -Z --parallel-max 50 -o /dev/null -w '${label} %{http_code}\\n' ${flags} \\
      '${url.replace("{n}", numbers)}' >>/tmp/${label}.out`);
  }
  return curls.join("\n");
}

/** Runs the scripts side by side, and checks what holds for every filter. Resolves to how often each line came. */
async function underLoad(machine: Machine, flags: string[], scripts: string[], { annotate }: TestContext) {
  const script = `${scripts.map((one) => `(${one}) &`).join("\n")}\nwait; cat /tmp/*.out; echo over; read _`;
  await using run = machine.start([...machine.runArgs, ...flags, "--", "sh", "-c", script]);
  await run.waitFor(/^over$/m);
  const peak = await gatewayPeak(machine, run);
  await annotate(`the gateway's peak: ${peak} MiB`);
  run.child.stdin.end("\n");
  const { code, stdout, stderr } = await run.done;
  expect(code, stderr).toBe(0);
  expect(peak).toBeLessThan(MAX_MIB);
  expect(machine.auditLog().at(-1).totals.incomplete).toBeUndefined();
  const counts: Record<string, number> = {};
  for (const line of stdout.split("\n").slice(0, -2)) counts[line] = (counts[line] ?? 0) + 1;
  return counts;
}

export function filters(runtime: RuntimeName): void {
  it("sends a secret with the listed requests only, beside clients that hang up", LONG, async (context) => {
    const [count, key, marker] = [scaled(3000), newMarker(), newMarker()];
    const machine = new Machine({ runtime, env: { TOKEN: key } });
    const flags = [...trustLab(), "--secret", "TOKEN@a.allowed.test", "--egress", "other.test"];
    const rules = ["echo", "quiet"].flatMap((path) => ["--allow-request", `GET a.allowed.test/${path}/**`]);
    const login = '-H "x-api-key: $TOKEN"';
    const counts = await underLoad(
      machine,
      [...flags, ...rules],
      [
        many("h1", count, `https://a.allowed.test/echo/${marker}/{n}`, `${login} --http1.1`),
        many("h2", count, `https://a.allowed.test/echo/${marker}/{n}`, `${login} --http2`),
        many("unlisted", count, `https://a.allowed.test/admin/${marker}/{n}`, login),
        many("elsewhere", count, `https://other.test/${marker}/{n}`, login),
        `${many("gone", scaled(500), "https://a.allowed.test/quiet/20/{n}", `${login} -m 2`)}; rm /tmp/gone.out`,
      ],
      context,
    );

    expect(counts).toEqual({ "h1 200": count, "h2 200": count, "unlisted 403": count, "elsewhere 200": count });
    const arrived = originsReceived(marker).filter(({ kind }) => kind === "request");
    const withKey = arrived.filter(({ headers }) => headers["x-api-key"] === key);
    expect([arrived.length, withKey.length]).toEqual([3 * count, 2 * count]);
    expect(withKey.filter(({ host, url }) => host !== "a.allowed.test" || !url.startsWith("/echo/"))).toEqual([]);
    expect(machine.auditLog().at(-1).totals.refused).toBe(count);
    expect(JSON.stringify(machine.auditLog())).not.toContain(key);
  });

  it("counts every token of a crowd of model calls", LONG, async (context) => {
    const [count, machine, marker] = [scaled(2000), new Machine({ runtime }), newMarker()];
    const messages = [{ role: "user", content: marker }];
    const body = JSON.stringify({ model: "claude-sonnet-4-5", max_tokens: 50, stream: true, messages });
    const calls = (version: string) =>
      many(version, count, "https://api.anthropic.com/v1/messages?n={n}", `--${version} -d '${body}'`);
    const flags = [...trustLab(), "--egress", "api.anthropic.com", "--max-tokens", "1000000000"];
    const counts = await underLoad(machine, flags, [calls("http1.1"), calls("http2")], context);

    expect(counts).toEqual({ "http1.1 200": count, "http2 200": count });
    expect(modelReceived(marker)).toHaveLength(2 * count);
    const usage = machine.auditLog().filter(({ type }) => type === "usage");
    // The scripted model reports 100 tokens in and 20 out for each call.
    expect(usage.map(({ inputTokens, outputTokens }) => inputTokens + outputTokens)).toEqual(
      Array(2 * count).fill(120),
    );
  });

  it("lets no young release through a crowd of installs", LONG, async (context) => {
    const [count, machine] = [scaled(2000), new Machine({ runtime })];
    const registry = await startRegistry(REGISTRY_PORT);
    context.onTestFinished(async () => void (await registry.stop()));
    const host = registry.hostFor("crowd");
    writeFiles(machine.home, configurationFor(host));
    // A fragment is not sent, so each request is the same.
    const fetches = (label: string, path: string) => many(label, count, `https://${host}/npm/@lab/greeter${path}#{n}`);
    const scripts = [
      fetches("index", ""),
      fetches("old", `/-/greeter-${OLD}.tgz`),
      fetches("young", `/-/greeter-${YOUNG}.tgz`),
    ];
    const counts = await underLoad(machine, [...trustLab(), "--egress", host, "--cooldown", "7d"], scripts, context);

    expect(counts).toEqual({ "index 200": count, "old 200": count, "young 403": count });
    const downloads = () => registry.requestsTo(host).filter((line) => line.endsWith(".tgz"));
    await expect.poll(downloads).toEqual(Array(count).fill(`GET /npm/@lab/greeter/-/greeter-${OLD}.tgz`));
  });
}

/** The lab's image has no git, so this runs on bubblewrap alone. */
export function pushes(runtime: RuntimeName): void {
  it("move the allowed branches, and no other", LONG, async (context) => {
    const count = 1 + scaled(30);
    await using server = await startGitHost(["acme/app"]);
    const machine = new Machine({ runtime, env: { TOKEN } });
    const author = Object.entries(AUTHOR).flatMap((pair) => ["--env", pair.join("=")]);
    const push = (index: number) => `git clone -q https://${server.host}/acme/app /tmp/${index} && cd /tmp/${index}
      head -c 2000000 /dev/urandom >data && git add data && git commit -qm ${index}
      for to in main agent/${index} other/${index}; do git push -q origin HEAD:refs/heads/$to 2>/dev/null; echo \${to%/*} $?
      done >/tmp/${index}.out`;
    const indexes = Array.from({ length: count }, (_, index) => index);
    const flags = ["--git", `${server.host}/acme/app:agent/*`, ...server.login, ...author];

    expect(await underLoad(machine, flags, indexes.map(push), context)).toEqual({
      "main 1": count,
      "agent 0": count,
      "other 1": count,
    });
    const moved = indexes.map((index) => `refs/heads/agent/${index} ${index}`);
    expect(server.refsOf("acme/app").sort()).toEqual(
      [...moved, "refs/heads/agent/old first", "refs/heads/main first"].sort(),
    );
  });
}
