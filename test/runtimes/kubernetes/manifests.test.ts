import { X509Certificate } from "node:crypto";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { literal } from "../../../src/runtimes/kubernetes/manifests/containers.js";
import {
  controllerOf,
  secretManifestsOf,
  supportingObjectsOf,
} from "../../../src/runtimes/kubernetes/manifests/objects.js";
import { attendedWorkload } from "../../../src/runtimes/kubernetes/manifests/workload.js";
import { clusterPlan } from "../../../src/runtimes/kubernetes/supported.js";
import { manifestsOf } from "../../../src/workflow/manifests.js";
import { previewWorkflow } from "../../../src/workflow/preview.js";
import { type Files, scratchFolder } from "../../support/scratch.js";
import { ref, workflow } from "../../workflow/files.js";

interface Setting {
  env?: Record<string, string>;
  files?: Files;
  name?: string;
}

async function preview({ sandbox, ...spec }: Record<string, unknown>, { env: given, files, name }: Setting = {}) {
  const file = workflow(
    { command: "true", ...spec, sandbox: { runtime: "kubernetes", image: "box", ...(sandbox as object) } },
    name,
  );
  const env = { HOME: scratchFolder(), HARNESS_POD_IMAGE: "pod", ...given };
  return previewWorkflow("harness.yaml", { cwd: scratchFolder({ "harness.yaml": file, ...files }), env });
}

async function printed(spec: Record<string, unknown>, setting: Setting = {}) {
  const previewed = await preview(spec, setting);
  const { objects, secrets } = JSON.parse(JSON.stringify(await manifestsOf(previewed, previewed.facts.env)));
  const controller = objects.at(-1);
  const settings = JSON.parse(objects[0].data["gateway.json"]);
  return { objects, secrets, controller, settings, pod: controller.spec.template.spec };
}

const containersOf = (pod) => [...pod.initContainers, ...pod.containers];

const CONFIDENTIAL = {
  source: { repo: "https://bot:value-of-password@git.example.com/app" },
  secrets: ["TOKEN@api.example.com"],
  envFiles: [".env"],
  env: { OPEN: "spelled-out", FILLED: ref("OUTSIDE") },
  egress: { upstreamProxy: "http://user:value-of-login@proxy.example.com:3128" },
};
const ITS_VALUES = {
  env: { OUTSIDE: "value-of-outside" },
  files: { ".env": "TOKEN=value-of-token\nALIAS=value-of-token\nPLAIN=value-of-plain\n" },
};

