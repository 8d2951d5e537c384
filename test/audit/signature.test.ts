import { createPublicKey, generateKeyPairSync } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { AuditLog } from "../../src/audit/log.js";
import { hashLine, seal } from "../../src/audit/records.js";
import { keyIdOf, readPublicKey, readSignKey } from "../../src/audit/signature.js";
import { verifyLog } from "../../src/audit/verify.js";
import { readJsonLines } from "../support/json-lines.js";
import { scratchFolder } from "../support/scratch.js";
import { endLog, newLogFile, ORDINARY, schemaFaults, writeLog } from "./logs.js";

const { privateKey, publicKey } = generateKeyPairSync("ed25519");
const pem = (key, more = {}) => key.export({ type: key.type === "public" ? "spki" : "pkcs8", format: "pem", ...more });
const saved = (content) => join(scratchFolder({ "key.pem": content }), "key.pem");
const faultsOf = async (file, key = publicKey, run = undefined) =>
  (await verifyLog({ file, run }, { publicKey: key })).problems.map(({ kind }) => kind);

function signedLog(signKey = privateKey, file = newLogFile(), runId = "run1") {
  const log = AuditLog.open({ file, runId, signKey });
  log.append(ORDINARY);
  return endLog(log).file;
}

/** Edits the records and computes a whole new chain, as anyone who can write the file could. */
function rewrite(file, edit) {
  let prev = "0".repeat(64);
  const lines = readJsonLines(file).map(({ seal: _, ...record }) => {
    const text = JSON.stringify(edit({ ...record, prev }));
    const line = record.type === "end" ? seal(text) : text;
    prev = hashLine(line);
    return `${line}\n`;
  });
  writeFileSync(file, lines.join(""));
  return file;
}

it.each([
  ["ed25519", {}],
  ["ec", { namedCurve: "P-256" }],
  ["rsa", { modulusLength: 1024 }],
])("signs with an %s key, in a log that also verifies without one", async (type, options) => {
  const pair = generateKeyPairSync(type, options);
  const file = signedLog(readSignKey(saved(pem(pair.privateKey))));
  expect(await faultsOf(file, readPublicKey(saved(pem(pair.publicKey))))).toEqual([]);
  expect(await faultsOf(file)).toEqual(["wrong-signature"]);
  expect((await verifyLog({ file })).ok).toBe(true);
  expect(schemaFaults(readJsonLines(file))).toEqual([]);
});

it("finds a log that was rewritten with new hashes, which passes without the key", async () => {
  const edits = [
    ["wrong-signature", (record) => (record.host === "b.test" ? { ...record, host: "c.test" } : record)],
    ["wrong-signature", (record) => (record.type === "end" ? { ...record, exitCode: 1 } : record)],
    ["unsigned", ({ keyId: _id, signature: _signature, ...record }) => record],
  ];
  for (const [kind, edit] of edits) {
    const file = rewrite(signedLog(), edit);
    expect((await verifyLog({ file })).ok).toBe(true);
    expect(await faultsOf(file)).toEqual([kind]);
  }
  expect(await faultsOf(rewrite(signedLog(), (record) => record))).toEqual([]);
});

it("wants every run of a file signed, and a log that ends", async () => {
  const file = signedLog(privateKey, writeLog().file, "run2");
  expect(await faultsOf(file)).toEqual(["unsigned"]);
  expect(await faultsOf(file, publicKey, { id: "run2" })).toEqual([]);
  const cut = signedLog();
  writeFileSync(cut, readFileSync(cut, "utf8").replace(/.*\n$/, ""));
  expect(await faultsOf(cut)).toEqual(["no-end"]);
});

it("reads a key however it was saved, and explains one that it cannot use", () => {
  const text = pem(privateKey);
  const forms = [`\uFEFF${text}`, text.replaceAll("\n", " \r\n\r\n  "), Buffer.from(`\uFEFF${text}`, "utf16le")];
  for (const form of forms) expect(keyIdOf(readSignKey(saved(form)))).toBe(keyIdOf(createPublicKey(text)));
  const encrypted = pem(privateKey, { cipher: "aes-128-cbc", passphrase: "secret" });
  for (const bad of ["", pem(publicKey), encrypted, pem(generateKeyPairSync("x25519").privateKey)]) {
    expect(() => readSignKey(saved(bad))).toThrow("is not an unencrypted Ed25519, ECDSA or RSA private key");
  }
});
