// The benchmark, inside the lab. scripts/bench.mjs bundles and starts it.

import { availableParallelism, cpus, release, totalmem } from "node:os";
import { docker } from "../test/support/engine.js";
import openScratch from "../test/support/scratch-root.js";
import type { Effort } from "./compare.js";
import { audit } from "./sections/audit.js";
import { budget } from "./sections/budget.js";
import { builtin } from "./sections/builtin.js";
import { detached } from "./sections/detached.js";
import { drafts } from "./sections/drafts.js";
import { git } from "./sections/git.js";
import { cooldown, install } from "./sections/install.js";
import { memory } from "./sections/memory.js";
import { openedTls } from "./sections/opened-tls.js";
import { gatewayAlone, onread, withRuns } from "./sections/relay.js";
import { defaults, policy, startup } from "./sections/startup.js";

const SECTIONS: Record<string, (effort: Effort) => Promise<void>> = {
  gateway: gatewayAlone,
  relay: withRuns,
  onread,
  tls: openedTls,
  startup,
  defaults,
  policy,
  detached,
  builtin,
  memory,
  audit,
  budget,
  install,
  cooldown,
  git,
  drafts,
};
/** `relay` has every row of `gateway`. */
const BY_DEFAULT = Object.keys(SECTIONS).filter((name) => name !== "gateway");
const FULL: Effort = { rounds: 15, warmUps: 4, seconds: 0.5, scale: 1 };
const QUICK: Effort = { rounds: 1, warmUps: 1, seconds: 0.2, scale: 0.02 };

async function describeMachine(): Promise<string> {
  const hardware = `${availableParallelism()} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  const engine = await docker("version", "--format", "{{.Server.Version}}");
  return `${hardware}; Linux ${release()}; Node ${process.versions.node}; Docker ${engine}`;
}

const args = process.argv.slice(2);
const names = args.filter((arg) => arg !== "--quick");
if (names.some((name) => !Object.hasOwn(SECTIONS, name))) {
  console.error(`usage: npm run bench -- [--quick] [${Object.keys(SECTIONS).join(" | ")}]...`);
  process.exit(2);
}

const effort = args.includes("--quick") ? QUICK : FULL;
console.log(await describeMachine());
if (effort === QUICK) console.log("--quick shows that the benchmark works. Its figures are too small to judge by.");
const removeScratch = openScratch();
process.once("SIGINT", () => removeScratch().finally(() => process.exit(130)));
try {
  for (const name of names.length > 0 ? names : BY_DEFAULT) await SECTIONS[name]?.(effort);
} finally {
  await removeScratch();
}
