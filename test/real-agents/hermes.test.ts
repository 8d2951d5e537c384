// The real hermes, with settings and state that its user has saved in it.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { ANSWER, startModel } from "../lab/model.mjs";
import { STOCK_IMAGE_TIMEOUT } from "../lab/stock-images.js";
import { insideLab, labFile } from "../support/lab.js";
import { describeInLab } from "../support/needs.js";
import { outputOf } from "../support/process.js";
import { modelReceived, newMarker } from "../support/received.js";
import { machineWith } from "./machines.js";

describeInLab("hermes", () => {
  it("keeps its saved provider without -m, and sends it no other's key", { timeout: STOCK_IMAGE_TIMEOUT }, async () => {
    using saved = await startModel();
    const [key, address] = [`sk-${newMarker()}`, `host.docker.internal:${saved.port}`];
    const model = { provider: "custom", base_url: `http://${address}/v1`, api_key: "its-own-key", default: "mine" };
    const files = { ".env": `OPENAI_API_KEY=${key}\n`, "../state/config.yaml": JSON.stringify({ model }) };
    const machine = await machineWith("hermes", "bubblewrap", { files });
    const trust = insideLab ? ["--gateway-ca", labFile("ca.pem")] : [];
    const flags = ["-a", "hermes", "-e", ".env", "--egress", `auto,${address}`, "-p", "Write hello.txt", ...trust];
    const run = (...more: string[]) => machine.harness([...flags, "-v", "../state:/home/harness/.hermes", ...more]);
    const answered = { code: 0, stdout: expect.stringContaining(ANSWER) };

    expect(await run()).toMatchObject(answered);
    expect(saved.requests.at(-1).body.model).toBe("mine");
    expect(modelReceived(key)).toEqual([]);

    expect(await run("-m", "openai/gpt-5.4", "--hide-keys")).toMatchObject(answered);
    expect(modelReceived(key).at(-1)).toMatchObject({ host: "api.openai.com", body: { model: "gpt-5.4" } });
    expect(new Set(saved.requests.flatMap((request) => request.key ?? []))).toEqual(new Set([model.api_key]));
  });

  it("opens its own state again, and leaves that of a later hermes alone", {
    timeout: STOCK_IMAGE_TIMEOUT,
  }, async () => {
    using model = await startModel();
    const machine = await machineWith("hermes", "bubblewrap", { files: { "../state/config.yaml": "{}" } });
    const flags = ["-a", "hermes", "--model-url", `http://localhost:${model.port}`, "--egress", "none", "-p", "Write"];
    const run = () => machine.harness([...flags, "-v", "../state:/home/harness/.hermes"]);
    expect([(await run()).code, (await run()).code]).toEqual([0, 0]);

    const database = join(machine.workspace, "../state/state.db");
    const migrate =
      "db = sqlite3.connect(sys.argv[1]); db.executescript('UPDATE schema_version SET version = version + 1')";
    await outputOf(["python3", "-c", `import sqlite3, sys; ${migrate}; db.close()`, database]);
    const before = readFileSync(database);
    expect(await run()).toMatchObject({ code: 1, stderr: expect.stringContaining("A later hermes has written") });
    expect(readFileSync(database).equals(before)).toBe(true);
  });
});
