import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { fastFiles } from "./test/support/fast-files.js";

/** Too slow or too demanding for every run. scripts/test.mjs names the one to run in TEST_SUITE. */
const separateSuites = ["stress", "real-agents", "kubernetes"];
const { TEST_SUITE, CI } = process.env;

function filesToRun(): string[] {
  if (TEST_SUITE === "fast") return fastFiles();
  if (TEST_SUITE) return [`test/${TEST_SUITE}/**/*.test.ts`];
  const everyday = ["test/*.test.ts", `test/!(${separateSuites.join("|")})/**/*.test.ts`];
  return CI === "true" ? [...everyday, "test/real-agents/pi.test.ts"] : everyday;
}

/** On a new machine these take minutes, mostly to build images and packages. */
const LONGEST = ["examples/workflows", "package/install", "docker/lost-engine", "real-agents/pi"];

/** With no earlier run to go by, vitest starts the shortest texts last, and would end with one worker on these. */
class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const first = LONGEST.flatMap((name) => files.filter(({ moduleId }) => moduleId.endsWith(`/${name}.test.ts`)));
    return [...new Set([...first, ...(await super.sort(files))])];
  }
}

export default defineConfig({
  test: {
    include: filesToRun(),
    globalSetup: [
      "test/support/scratch-root.ts",
      ...(TEST_SUITE === "kubernetes" ? ["test/kubernetes/images.ts"] : []),
    ],
    sequence: { sequencer: LongestFirst },
    // Tests mostly wait on other processes, so two cores are worth more than one worker. Stress tests want them all.
    maxWorkers: TEST_SUITE === "stress" ? 1 : 3,
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 100 } },
  },
});
