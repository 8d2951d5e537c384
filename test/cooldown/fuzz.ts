import fc from "fast-check";

/** For a longer run: FUZZ_RUNS=20000 FUZZ_SEED=1 npx vitest run test/cooldown */
export const RUNS = {
  seed: Number(process.env.FUZZ_SEED ?? 20_261_229),
  numRuns: Number(process.env.FUZZ_RUNS ?? 200),
};

const PIECES = [...'/.-_@?;%*:"[]{},0A\\', "//", "/../", "/./", "%2f", "%2e", "%40", "%2d", "%00", ".metadata", "/-/"];

/** One of `samples`, with a few characters replaced, inserted or removed. */
export function damaged(...samples: string[]): fc.Arbitrary<string> {
  const edit = fc.tuple(fc.noBias(fc.nat(9999)), fc.nat(2), fc.constantFrom("", ...PIECES));
  return fc.tuple(fc.constantFrom(...samples), fc.array(edit, { maxLength: 3 })).map(([sample, edits]) =>
    edits.reduce((text, [position, removed, added]) => {
      const at = position % (text.length + 1);
      return text.slice(0, at) + added + text.slice(at + removed);
    }, sample),
  );
}
