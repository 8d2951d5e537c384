import { expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { VERSION } from "../../../src/host/package.js";
import { Machine } from "../../support/machine.js";
import { APPLY, PLAN, workflow } from "../../workflow/files.js";
import { fakeKubectl } from "./fake-kubectl.js";

const POD = { metadata: { name: "pod" }, status: { containerStatuses: [{ name: "sandbox", state: { running: {} } }] } };

/** `objects` are in the cluster already. */
function deployer(spec: object = {}, objects: string[] = []) {
  const fake = fakeKubectl(`case "$*" in
    config*) echo {};;
    version*) echo '{"serverVersion":{"major":"1","minor":"34"}}';;
    *--watch*) echo '${JSON.stringify(POD)}'; sleep 60;;
    "get persistentvolumeclaim/"*) echo '${objects.join("\n")}' | grep -x "$2"; true;;
    get*) printf '${objects.join("\n")}';;
    apply*) cat >applied;;
  esac`);
  const file = workflow({
    command: "true",
    sandbox: { runtime: "kubernetes", image: "box", restart: "always" },
    ...spec,
  });
  const machine = new Machine({ files: { "harness.yaml": file }, env: { ...fake.env, HARNESS_POD_IMAGE: "pod" } });
  return { ...fake, machine };
}

it("refuses --attach on a Deployment when the input is a pipe", async () => {
  const { machine, calls } = deployer();
  const result = await machine.harness([...APPLY, "--attach"], { input: "x\n" });
  expect(result).toMatchObject({ code: 125, stderr: expect.stringContaining("--attach is not supported") });
  expect(calls()).toEqual([]);
});

it("makes the claim once, and removes the Secrets that a later apply does not want", async () => {
  const apply = async (objects: string[]) => {
    const { machine, read, calls } = deployer({ env: { A: "1" } }, objects);
    const { code, stderr } = await machine.harness(APPLY);
    expect(code, stderr).toBe(0);
    const kinds = JSON.parse(read("applied")).items.map(({ kind }) => kind);
    return [kinds.includes("PersistentVolumeClaim"), calls().filter((call) => call.startsWith("delete"))];
  };
  expect(await apply([])).toEqual([true, []]);
  expect(
    await apply(["persistentvolumeclaim/harness-demo", "secret/harness-demo-env", "secret/harness-demo-git"]),
  ).toEqual([false, ["delete secret/harness-demo-git --ignore-not-found"]]);
});

it.for([[APPLY], [[...PLAN, "-o", "kubernetes"]]])(
  "says that HARNESS_IMAGE_TAG turns verification off: %j",
  async ([args]) => {
    const { machine } = deployer({ sandbox: { runtime: "kubernetes", restart: "always" } });
    expect(
      await machine.harness(args, { env: { HARNESS_REGISTRY: "r.test/h", HARNESS_IMAGE_TAG: "9" } }),
    ).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("HARNESS_IMAGE_TAG is set, so r.test/h:shell-9 is not verified."),
    });
  },
);

it("prints manifests with no kubectl, as YAML that kubectl reads the same", async () => {
  const env = { NO: "no", TIME: "1:30", ESCAPE: "\x1b[2J" };
  const files = { "harness.yaml": workflow({ sandbox: { verify: false }, command: "true", env }) };
  const machine = new Machine({ files, env: { HARNESS_REGISTRY: "r.test/harness" } });
  const { stdout, stderr } = await machine.harness([...PLAN, "-o", "kubernetes"]);
  expect(stdout, stderr).not.toContain("\x1b");
  const pod = parseAllDocuments(stdout, { version: "1.1" }).at(-1)?.toJS().spec.template.spec;
  expect(pod.containers[0].env).toEqual(
    expect.arrayContaining(Object.entries(env).map(([name, value]) => ({ name, value }))),
  );
  expect([pod.containers[0].image, pod.initContainers[0].image]).toEqual([
    `r.test/harness:shell-${VERSION}`,
    `r.test/harness:pod-${VERSION}`,
  ]);
});
