// The OpenTelemetry Collector itself, built from its Go modules, receives the records of real runs.
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { readJsonLines } from "../support/json-lines.js";
import { labFile, outsideLab } from "../support/lab.js";
import { Machine } from "../support/machine.js";
import { describeEachRuntime, describeUnless, lacksProgram } from "../support/needs.js";
import { outputOf, start } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";

const BUILD_FOLDER = join(process.env.LAB_ROOT ?? "/tmp/harness-lab", "cache/collector-0.165");
const COLLECTOR = join(BUILD_FOLDER, "collector");
const ADDRESS = "localhost:14318";

async function buildCollector() {
  if (existsSync(COLLECTOR)) return;
  cpSync(join(import.meta.dirname, "program"), BUILD_FOLDER, { recursive: true });
  const build = [
    "env",
    "CGO_ENABLED=0",
    "go",
    "build",
    "-C",
    BUILD_FOLDER,
    "-mod=mod",
    "-gcflags=all=-N -l",
    "-o",
    COLLECTOR,
  ];
  await outputOf(outsideLab(build));
}

function configFor(path) {
  const tls = { cert_file: labFile("cert.pem"), key_file: labFile("key.pem") };
  return JSON.stringify({
    receivers: { otlp: { protocols: { http: { endpoint: ADDRESS, tls } } } },
    exporters: { file: { path } },
    service: {
      telemetry: { metrics: { level: "none" } },
      pipelines: { logs: { receivers: ["otlp"], exporters: ["file"] } },
    },
  });
}

const fieldsOf = ({ attributes }) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

describeUnless(lacksProgram("go"), "the OpenTelemetry Collector", () => {
  beforeAll(buildCollector, 1_800_000);

  describeEachRuntime("takes a run's records over TLS", (runtime) => {
    it("with their fields, and its copy is the signed log", async () => {
      const [machine, folder] = [new Machine({ runtime }), scratchFolder()];
      writeFileSync(join(folder, "config.yaml"), configFor(join(folder, "out.jsonl")));
      await using collector = start([COLLECTOR, "--config", join(folder, "config.yaml")]);
      await collector.waitFor("Everything is ready");
      await outputOf(["openssl", "genpkey", "-algorithm", "ed25519", "-out", join(folder, "key.pem")]);

      const flags = ["--egress", "allowed.test", "--otlp", `https://${ADDRESS}`, "--sign-key", join(folder, "key.pem")];
      const result = await machine.sandbox(flags, "curl -s https://denied.test; curl -sS https://allowed.test");
      expect(result, result.stderr).toMatchObject({ code: 0, stderr: expect.not.stringContaining("collector") });
      await collector.stop();

      const batches = readJsonLines(join(folder, "out.jsonl")).flatMap(({ resourceLogs }) => resourceLogs);
      const records = batches.flatMap(({ scopeLogs }) => scopeLogs[0].logRecords);
      expect(fieldsOf(batches[0].resource)).toMatchObject({ "service.name": "harness", "host.name": hostname() });
      const refusal = records.find(({ severityText }) => severityText === "WARN");
      expect(refusal.eventName).toBe("harness.decision");
      expect(fieldsOf(refusal)).toMatchObject({ "harness.host": "denied.test", "harness.port": "443" });
      expect(Number(refusal.timeUnixNano.slice(0, -6))).toBe(Date.parse(JSON.parse(refusal.body.stringValue).time));

      const copy = records.map(({ body }) => `${body.stringValue}\n`).join("");
      expect(copy).toBe(readFileSync(join(machine.runsFolder, machine.lastRunId(), "audit.jsonl"), "utf8"));
      machine.write({ "copy.jsonl": copy });
      const verified = await machine.harness([
        "audit",
        "verify",
        "copy.jsonl",
        "--public-key",
        join(folder, "key.pem"),
      ]);
      expect(verified).toMatchObject({ code: 0, stdout: expect.stringContaining("Intact and signed") });
    });
  });
});
