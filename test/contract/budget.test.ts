import { readFileSync } from "node:fs";
import { Ajv2020 } from "ajv/dist/2020.js";
import { expect, it } from "vitest";
import { startModel } from "../lab/model.mjs";
import { CHECKOUT, labFile } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeOnOneRuntime } from "../support/needs.js";
import { modelReceived, newMarker } from "../support/received.js";

/** The scripted model reports 100 tokens in and 20 out for each call. */
const call = (url: string, model: string, prompt = "hi") =>
  `curl -sS ${url} -d '${JSON.stringify({ model, stream: true, messages: [{ role: "user", content: prompt }] })}'`;

describeEachRuntime("a budget", (runtime) => {
  it("stops a program that ignores it, and reports its usage without its prompt", async () => {
    const [machine, marker] = [new Machine({ runtime }), newMarker()];
    const flags = ["--egress", "api.anthropic.com", "--gateway-ca", labFile("ca.pem"), "--result-file", "result.json"];
    const once = call("https://api.anthropic.com/v1/messages", "claude-sonnet-4-5", marker);
    const script = `for i in $(seq 20); do ${once} & done; wait; sleep 60`;
    const { code, stderr } = await machine.sandbox([...flags, "--max-tokens", "300"], script);

    expect(code, stderr).toBe(124);
    expect(modelReceived(marker)).toHaveLength(3);
    expect(stderr).toContain("The run has used 360 tokens of --max-tokens 300.");
    expect(stderr).toContain("usage    claude-sonnet-4-5: 3 requests, 360 tokens (300 in, 60 out), $0.0018");
    const usage = [{ model: "claude-sonnet-4-5", requests: 3, inputTokens: 300, outputTokens: 60, costUsd: 0.0018 }];
    expect(JSON.parse(machine.read("result.json"))).toMatchObject({ status: "failed", exitCode: 124, usage });
    const schema = JSON.parse(readFileSync(`${CHECKOUT}/schemas/audit-record.schema.json`, "utf8"));
    const isValid = new Ajv2020({ strict: false, validateFormats: false }).compile(schema);
    expect(machine.auditLog().filter((record) => !isValid(record))).toEqual([]);
    expect(JSON.stringify(machine.auditLog())).not.toContain(marker);
    await machine.harness(["audit", "report", "--output", "report.html"]);
    expect(machine.read("report.html")).toMatch(/Model usage.*claude-sonnet-4-5.*\$0\.0018/s);
  });
});

describeOnOneRuntime("a budget on a local server", (runtime) => {
  it("needs a price, and gives 124 even if the program ends by itself", async () => {
    using model = await startModel();
    const server = `host.docker.internal:${model.port}`;
    const spec = {
      command: call(`http://${server}/v1/chat/completions`, "mine"),
      egress: { allow: server },
      budget: { usd: 0.1, meter: `http://localhost:${model.port}/v1` },
    };
    const file = { apiVersion: "harness/v1", kind: "Harness", metadata: { name: "demo" }, spec };
    const machine = new Machine({ runtime, files: { "harness.yaml": JSON.stringify(file) } });
    const apply = (...flags: string[]) => machine.harness(["apply", "-f", "harness.yaml", ...flags]);

    expect(await apply()).toMatchObject({ code: 125, stderr: expect.stringContaining("--price 'mine=INPUT,OUTPUT'") });
    expect(model.requests).toEqual([]);
    expect(await apply("--price", "mine=1000,1000")).toMatchObject({ code: 124 });
    expect(machine.auditLog().at(-1)).toMatchObject({
      exitCode: 124,
      error: "The run has spent $0.12 of --budget 0.1.",
    });
    expect(await apply("--price", "mine=1000,1000", "--budget", "0.12")).toMatchObject({ code: 0 });
  });
});
