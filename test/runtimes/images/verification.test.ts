import { chmodSync, copyFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { VERSION } from "../../../src/host/package.js";
import { condaProgram, lacksCondaProgram } from "../../lab/conda.js";
import { REGISTRY_LOGIN, startRegistry } from "../../lab/registry.js";
import { docker } from "../../support/engine.js";
import { LAB_IMAGE } from "../../support/lab.js";
import { Machine } from "../../support/machine.js";
import { describeUnless, lacksLab, lacksProgram } from "../../support/needs.js";
import type { Result, Running } from "../../support/process.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";
import { Signing } from "./signing.js";

const OPEN = "spare.test:5443";
const PRIVATE = "spare.test:5444";
const TAG = `shell-${VERSION}`;
const CACHE = ".cache/harness/cosign-verified.json";
const IDENTITY = "https://github.com/example/harness/.github/workflows/release.yml@refs/tags/v";
const ISSUER = "https://token.actions.githubusercontent.com";

const lack = lacksLab() ?? lacksProgram("docker-registry") ?? lacksCondaProgram("cosign");

describeUnless(lack, "an image from HARNESS_REGISTRY", () => {
  let cosign: string;
  let trusted: Signing;
  let stranger: Signing;
  let signed: string;
  const registries: Running[] = [];

  /** Pushes an image that only the registry then holds under that name, and returns its digest reference. */
  async function publish(name: string, tag = TAG) {
    await docker("tag", LAB_IMAGE, `${OPEN}/${name}:${tag}`);
    const digest = (await docker("push", `${OPEN}/${name}:${tag}`)).match(/digest: (\S+)/)?.[1];
    await docker("rmi", `${OPEN}/${name}:${tag}`);
    return `${OPEN}/${name}@${digest}`;
  }

  /** A user whose only cosign is the real one, given `flags` as well. */
  function userOf(name: string, env: NodeJS.ProcessEnv = {}, flags = "") {
    const bin = scratchFolder({ cosign: `#!/bin/sh\nexec ${cosign} "$@" ${flags}\n` });
    chmodSync(join(bin, "cosign"), 0o755);
    const signer = { HARNESS_COSIGN_KEY: trusted.publicKey, HARNESS_COSIGN_TLOG: "skip" };
    const machine = new Machine({
      runtime: "docker",
      env: { PATH: bin, HARNESS_REGISTRY: `${OPEN}/${name}`, ...signer, ...env },
    });
    return {
      machine,
      run: (env = {}, flags: string[] = []) => machine.harness(["run", ...flags, "--", "echo", "ran"], { env }),
      removeCosign: () => rmSync(join(bin, "cosign")),
    };
  }

  const RAN = { code: 0, stdout: "ran\n" };
  const refused = (cause: string): Result => ({ code: 125, stdout: "", stderr: expect.stringContaining(cause) });

  beforeAll(async () => {
    cosign = await condaProgram("cosign", "3");
    const storage = scratchFolder();
    registries.push(await startRegistry(5443, storage), await startRegistry(5444, storage, { needsLogin: true }));
    [trusted, stranger] = await Promise.all([new Signing(cosign).generateKey(), new Signing(cosign).generateKey()]);
    signed = await publish("signed");
    await trusted.sign(signed);
    await trusted.attest(signed);
    await publish("unsigned");
  }, 300_000);
  afterAll(() => Promise.all(registries.map((registry) => registry.stop())));

  it("starts from its verified digest, and needs no cosign the second time", async () => {
    const { machine, run, removeCosign } = userOf("signed");
    expect(await run()).toMatchObject(RAN);
    expect(machine.auditLog()[0]).toMatchObject({ type: "start", image: signed });
    expect(JSON.parse(readFileSync(join(machine.home, CACHE), "utf8"))).toEqual({
      version: 1,
      verified: {
        [signed]: { tag: TAG, verifiedAt: expect.stringMatching(/^\d{4}-.*Z$/), signer: expect.any(String) },
      },
    });
    removeCosign();
    expect(await run()).toMatchObject(RAN);
  });

  it("is verified again when the key's file changes", async () => {
    const key = join(scratchFolder(), "key.pub");
    const { run } = userOf("signed", { HARNESS_COSIGN_KEY: key });
    copyFileSync(trusted.publicKey, key);
    expect(await run()).toMatchObject(RAN);
    copyFileSync(stranger.publicKey, key);
    expect(await run()).toEqual(refused("The signature of"));
  });

  it("is refused when unsigned, and runs with --no-verify", async () => {
    const { run } = userOf("unsigned");
    expect(await run()).toEqual(refused("The signature of"));
    expect(await run({}, ["--no-verify"])).toMatchObject(RAN);
  });

  it("is refused until the signer attests its provenance", async () => {
    const reference = await publish("unattested");
    await trusted.sign(reference);
    const { run } = userOf("unattested");
    expect(await run()).toEqual(refused("The provenance attestation of"));
    await trusted.attest(reference, "custom");
    await stranger.attest(reference);
    expect(await run()).toEqual(refused("The provenance attestation of"));
  });

  it("needs the transparency log by default, whatever cosign's own variables say", async () => {
    const loosened = { COSIGN_INSECURE_IGNORE_TLOG: "true", COSIGN_PRIVATE_INFRASTRUCTURE: "true" };
    const { run } = userOf("signed", { HARNESS_COSIGN_TLOG: "", ...loosened });
    expect(await run()).toEqual(refused("The signature of"));
  });

  it("says how to install a missing cosign", async () => {
    const { run, removeCosign } = userOf("signed");
    removeCosign();
    expect(await run()).toEqual(refused("brew install cosign"));
  });

  it("names a cosign that is too old for the signature's format", async () => {
    const bin = scratchFolder({ cosign: '#!/bin/sh\n[ "$1" = version ] && echo "GitVersion:    v2.4.1"\n' });
    chmodSync(join(bin, "cosign"), 0o755);
    expect(await userOf("signed").run({ PATH: bin })).toEqual(refused("Install cosign 3 or later: 2.4.1"));
  });

  it("is not verified under HARNESS_IMAGE_TAG, with a notice", async () => {
    await publish("unsigned", "shell-nightly");
    expect(await userOf("unsigned").run({ HARNESS_IMAGE_TAG: "nightly" })).toEqual({
      ...RAN,
      stderr: expect.stringContaining(`${OPEN}/unsigned:shell-nightly is not verified`),
    });
  });

  it("is pulled and verified with the user's registry login", async () => {
    const { machine, run } = userOf("signed", { HARNESS_REGISTRY: `${PRIVATE}/signed` });
    expect(await run()).toEqual(refused("login"));
    const auths = { [PRIVATE]: { auth: btoa(REGISTRY_LOGIN) } };
    writeFiles(machine.home, { ".docker/config.json": JSON.stringify({ auths }) });
    expect(await run()).toMatchObject(RAN);
  });

  it("must match a keyless identity and its issuer whole", async () => {
    const reference = await publish("keyless");
    const workflow = new Signing(cosign, ["--new-bundle-format=false"]);
    const authority = await workflow.certify(IDENTITY + VERSION, ISSUER);
    await workflow.sign(reference);
    await workflow.attest(reference);
    // The user's cosign is pointed at the test's authority. The identity and the issuer come from the product alone.
    const ownSigstore = `--certificate-chain=${authority} --insecure-ignore-sct --insecure-ignore-tlog --new-bundle-format=false`;
    const keyless = {
      HARNESS_COSIGN_KEY: "",
      HARNESS_COSIGN_TLOG: "",
      HARNESS_COSIGN_IDENTITY: `${IDENTITY}{version}`,
    };
    const { run } = userOf("keyless", keyless, ownSigstore);

    expect(await run()).toMatchObject(RAN);
    for (const other of [
      { HARNESS_COSIGN_IDENTITY: IDENTITY },
      { HARNESS_COSIGN_IDENTITY: ".*" },
      { HARNESS_COSIGN_ISSUER: "https://issuer.test" },
    ]) {
      expect(await run(other)).toEqual(refused("none of the expected identities matched"));
    }
  });
});
