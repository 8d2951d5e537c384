// What every real agent must do, in the product's own image, against the scripted model.
import { execFileSync } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { ANSWER, runThenAnswer, startModel } from "../lab/model.mjs";
import { loadStockImage, STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { stopWithTest } from "../support/detached.js";
import { docker } from "../support/engine.js";
import { eventsOf } from "../support/json-lines.js";
import { labFile } from "../support/lab.js";
import { Machine, type MachineOptions } from "../support/machine.js";
import { describeInLab, describeUnless, lacksBubblewrap, lacksProgram } from "../support/needs.js";
import { modelReceived, newMarker } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";
import { openShell, openTerminal } from "../support/terminal.js";

export interface RealAgent {
  name: string;
  keyVariable: string;
  cloudModel: string;
  /** Whether it supports --max-tokens and --budget in an open run. */
  hasLimits: boolean;
  /** What it asks in a terminal before its first prompt. */
  firstRun?: Screen[];
  /** What it shows when it takes a prompt. */
  ready: RegExp;
  /** A host that it asks for in a terminal, and that none of its settings turns off. */
  insistsOn?: string;
}

type Screen = [shows: RegExp, ...keys: string[]];

const TASK = ["-p", "Write hello.txt"];
const refusals = (machine: Machine) => machine.decisions().filter(({ decision }) => decision === "deny");

function expectTaskDone(machine: Machine, result): void {
  expect(result, result.stderr).toMatchObject({ code: 0, stdout: `${ANSWER}\n` });
  expect(machine.read("hello.txt")).toBe("hello\n");
}

export function describeRealAgent(agent: RealAgent): void {
  const local = (port: number) => ["-a", agent.name, "--model-url", `http://localhost:${port}/v1`];
  const cloud = ["-a", agent.name, "-m", agent.cloudModel, "-e", ".env", "--egress", "auto"];
  const withKey = (key: string) => ({ files: { ".env": `${agent.keyVariable}=${key}\n` } });

  const avoidableRefusals = (machine: Machine) => refusals(machine).filter(({ host }) => host !== agent.insistsOn);

  /** These programs drop keys that come while they start, so keys are repeated until the screen moves on. */
  async function converse(terminal, screens: Screen[], until: string): Promise<void> {
    const answerScreen = async () => {
      const screen = await terminal.screen();
      const [, ...keys] = [...screens, ...(agent.firstRun ?? [])].find(([shows]) => shows.test(screen)) ?? [];
      await terminal.press(...keys);
      return screen;
    };
    await expect.poll(answerScreen, { interval: 1000, timeout: 90_000 }).toContain(until);
  }

  function onEachRuntime(newMachine: (options?: MachineOptions) => Machine, trust: () => string[]): void {
    it("does its task with --egress none and a model on loopback, as root", async () => {
      using model = await startModel();
      const machine = newMachine();
      expectTaskDone(machine, await machine.harness([...local(model.port), "--egress", "none", ...TASK]));
      expect(model.requests.at(-1).body.model).toBe("google/gemma-4-e4b");
      expect(existsSync(join(machine.home, ".local/share/harness"))).toBe(false);
    });

    it("does it in the cloud with --egress auto, and is refused nothing", async () => {
      const key = `sk-${newMarker()}`;
      const machine = newMachine(withKey(key));
      expectTaskDone(machine, await machine.harness([...cloud, ...trust(), ...TASK]));
      expect(modelReceived(key).at(-1).step.text).toBe(ANSWER);
      expect(refusals(machine)).toEqual([]);
    });

    it("does it with --hide-keys, and the provider gets the real key and the run's branches", async () => {
      const git = ["--git", "other.test/acme/app:agent/*"];
      const key = `sk-${newMarker()}`;
      const machine = newMachine(withKey(key));
      expectTaskDone(machine, await machine.harness([...cloud, ...trust(), "--hide-keys", ...git, ...TASK]));
      expect(modelReceived(key).at(-1)).toMatchObject({ key, step: { text: ANSWER } });
      expect(JSON.stringify(modelReceived(key))).toContain("acme/app: fetch, and push to agent/*");
      expect(refusals(machine)).toEqual([]);
    });

    it("is metered by the gateway of a locked run, and stopped at its budget", async () => {
      const [key, smallKey] = [`sk-${newMarker()}`, `sk-${newMarker()}`];
      const machine = newMachine(withKey(key));
      expectTaskDone(
        machine,
        await machine.harness([...cloud, ...trust(), "--budget", "5", "--result-file", "r.json", ...TASK]),
      );
      const calls = (key: string) => modelReceived(key).filter(({ status }) => status === 200).length;
      const { usage } = JSON.parse(machine.read("r.json"));
      expect(usage.reduce((sum, row) => sum + row.inputTokens + row.outputTokens, 0)).toBe(120 * calls(key));
      expect(avoidableRefusals(machine)).toEqual([]);
      const { code } = await newMachine(withKey(smallKey)).harness([
        ...cloud,
        ...trust(),
        "--max-tokens",
        "100",
        ...TASK,
      ]);
      expect([code, calls(smallKey)]).toEqual([124, 1]);
    });

    it("is started with -d, outlives its terminal, is suspended and joined from another, and does its task", async () => {
      using model = await startModel();
      const machine = stopWithTest(newMachine());
      {
        await using first = await openShell(machine);
        await first.type(
          `harness ${local(model.port).join(" ")} --egress allowed.test -d --name job && harness attach job`,
        );
        await converse(first, [[agent.ready, "Write hello.txt"]], "Write hello.txt");
      }
      await using second = await openShell(machine);
      await second.type("harness attach job");
      await second.shows("Write hello.txt");
      await second.press("C-z");
      await second.shows(/Stopped.*attach job/);
      await second.type("fg");
      await second.shows(/^(?!.*Stopped).*Write hello.txt/s);
      await converse(second, [[/Write hello.txt/, "Enter"]], "Wrote hello");
      expect(await machine.harness(["exec", "job", "--", "cat", "hello.txt"])).toMatchObject({
        code: 0,
        stdout: "hello\n",
      });
    });

    it("prints the common events, and continues that conversation", async () => {
      using model = await startModel();
      const machine = newMachine();
      const flags = [...local(model.port), "--egress", "allowed.test", "--json"];
      const events = eventsOf((await machine.harness([...flags, ...TASK])).stdout);
      const types = events.map(({ type }) => type);
      const story = types.filter((type) => !["usage", "decision"].includes(type));
      expect(story).toEqual(["start", "tool-call", "tool-result", "text", "result"]);
      expect(events[types.indexOf("decision")]).toMatchObject({ decision: "allow", host: "host.docker.internal" });
      expect(events.at(-1)).toMatchObject({ exitCode: 0, text: ANSWER, usage: { inputTokens: 200, outputTokens: 40 } });
      expect(refusals(machine)).toEqual([]);

      const { conversation } = events[0];
      const next = eventsOf((await machine.harness([...flags, "--resume", conversation, "-p", "RECALL"])).stdout);
      expect(next.at(-1)).toMatchObject({ text: "History present.", conversation, usage: { inputTokens: 100 } });
    });
  }

  describeInLab(agent.name, () => {
    let image: string;
    beforeAll(async () => {
      image = await loadStockImage(agent.name);
    }, STOCK_IMAGE_TIMEOUT);

    describe("on docker", () => {
      const newMachine = (options?: MachineOptions) => new Machine({ runtime: "docker", ...options });
      onEachRuntime(newMachine, () => []);

      it("run by uid 1234 on the open network, writes that user's files and has an account for ssh", async () => {
        using model = await startModel({
          script: (body) => runThenAnswer(body, "ssh -G example.com >ssh.txt && echo hello >hello.txt"),
        });
        const machine = newMachine({ ordinaryUser: true });
        execFileSync("chown", ["-R", "1234", dirname(machine.home)]);
        expectTaskDone(machine, await machine.harness([...local(model.port), ...TASK], { uid: 1234 }));
        expect(statSync(join(machine.workspace, "hello.txt")).uid).toBe(1234);
        expect(machine.read("ssh.txt")).toMatch(/^user harness$/m);
      });

      it("is sent a prompt of 1 MB that starts with a dash, what is piped in, and the user's context", async () => {
        using model = await startModel();
        const machine = newMachine();
        const [piped, context] = [newMarker(), newMarker()];
        machine.write({ "../home/.agents/AGENTS.md": context });
        const prompt = `--help ${"word ".repeat(200_000)}end`;
        expectTaskDone(machine, await machine.harness(local(model.port), { input: prompt }));
        expect(JSON.stringify(model.requests.at(-1).body).includes(prompt)).toBe(true);
        await machine.harness([...local(model.port), "-p", "Review this"], { input: piped });
        const sent = JSON.stringify(model.requests.at(-1).body);
        expect(sent).toMatch(new RegExp(`Review this\\\\n.{0,20}${piped}`));
        expect(sent).toContain(context);
      });

      it.each([[[]], [["--json"]]])("fails on a bad key without insisting %j", async (flags) => {
        const key = `sk-bad-${newMarker()}`;
        const { code, stdout, stderr } = await newMachine(withKey(key)).harness([...cloud, ...flags, ...TASK]);
        expect([code, stdout + stderr]).toEqual([1, expect.stringContaining("Invalid API key")]);
        expect(modelReceived(key).filter(({ method }) => method === "POST").length).toBeLessThanOrEqual(3);
      });

      it("gives up on a model that keeps failing", async () => {
        using model = await startModel({ script: () => ({ status: 500, text: "Broken" }) });
        const { code, stdout } = await newMachine().harness([...local(model.port), "--json", ...TASK]);
        expect([code, eventsOf(stdout).at(-1).error]).toEqual([1, expect.any(String)]);
        expect(model.requests.length).toBeLessThanOrEqual(6);
      });

      it("is warned, and then stopped, when its provider is not on the list", async () => {
        const key = `sk-${newMarker()}`;
        const { code, stderr } = await newMachine(withKey(key)).harness([...cloud.with(-1, "allowed.test"), ...TASK]);
        expect([code, stderr]).toEqual([1, expect.stringMatching(/not on the allowlist.*cannot reach its model/s)]);
        expect(modelReceived(key)).toEqual([]);
      });

      it.each([
        ["--max-tokens", "100"],
        ["--budget", "0.0001"],
      ])(agent.hasLimits ? "is stopped by %s in an open run" : "refuses %s in an open run", async (flag, value) => {
        const open = cloud.slice(0, -2);
        const { code, stderr } = await newMachine(withKey("sk-1")).harness([...open, flag, value, ...TASK]);
        expect([code, stderr]).toEqual([agent.hasLimits ? 124 : 125, expect.stringContaining(flag)]);
      });

      describeUnless(lacksProgram("tmux"), "in a terminal", () => {
        it("answers a typed prompt in a locked run, with no avoidable refusal", async () => {
          using model = await startModel({ script: () => ({ text: "Nice to meet you." }) });
          const machine = newMachine();
          const flags = [...local(model.port), "--egress", "allowed.test"];
          await using terminal = await openTerminal(machine, [...machine.cli, ...flags]);
          await converse(
            terminal,
            [
              [/Good morning/, "Enter"],
              [agent.ready, "Good morning"],
            ],
            "Nice to meet you",
          );
          expect(avoidableRefusals(machine)).toEqual([]);
        });

        it("takes up a one-shot run's conversation in the cloud, with --hide-keys", async () => {
          const key = `sk-${newMarker()}`;
          const machine = newMachine(withKey(key));
          const flags = [...cloud, "--hide-keys"];
          const [{ conversation }] = eventsOf((await machine.harness([...flags, "--json", ...TASK])).stdout);
          await using terminal = await openTerminal(machine, [...machine.cli, ...flags, "--resume", conversation]);
          await converse(
            terminal,
            [
              [/RECALL/, "Enter"],
              [/Wrote hello/, "RECALL"],
            ],
            "History ",
          );
          expect(JSON.stringify(modelReceived(key))).toContain("RECALL");
          expect(avoidableRefusals(machine)).toEqual([]);
        });
      });
    });

    describeUnless(lacksBubblewrap(), "on bubblewrap", () => {
      let installed: string;
      // The image's /usr/local is an ordinary global install of the agent, with a Node that runs it.
      beforeAll(async () => {
        installed = scratchFolder();
        const container = await docker("create", image);
        await docker("cp", `${container}:/usr/local/.`, installed);
        await docker("rm", container);
        // Tens of thousands of files: left to the end of all tests, their removal looks like a hang.
        return () => rm(installed, { recursive: true });
      });
      const newMachine = (options?: MachineOptions) => {
        const machine = new Machine({ runtime: "bubblewrap", ...options });
        machine.cli[0] = join(installed, "bin/node");
        machine.env.PATH = `${installed}/bin:${machine.env.PATH}`;
        return machine;
      };
      onEachRuntime(newMachine, () => ["--gateway-ca", labFile("ca.pem")]);
    });
  });
}
