/** The first call does the work, or begins it, and every call gets its outcome. */
export function once<Outcome extends object>(work: () => Outcome): () => Outcome {
  let outcome: Outcome | undefined;
  return () => {
    outcome ??= work();
    return outcome;
  };
}
