// The recipes of docs/services.md, against a project that the real Compose has started.
import { afterAll, beforeAll, expect, it } from "vitest";
import { condaProgram, lacksCondaProgram } from "../lab/conda.js";
import { LAB_IMAGE } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeUnless, lacksLab } from "../support/needs.js";
import { outputOf } from "../support/process.js";
import { newMarker, originsReceived } from "../support/received.js";
import { scratchFolder } from "../support/scratch.js";

const service = (name: string, port: number) => ({
  image: LAB_IMAGE,
  init: true,
  command: ["socat", `TCP-LISTEN:${port},fork,reuseaddr`, `SYSTEM:read -r line; echo ${name} got $$line`],
  healthcheck: { test: ["CMD", "socat", "/dev/null", `TCP:127.0.0.1:${port}`], interval: "1s" },
});

const PROJECT = {
  name: "shop",
  services: { db: { ...service("db", 5432), ports: ["127.0.0.1:15432:5432"] }, cache: service("cache", 6379) },
};

const ask = (address: string) => `echo hello | socat -t 20 - TCP:${address} 2>/dev/null | grep . || echo refused`;

describeUnless(lacksLab() ?? lacksCondaProgram("docker-compose"), "a Compose project", () => {
  let compose: (...args: string[]) => Promise<string>;
  beforeAll(async () => {
    const program = await condaProgram("docker-compose", "5");
    const cwd = scratchFolder({ "compose.yaml": JSON.stringify(PROJECT) });
    compose = (...args) => outputOf([program, ...args], { cwd });
    await compose("up", "--detach", "--wait");
  }, 600_000);
  afterAll(() => compose?.("down"));

  describeEachRuntime("with a published port", (runtime) => {
    it("is reached by --forward at the address in its own env file", async () => {
      const machine = new Machine({ runtime, ordinaryUser: true, files: { ".env": "DATABASE=localhost:15432\n" } });
      const flags = ["--egress", "allowed.test", "-e", ".env", "--forward", "15432"];
      const { stdout, stderr } = await machine.sandbox(flags, `${ask("$DATABASE")}; ${ask("cache:6379")}`);
      expect(stdout, stderr).toBe("db got hello\nrefused\n");
      expect(machine.decisions()).toMatchObject([
        { decision: "allow", host: "host.docker.internal", port: 15432 },
        { decision: "deny", host: "cache" },
      ]);
    });
  });

  it("is reached by its services' names through --gateway-network, and only those that are listed", async () => {
    const [machine, marker] = [new Machine({ runtime: "docker", ordinaryUser: true }), newMarker()];
    const flags = ["--gateway-network", "shop_default", "--egress", "db:5432,allowed.test"];
    const script = `${ask("db:5432")}; ${ask("cache:6379")}; curl -s https://denied.test/${marker} https://allowed.test`;
    const { stdout, stderr } = await machine.sandbox(flags, script);
    expect(stdout.trim(), stderr).toBe("db got hello\nrefused\nhello from allowed.test");
    expect(machine.decisions()).toContainEqual(expect.objectContaining({ decision: "allow", host: "db", port: 5432 }));
    expect(originsReceived(marker)).toEqual([]);
  });

  it("is reached whole through --network, and can be taken down as soon as the run ends", async () => {
    const machine = new Machine({ runtime: "docker", ordinaryUser: true });
    const flags = ["--network", "shop_default", "--port", "18457"];
    const { stdout, stderr } = await machine.sandbox(flags, `${ask("db:5432")}; ${ask("cache:6379")}`);
    expect(stdout, stderr).toBe("db got hello\ncache got hello\n");
    await compose("down");
    expect(await outputOf(["docker", "network", "ls"])).not.toContain("shop_default");
  });
});
