import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { hostname } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { Machine } from "../../support/machine.js";
import { describeOnOneRuntime } from "../../support/needs.js";
import { outputOf } from "../../support/process.js";
import { schemaFaults } from "../logs.js";

describeOnOneRuntime("a log for a security team", (runtime) => {
  it("says who ran what, is signed with a key that the sandbox cannot read, and outlasts a silent collector", async () => {
    const machine = new Machine({ runtime });
    const shell = (script) => outputOf(["sh", "-ec", script], machine.spawnOptions());
    await shell("openssl genpkey -algorithm ed25519 -out sign.pem; openssl pkey -in sign.pem -pubout -out sign.pub");
    const silent = createServer((socket) => socket.on("error", () => {}).resume()).listen(0, "127.0.0.1");
    await once(silent, "listening");
    onTestFinished(() => void silent.close());

    const flags = [
      "--egress",
      "allowed.test",
      "--sign-key",
      "sign.pem",
      "--otlp",
      `http://127.0.0.1:${silent.address().port}`,
    ];
    const result = await machine.sandbox(flags, "cat sign.pem; curl -sS https://allowed.test # private words");
    expect(result, result.stderr).toMatchObject({ code: 0, stdout: "hello from allowed.test\n" });
    expect(result.stderr).toContain("did not take 4 records: it was too slow");
    const records = machine.auditLog();
    expect(records.map(({ type }) => type)).toEqual(["start", "decision", "close", "end"]);
    expect(records[0]).toMatchObject({
      user: "root",
      machine: hostname(),
      workspace: machine.workspace,
      program: "sh",
    });
    expect(JSON.stringify(records)).not.toContain("private words");
    expect(schemaFaults(records)).toEqual([]);
    expect(await machine.harness(["audit", "verify", "--public-key", "sign.pub"])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^Intact and signed: 4 records/),
      stderr: "",
    });

    // The manual's description is enough for OpenSSL to check the signature.
    const { signature, seal: _, ...signed } = records.at(-1);
    writeFileSync(join(machine.workspace, "signed"), JSON.stringify(signed));
    writeFileSync(join(machine.workspace, "signature"), Buffer.from(signature, "base64"));
    await shell("openssl pkeyutl -verify -pubin -inkey sign.pub -rawin -in signed -sigfile signature");
    expect(await shell("openssl pkey -pubin -in sign.pub -outform der | sha256sum")).toContain(signed.keyId);
  });
});
