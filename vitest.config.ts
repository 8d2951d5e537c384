import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { fastFiles } from "./test/support/fast-files.js";

/** Too slow or too demanding for every run. scripts/test.mjs names the one to run in TEST_SUITE. */
const separateSuites = [
  "stress",
  "compose",
  "gvisor",
  "languages",
  "registries",
  "real-agents",
  "kubernetes",
  "desktop",
  "github",
  "collector",
];
const testFile = (name: string): string => `test/${name}.test.ts`;
/** The boundary suite, and what else depends on the kernel that a sandbox has. */
const UNDER_GVISOR = ["network", "files", "guards", "secrets", "egress", "setup", "services"];
/** They build the stock images or the package, or take minutes, which `.ci/run` has no time for. */
const LONG = [
  "examples/workflows",
  "package/install",
  "runtimes/docker/lost-engine",
  "runtimes/images/verification",
  "real-agents/pi",
  "examples/quickstart-on-docker",
].map(testFile);
const { TEST_SUITE } = process.env;
/** The desktop suite runs in an emulator, some twenty times slower than the machine. */
const TIMEOUT = TEST_SUITE === "desktop" ? 900_000 : 120_000;

function filesToRun(): string[] {
  if (TEST_SUITE === "fast") return fastFiles();
  if (TEST_SUITE === "long") return LONG;
  if (TEST_SUITE === "gvisor") return ["test/gvisor/*.test.ts", `test/contract/{${UNDER_GVISOR}}.test.ts`];
  if (TEST_SUITE && TEST_SUITE !== "everyday") return [`test/${TEST_SUITE}/**/*.test.ts`];
  return ["test/*.test.ts", `test/!(${separateSuites.join("|")})/**/*.test.ts`];
}

/** In the order to start them. The first of LONG builds the stock images, which its last ones would only wait for. */
const LONGEST = [...LONG, ...["contract/network", "runtimes/docker/clean-up", "contract/lost-streams"].map(testFile)];

/** On a first run vitest orders files by their size, which would leave small files that take minutes until last. */
class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const first = LONGEST.flatMap((name) => files.filter(({ moduleId }) => moduleId.endsWith(`/${name}`)));
    return [...new Set([...first, ...(await super.sort(files))])];
  }
}

export default defineConfig({
  test: {
    include: filesToRun(),
    exclude: TEST_SUITE === "everyday" ? [...fastFiles(), ...LONG] : [],
    globalSetup: [
      "test/support/scratch-root.ts",
      ...(TEST_SUITE === "kubernetes" ? ["test/kubernetes/images.ts"] : []),
      ...(TEST_SUITE === "desktop" ? ["test/desktop/setup.ts"] : []),
    ],
    sequence: { sequencer: LongestFirst },
    // Tests mostly wait on other processes, so two cores are worth more than one worker. Stress tests want them all.
    maxWorkers: TEST_SUITE === "stress" || TEST_SUITE === "desktop" ? 1 : 3,
    // Starting a process and importing the source again for each file would take as long as the fast tests do.
    isolate: TEST_SUITE !== "fast",
    testTimeout: TIMEOUT,
    hookTimeout: TIMEOUT,
    expect: { poll: { timeout: 60_000, interval: TEST_SUITE === "fast" ? 10 : 100 } },
  },
});
