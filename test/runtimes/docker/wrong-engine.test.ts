import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { leftovers } from "../../support/engine.js";
import { Machine } from "../../support/machine.js";
import { describeInLab } from "../../support/needs.js";
import { scratchFolder } from "../../support/scratch.js";
import { Relay } from "./relay.js";

describe("a socket that is not an engine's", () => {
  it.each([
    ["<html>", "something else answers there"],
    ["null", "cannot run a sandbox"],
  ])("is refused when it answers %s", async (body, cause) => {
    const path = join(scratchFolder(), "other.sock");
    const server = createServer((_request, response) => response.end(body)).listen(path);
    onTestFinished(() => void server.close());
    const result = await new Machine({ runtime: "docker", env: { DOCKER_HOST: `unix://${path}` } }).sandbox([], "true");
    expect(result).toMatchObject({ code: 125, stderr: expect.stringContaining(cause) });
  });
});

describeInLab("an engine that does not seal the network", () => {
  it("gets no sandbox", async () => {
    const { machine } = new Relay({ edit: (text) => text.replace("inhibit_ipv4", "unknown_ipv4") });
    const result = await machine.sandbox(["--egress", "allowed.test"], "echo ran");
    expect(result).toMatchObject({ code: 125, stdout: "", stderr: expect.stringContaining("did not seal") });
    expect(await leftovers(machine.lastRunId())).toEqual([]);
  });
});
