// The real agents' own sign-in and refresh, against a stand-in for their providers.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { ANSWER, startModel } from "../lab/model.mjs";
import { STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import type { Machine } from "../support/machine.js";
import { describeEachRuntime } from "../support/needs.js";
import { scratchFolder } from "../support/scratch.js";
import { openTerminal } from "../support/terminal.js";
import { machineWith } from "./machines.js";
import { startProviders } from "./providers.js";

const TASK = ["-p", "Write hello.txt"];
const refused = (machine: Machine) =>
  machine
    .runIds()
    .flatMap((id) => machine.decisions(id).flatMap(({ decision, host }) => (decision === "deny" ? host : [])));

/** What the user and their browser do. */
const BROWSER = {
  async claude(signIn) {
    await signIn.waitFor("Paste code");
    signIn.child.stdin.write("the-code#state\n");
  },
  async codex(signIn) {
    const [, state] = await signIn.waitFor(/state=([\w-]+)[&\s]/);
    const page = await fetch(`http://localhost:1455/auth/callback?code=the-code&state=${state}`);
    expect([page.status, await page.text()]).toEqual([200, expect.stringContaining("</html>")]);
  },
};

async function converse(machine: Machine, flags: string[]): Promise<void> {
  await using terminal = await openTerminal(machine, [...machine.cli, ...flags]);
  const screens: [RegExp, string][] = [
    [/❯ No, exit/, "Down"],
    [/Yes, I trust|Trust and continue|Yes, continue|Good morning/, "Enter"],
    [/for shortcuts|\/model|shift\+tab/, "Good morning"],
  ];
  const step = async () => {
    const screen = await terminal.screen();
    const [, key] = screens.find(([shows]) => shows.test(screen)) ?? [];
    if (key) await terminal.press(key);
    return screen;
  };
  await expect.poll(step, { interval: 1000 }).toMatch(/echo hello|Wrote hello/);
}

describeEachRuntime("a subscription", (runtime) => {
  describe.each(["claude", "codex"])("%s", { timeout: STOCK_IMAGE_TIMEOUT }, (agent) => {
    it("signs in once, and every kind of run in every project shares that login and its refresh", async () => {
      using provider = await startProviders();
      const machine = await machineWith(agent, runtime);
      await using signIn = machine.start(["login", agent, ...provider.flags]);
      await BROWSER[agent](signIn);
      expect(await signIn.done).toMatchObject({ code: 0, stderr: expect.stringContaining("sandbox can read") });
      expect(readdirSync(join(machine.home, ".local/share/harness/logins-v1"))).toEqual([agent]);

      // The scripted model cannot read zstd on every Node.
      const args = agent === "codex" ? ["--", "--config", "features.enable_request_compression=false"] : [];
      const flags = [
        "-a",
        agent,
        ...(agent === "codex" ? ["-m", "gpt-5.4"] : []),
        "--egress",
        "auto",
        ...provider.flags,
      ];
      const together = [machine.workspace, scratchFolder()].map((cwd) =>
        machine.harness([...flags, ...TASK, ...args], { cwd }),
      );
      for (const result of await Promise.all(together)) {
        expect(result, result.stderr + provider.seen.join("\n")).toMatchObject({ code: 0, stdout: `${ANSWER}\n` });
      }
      const metered = await machine.harness([...flags, "--max-tokens", "9000", "--result-file", "r.json", ...TASK]);
      expect(metered.code, metered.stderr).toBe(0);
      expect(JSON.parse(machine.read("r.json")).usage).toMatchObject([{ inputTokens: 200 }]);
      expect(refused(machine)).toEqual([]);
      await converse(machine, [...flags, "--max-tokens", "9000"]);
      expect(provider.refreshes.filter(Boolean)).toHaveLength(1);
      expect(provider.refreshes.includes(false)).toBe(agent === "codex");
      expect(provider.model.requests.at(-1).key).toBe(provider.accessTokens.at(-1));

      await machine.harness(["login", agent, "--remove"]);
      using local = await startModel();
      await converse(machine, ["-a", agent, "--model-url", `http://localhost:${local.port}`]);
    });
  });

  it("signs Codex in with a device code", { timeout: STOCK_IMAGE_TIMEOUT }, async () => {
    using provider = await startProviders();
    const machine = await machineWith("codex", runtime);
    const result = await machine.harness(["login", "codex", ...provider.flags, "--", "--device-auth"]);
    expect(result, result.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining("AB-CD") });
  });

  it("starts Claude Code in a terminal from a hidden token, with no sign-in", {
    timeout: STOCK_IMAGE_TIMEOUT,
  }, async () => {
    using provider = await startProviders();
    const token = `sk-ant-oat01-${"x".repeat(40)}`;
    const machine = await machineWith("claude", runtime, { env: { CLAUDE_CODE_OAUTH_TOKEN: token } });
    const flags = ["-a", "claude", "--env", "CLAUDE_CODE_OAUTH_TOKEN", "--hide-keys", ...provider.flags];
    for (const state of [[], ["--ephemeral"]]) await converse(machine, [...flags, ...state]);
    expect(provider.model.requests.at(-1).key).toBe(token);
  });
});
