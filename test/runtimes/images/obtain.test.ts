import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import versions from "../../../images/versions.json" with { type: "json" };
import { packagePath, VERSION } from "../../../src/host/package.js";
import { withAgent } from "../../../src/images/layer.js";
import { obtainImage } from "../../../src/images/obtain.js";
import { recipesFor, withExtraCa } from "../../../src/images/recipes.js";
import { signerOf } from "../../../src/images/signer.js";
import { repositoryOf } from "../../../src/images/store.js";
import { VerifiedDigests } from "../../../src/images/verify.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";
import { contextWith } from "./context.js";

const AGENTS = Object.keys(versions.images);
const DIGEST = `sha256:${"a".repeat(64)}`;
const KEYLESS = { HARNESS_COSIGN_IDENTITY: "someone@example.com" };

/** A store in which every image is present, with these digests. */
const storeWith = (repoDigests: string[] = []) => ({
  inspect: async () => ({ id: DIGEST, repoDigests }),
  pull: async () => {},
  build: async () => {},
});

it("adds no agent to an image whose ONBUILD steps that would run", async () => {
  const store = {
    inspect: async (image) => (image === "mine" ? { id: DIGEST, repoDigests: [], hasOnBuild: true } : undefined),
    findFiles: async () => [],
  };
  const request = {
    image: "mine",
    layer: { agent: "pi", program: "pi" },
    source: { name: "pi" },
    mounts: [],
    files: [],
  };
  await expect(withAgent(request, store, { env: { HOME: scratchFolder() } })).rejects.toThrow("ONBUILD steps");
});

describe("the pins", () => {
  it("name the base by digest, and resolve nothing younger than 7 days", () => {
    expect(versions.base).toMatch(/@sha256:[0-9a-f]{64}$/);
    expect(Date.now() - Date.parse(versions.resolveBefore)).toBeGreaterThanOrEqual(7 * 86_400_000);
  });

  it.for(AGENTS)("give each argument of the %s image a value", (agent) => {
    for (const { dockerfile, args } of recipesFor(agent, {})) {
      const wanted = readFileSync(packagePath("images", dockerfile), "utf8").match(/(?<=^ARG )\w+$/gm);
      expect(Object.keys(args).sort()).toEqual(wanted?.sort());
    }
  });
});

describe("a local image", () => {
  it("has a tag that follows its base, down to the agent's own layer", () => {
    const tags = [{}, { HARNESS_BASE_IMAGE: "mirror.test/node:24" }].flatMap((env) => recipesFor("pi", env));
    expect(new Set(tags.map(({ tag }) => tag)).size).toBe(4);
    expect(recipesFor("pi", { HARNESS_BASE_IMAGE: " " })).toEqual(recipesFor("pi", {}));
  });

  it("gets the user's certificates once each, and no key that lies beside them", () => {
    const certificate = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n";
    const key = "-----BEGIN PRIVATE KEY-----\nREVG\n-----END PRIVATE KEY-----\n";
    const folder = scratchFolder({ one: `\ufeff${key}${certificate}`.replaceAll("\n", "\r\n"), two: certificate });
    const env = { NODE_EXTRA_CA_CERTS: join(folder, "one"), SSL_CERT_FILE: join(folder, "two") };
    expect(withExtraCa(recipesFor("shell", {})[0], env).context["extra-ca.crt"]).toBe(certificate);
  });

  it("is refused for an unknown agent", () => {
    expect(() => recipesFor("constructor", {})).toThrow('no image for the agent "constructor"');
  });
});

describe("a published image", () => {
  const obtain = (agent: string, env: NodeJS.ProcessEnv, verify = true, store = storeWith()) =>
    obtainImage({ kind: "agent", agent, verify }, store, contextWith({ HARNESS_REGISTRY: "r.test/h", ...env }));

  it("is tagged with the version, after the agent's name unless that is pi", async () => {
    expect(await obtain("pi", {}, false)).toBe(`r.test/h:${VERSION}`);
    expect(await obtain("codex", { HARNESS_REGISTRY: " R.test:5000/h/ " }, false)).toBe(
      `r.test:5000/h:codex-${VERSION}`,
    );
    expect(await obtain("hermes", { HARNESS_IMAGE_TAG: "dev" })).toBe("r.test/h:hermes-dev");
  });

  it.for([
    [{ HARNESS_REGISTRY: "https://r.test/h" }, "not the name of a repository"],
    [{ HARNESS_REGISTRY: "r.test/h:latest" }, "not the name of a repository"],
    [{ HARNESS_REGISTRY: "--help" }, "not the name of a repository"],
    [{ HARNESS_IMAGE_TAG: "a/b" }, "not a valid tag"],
    [{}, "nothing says who signs"],
    [{ ...KEYLESS, HARNESS_COSIGN_KEY: "key.pub" }, "together with a keyless identity"],
    [{ ...KEYLESS, HARNESS_COSIGN_TLOG: "skip" }, "without the transparency log"],
    [{ ...KEYLESS, HARNESS_COSIGN_TLOG: "no" }, "unknown value"],
    [{ HARNESS_COSIGN_KEY: "/absent.pub" }, "no such file"],
  ] as const)("is refused with %j", async ([env, cause]) => {
    await expect(obtain("pi", env)).rejects.toMatchObject({
      code: "invalid-input",
      message: expect.stringContaining(cause),
    });
  });

  it("takes no digest of another repository for its own", async () => {
    await expect(obtain("pi", KEYLESS, true, storeWith([`r.test/other@${DIGEST}`]))).rejects.toThrow(
      "no registry digest",
    );
  });

  it.for([
    ["docker.io/library/node:24", "node"],
    [`index.docker.io/example/harness@${DIGEST}`, "example/harness"],
    ["r.test:5000/h", "r.test:5000/h"],
    [`r.test:5000/h:1@${DIGEST}`, "r.test:5000/h"],
  ] as const)("%s lies in the repository %s", ([reference, repository]) => {
    expect(repositoryOf(reference)).toBe(repository);
  });
});

describe("the cache of verified digests", () => {
  const reference = `r.test/h@${DIGEST}`;

  it.for([
    "{",
    "null",
    '{"version":1,"verified":[]}',
    `{"version":1,"verified":{"${reference}":null}}`,
    `{"version":1,"verified":{"${reference}":{"tag":"1","verifiedAt":"2026-01-01T00:00:00Z"}}}`,
  ])("trusts nothing in %s, and can be added to", (content) => {
    const { env } = contextWith();
    writeFiles(env.HOME, { ".cache/harness/cosign-verified.json": content });
    const verified = new VerifiedDigests(env, signerOf(KEYLESS));
    expect(verified.has(reference)).toBe(false);
    verified.add(reference, "1");
    expect(verified.has(reference)).toBe(true);
  });

  it("does not let a check without the transparency log stand for one with it", () => {
    const { env } = contextWith({ HARNESS_COSIGN_KEY: "awskms:///alias/release" });
    new VerifiedDigests(env, signerOf({ ...env, HARNESS_COSIGN_TLOG: "skip" })).add(reference, "1");
    expect(new VerifiedDigests(env, signerOf(env)).has(reference)).toBe(false);
  });
});
