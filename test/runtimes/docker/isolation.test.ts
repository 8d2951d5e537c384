import { expect, it } from "vitest";
import { confirmIsolation, findIsolation } from "../../../src/runtimes/docker/container/isolation.js";

const gvisor = (...flags: string[]) => ({
  runsc: { path: "/usr/bin/runsc", runtimeArgs: ["--oci-seccomp", ...flags] },
});
const FORWARDS = { network: { kind: "gateway", forwards: [5432] } };

const find = (isolation: string, runtimes: object, plan = {}) =>
  findIsolation({ isolation, main: {}, network: { kind: "open" }, ...plan }, { description: "Docker", runtimes });

it.each([
  ["gvisor", gvisor(), {}, "runsc", false],
  ["gvisor", { gvisor: gvisor().runsc }, {}, "gvisor", false],
  ["gvisor", gvisor("-network", "host", "--overlay2=none"), { ...FORWARDS, setup: {} }, "runsc", true],
  ["fast", { fast: { path: "/bin/crun" } }, { ...FORWARDS, resources: { maxProcesses: 9 } }, "fast", true],
  ["io.containerd.kata.v2", {}, { setup: {} }, "io.containerd.kata.v2", false],
])("finds %s among %j", (name, runtimes, plan, runtime, sharesLoopback) => {
  expect(find(name, runtimes, plan)).toMatchObject({ runtime, sharesLoopback });
});

it.each([
  ["gvisor", { runc: {} }, {}, 'no runtime named "runsc"'],
  ["gvisor", { runsc: { path: "runsc" } }, {}, "seccomp profile"],
  ["gvisor", gvisor("--oci-seccomp=false"), {}, "seccomp profile"],
  ["constructor", {}, {}, "no runtime named"],
  ["gvisor", gvisor("--network=host", "--network=sandbox"), FORWARDS, "--forward cannot go"],
  ["kata", { kata: { runtimeType: "io.containerd.kata.v2" } }, FORWARDS, "--forward cannot go"],
  ["gvisor", gvisor(), { setup: {} }, "--setup cannot go"],
  ["gvisor", gvisor(), { keepAs: "mine" }, "A kept sandbox cannot go"],
  ["gvisor", gvisor(), { resources: { maxProcesses: 9 } }, "--max-processes cannot go"],
])("refuses %s among %j with %j", (name, runtimes, plan, message) => {
  expect(() => find(name, runtimes, plan)).toThrow(message);
});

it("refuses an engine that drops the setting", async () => {
  const container = { inspect: async () => ({ HostConfig: { Runtime: "oci" } }) };
  await expect(confirmIsolation({ runtime: "runsc" }, container)).rejects.toThrow("did not put the sandbox under");
});
