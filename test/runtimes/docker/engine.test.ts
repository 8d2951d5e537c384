import { chmodSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { loginFor, registryOf } from "../../../src/runtimes/docker/images/logins.js";
import { connect } from "../../../src/runtimes/docker/runtime.js";
import { scratchFolder } from "../../support/scratch.js";
import { context } from "./contexts.js";

describe("finding the engine", () => {
  const nowhere = scratchFolder();
  const DOCKER_CONFIG = scratchFolder({
    "config.json": '\ufeff{"currentContext": "current"}\r\n',
    ...context("current", `unix://${nowhere}/current.sock`),
    ...context("named", `unix://${nowhere}/named.sock`),
  });

  it.each([
    [{}, "current.sock: there is no such socket"],
    [{ DOCKER_CONTEXT: "named" }, "named.sock"],
    [{ DOCKER_CONTEXT: "named", DOCKER_HOST: `unix://${nowhere}/host.sock` }, "host.sock"],
    [{ DOCKER_CONTEXT: "absent" }, 'no Docker context named "absent"'],
    [{ DOCKER_HOST: "ssh://me@localhost" }, "over ssh://"],
    [{ DOCKER_HOST: "ftp://localhost" }, "not the address of a Docker engine"],
  ])("with %j, says why none is available", async (env, message) => {
    const failure = { code: "unavailable", message: expect.stringContaining(message) };
    await expect(connect({ DOCKER_CONFIG, ...env })).rejects.toMatchObject(failure);
  });
});

describe("registry logins", () => {
  const PATH = scratchFolder({
    "docker-credential-vault": `#!/bin/sh\nread server; echo '{"Username":"helped","Secret":"for '$server'"}'`,
  });
  chmodSync(join(PATH, "docker-credential-vault"), 0o755);
  const config = {
    auths: {
      "https://index.docker.io/v1/": { auth: btoa("hub:a:b") },
      "https://stored.test/v2/": { auth: btoa("me:c") },
    },
    credHelpers: { "helped.test:5000": "vault" },
  };

  it.each([
    ["acme/tool:1", { username: "hub", password: "a:b" }],
    ["stored.test/tool", { username: "me", password: "c" }],
    ["helped.test:5000/tool", { username: "helped", password: "for helped.test:5000" }],
    ["stranger.test/tool", undefined],
  ])("gives %s its own registry's login only", async (image, expected) => {
    const login = await loginFor(registryOf(image), config, { env: { PATH }, signal: new AbortController().signal });
    expect(login && { username: login.username, password: login.password }).toEqual(expected);
  });
});
