// `npm test`: sets up, then runs vitest inside the lab. A first argument of --suite=NAME runs test/NAME, which is
// otherwise left out; one of --engines runs what depends on the engine, on each engine, and --containerd the same
// on the containerd image store; one of --fast runs what needs neither the lab nor the build. The rest go to vitest.
import { installModules, prepareCheckout } from "./setup/checkout.mjs";
import { runInLab } from "./setup/lab.mjs";
import { run, say, step } from "./setup/run.mjs";
import { ensurePackages } from "./setup/system.mjs";

const vitest = [process.execPath, "node_modules/vitest/vitest.mjs", "run"];
const ENGINE_TESTS = ["test/contract/network", "test/contract/files", "test/runtimes/docker"];

function test(args, env) {
  const otherwise = (lack) => {
    say(`tests will be skipped that need ${lack}`);
    return run([...vitest, ...args], { env: { ...env, LAB_ABSENT: lack } });
  };
  return runInLab([...vitest, ...args], { env, otherwise });
}

/** For a suite that was asked for by name, so that a machine that cannot host it fails. */
function failFor(lack) {
  say(`these tests need ${lack}`);
  return 1;
}

async function testOnCluster(args) {
  await ensurePackages("cluster");
  return runInLab([...vitest, ...args], { env: { TEST_SUITE: "kubernetes" }, otherwise: failFor, script: "cluster" });
}

async function testInGuest(args) {
  await ensurePackages("guest");
  await step(["test/lab/guest", "download"]);
  return runInLab([...vitest, ...args], { env: { TEST_SUITE: "desktop" }, otherwise: failFor });
}

async function testEachEngine(engines, args, env) {
  for (const engine of engines) {
    say(`engine ${engine}`);
    // Asking for engines and skipping them would prove nothing, so a skip fails here as it does in CI.
    const code = await test([...ENGINE_TESTS, ...args], { ...env, LAB_ENGINE: engine, CI: "true" });
    if (code !== 0) return code;
  }
  return 0;
}

async function testFast(args) {
  await installModules();
  // Every Node that a test starts would parse the user's extra certificates, which none of them needs.
  return run([...vitest, ...args], { env: { TEST_SUITE: "fast", NODE_EXTRA_CA_CERTS: undefined } });
}

/** The fast tests come before the build, so on a fresh clone one that is taken for fast but needs it fails. */
async function testEverything() {
  await Promise.all([ensurePackages("start", "test"), installModules()]);
  const fast = await testFast([]);
  if (fast > 128) return fast;
  await prepareCheckout();
  return (await test([], { TEST_SUITE: "everyday" })) || fast;
}

async function main([first, ...rest]) {
  if (first === undefined) return testEverything();
  if (first === "--fast") return testFast(rest);
  await ensurePackages("start", "test");
  await prepareCheckout();
  if (first === "--engines") return testEachEngine(["20", "26", "28"], rest);
  if (first === "--containerd") return testEachEngine(["28"], rest, { LAB_VARIANT: "containerd" });
  if (first === "--suite=gvisor") return test(rest, { TEST_SUITE: "gvisor", LAB_VARIANT: "gvisor", CI: "true" });
  if (first === "--suite=kubernetes") return testOnCluster(rest);
  if (first === "--suite=desktop") return testInGuest(rest);
  if (first.startsWith("--suite=")) return test(rest, { TEST_SUITE: first.split("=")[1] });
  return test(process.argv.slice(2));
}

process.exitCode = await main(process.argv.slice(2));