describe("a pod", () => {
  it("starts the rules before anything that runs with the sandbox, and gives only them a capability", async () => {
    const { pod } = await printed(CONFIDENTIAL, ITS_VALUES);
    const rights = containersOf(pod).map(({ name, securityContext: { runAsUser, capabilities } }) => [
      name,
      runAsUser,
      capabilities.add,
    ]);
    expect(rights).toEqual([
      ["source", 1000, undefined],
      ["rules", 0, ["NET_ADMIN"]],
      ["files", 1000, undefined],
      ["gateway", 65532, undefined],
      ["sandbox", 1000, undefined],
    ]);
    for (const { securityContext } of containersOf(pod)) {
      expect(securityContext).toMatchObject({ allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } });
    }
    expect(pod).toMatchObject({
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      securityContext: { seccompProfile: { type: "RuntimeDefault" } },
    });
  });

  it.for(["never", "always"])("limits the sandbox and no other container, with restart: %s", async (restart) => {
    const { pod } = await printed({ sandbox: { restart, memory: "1g", cpus: 0.25 } });
    const limited = containersOf(pod).flatMap(({ name, resources }) => (resources ? { name, resources } : []));
    expect(limited).toEqual([{ name: "sandbox", resources: { limits: { memory: "1073741824", cpu: "250m" } } }]);
  });

  it("refuses a process limit, and names the kubelet's", async () => {
    const refusal = { code: "unsupported", fix: expect.stringContaining("podPidsLimit") };
    await expect(printed({ sandbox: { maxProcesses: 50 } })).rejects.toMatchObject(refusal);
  });

  it("gives each Secret to one container", async () => {
    const { pod } = await printed(CONFIDENTIAL, ITS_VALUES);
    const holders = (text: string) =>
      containersOf(pod).flatMap((one) => (JSON.stringify(one).includes(text) ? one.name : []));
    expect(['"secrets"', '"own"', "demo-env", "demo-git"].map(holders)).toEqual([
      ["gateway"],
      ["gateway"],
      ["sandbox"],
      ["source"],
    ]);
  });

  it("takes nothing from this machine's network", async () => {
    const { settings } = await printed({}, { env: { HTTPS_PROXY: "http://proxy.example.com:3128" } });
    expect(settings.policy).toMatchObject({ mode: "open", pool: [], machineAddresses: [] });
    expect(settings).not.toHaveProperty("upstreamProxy");
  });

  it("adds neither this machine's NO_PROXY nor its authorities to the file's", async () => {
    const [mine, theirs] = rootCertificates;
    const env = { NO_PROXY: ".home.test", NODE_EXTRA_CA_CERTS: join(scratchFolder({ ca: mine }), "ca") };
    const egress = { upstreamProxy: "http://proxy.example.com:3128", gatewayCa: "ca.pem" };
    const { settings } = await printed({ egress }, { env, files: { "ca.pem": theirs } });
    expect([settings.upstreamProxy.noProxy, settings.extraCa]).toEqual([[], new X509Certificate(theirs).toString()]);
  });

  it("gets settings that the first release's pod image refuses, if that image would ignore a filter", async () => {
    const egresses = [{ allow: ["preset:npm"] }, { allow: ["preset:npm"], cooldown: "7d" }, { git: ["a.test/b/c"] }];
    const manifests = await Promise.all(egresses.map((egress) => printed({ egress })));
    expect(manifests.map(({ settings }) => settings.v)).toEqual([1, 2, 2]);
  });

  it("gets its arguments as they were written", () => {
    // What the kubelet does to a command.
    const expand = (text: string) => text.replace(/\$\$|\$\([^)]*\)/g, (found) => (found === "$$" ? "$" : "VALUE"));
    const texts = fc.string({ unit: fc.constantFrom("$", "(", ")", "A") });
    fc.assert(
      fc.property(texts, (text) => expand(literal(text)) === text),
      { seed: 1 },
    );
  });
});

describe("printed manifests", () => {
  it("hold no secret value, and name the Secrets to create", async () => {
    const { objects, secrets, pod } = await printed(CONFIDENTIAL, ITS_VALUES);
    expect(JSON.stringify(objects)).not.toContain("value-of");
    expect(pod.containers[0].env).toContainEqual({ name: "OPEN", value: "spelled-out" });
    expect(secrets).toEqual([
      { name: "harness-demo-gateway", keys: ["TOKEN", "upstream-proxy"] },
      { name: "harness-demo-env", keys: ["PLAIN", "FILLED"] },
      { name: "harness-demo-git", keys: ["GIT_USERNAME", "GIT_PASSWORD"] },
    ]);
  });

  it("are a Job with the time limit, or a Deployment with a volume", async () => {
    expect((await printed({ timeout: "90s" })).controller).toMatchObject({
      kind: "Job",
      spec: { activeDeadlineSeconds: 90, backoffLimit: 0 },
    });
    const { objects } = await printed({ sandbox: { restart: "always" } });
    expect(objects.map(({ kind }) => kind)).toEqual(["ConfigMap", "PersistentVolumeClaim", "Deployment"]);
  });

  it("make a new pod when the rules change, and only then", async () => {
    const templateFor = async (host: string) => (await printed({ egress: { allow: [host] } })).controller.spec.template;
    expect(await templateFor("a.example.com")).toEqual(await templateFor("a.example.com"));
    expect(await templateFor("a.example.com")).not.toEqual(await templateFor("b.example.com"));
  });

  it("have valid names that keep different files apart", async () => {
    const given = ["my-app", "My.App", "my_app", "x".repeat(63)];
    const names = await Promise.all(given.map(async (name) => (await printed({}, { name })).controller.metadata.name));
    expect(new Set(names).size).toBe(given.length);
    for (const name of names) expect(name).toMatch(/^harness-[a-z0-9-]{1,44}$/);
  });

  it.for(["My Agent", "agent-", "é", "x".repeat(64)])(
    "refuse the name %s, which only an applied Job may have",
    async (name) => {
      await expect(printed({}, { name })).rejects.toThrow("metadata.name");
      await expect(preview({ sandbox: { restart: "always" } }, { name })).rejects.toThrow("metadata.name");
      await preview({}, { name });
    },
  );

  it.for([
    [{ command: `echo ${ref("V")}` }, "The command or prompt holds a secret"],
    [{ payloads: [{ path: "a", content: ref("V") }] }, "/workspace/a holds a secret"],
    [{ secrets: ["V@a.example.com"], env: { URL: "https://value-of-v@a.example.com" } }, "URL holds the secret V"],
    [{ payloads: [{ path: "a", content: "x".repeat(150_001) }] }, "150 kB"],
    [{ target: { namespace: "My Agents" } }, "spec.target.namespace"],
    [{ source: { repo: "git@example.com:app" } }, "can clone only from an https"],
    [
      { command: undefined, agent: { prompt: "go", maxTokens: 5, modelUrl: "http://m.example.com/v1", model: "m" } },
      "agent.maxTokens",
    ],
    [{ sandbox: { image: undefined } }, "cannot use a shell image that is built here"],
  ])("are refused: %#", async ([spec, message]) => {
    await expect(printed(spec, { env: { V: "value-of-v" } })).rejects.toThrow(message);
  });

  it("never name an image that should have been verified, or one that no cluster has", async () => {
    await expect(printed({ sandbox: { image: undefined } }, { env: { HARNESS_REGISTRY: "r.test/h" } })).rejects.toThrow(
      "cannot verify",
    );
    await expect(printed({}, { env: { HARNESS_POD_IMAGE: "" } })).rejects.toThrow("gateway's image");
  });
});

it("keeps every value of an applied Job in its Secrets, and lets an abandoned one expire", async () => {
  const workload = attendedWorkload(clusterPlan((await preview(CONFIDENTIAL, ITS_VALUES)).plan), {
    sandbox: "box",
    pod: "pod",
  });
  expect(JSON.stringify([controllerOf(workload), supportingObjectsOf(workload)])).not.toMatch(/value-of|spelled-out/);
  expect(controllerOf(workload).spec).toMatchObject({ ttlSecondsAfterFinished: 3600 });
  const [gateway, variables] = secretManifestsOf(workload).map(({ data }) =>
    Object.values(data as object)
      .map(atob)
      .join(),
  );
  expect(gateway).toContain("value-of-token");
  expect(variables).toContain("value-of-plain");
  expect(variables).not.toContain("value-of-token");
});

it.for([
  [{ sandbox: { workspace: "." } }, "sandbox.workspace"],
  [{ sandbox: { volumes: [".:/data"] } }, "sandbox.volumes"],
  [{ sandbox: { ports: ["80:80"] } }, "sandbox.ports"],
  [{ sandbox: { network: "host" } }, "sandbox.network"],
  [{ sandbox: { keep: true } }, "sandbox.keep"],
  [{ sandbox: { restart: "always" }, timeout: "1h" }, "timeout"],
  [{ setup: { command: "make" } }, "setup"],
  [{ egress: { mode: "ask" } }, "cannot ask about unlisted hosts (--egress-mode, spec.egress.mode)"],
  [{ egress: { gatewayNetwork: "outer" } }, "egress.gatewayNetwork"],
  [{ egress: { allow: ["none"] } }, "entry none"],
  [{ egress: { allow: ["host.docker.internal:80"] } }, "host.docker.internal"],
  [{ egress: { upstreamProxy: "http://127.0.0.1:3128" } }, "A proxy on this machine"],
  [{ command: undefined }, "The image's own command"],
  [{ command: undefined, agent: { prompt: "go", model: "m" } }, "A model on this machine"],
])("refuses %j by name", async ([spec, name]) => {
  await expect(preview(spec)).rejects.toMatchObject({ code: "unsupported", message: expect.stringContaining(name) });
});
