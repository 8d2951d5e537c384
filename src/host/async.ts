export interface Deferred<Value> {
  promise: Promise<Value>;
  resolve(value: Value): void;
}

/** A promise that is resolved from outside. Node 20 has no `Promise.withResolvers`. */
export function deferred<Value = void>(): Deferred<Value> {
  let resolve: (value: Value) => void = () => {};
  const promise = new Promise<Value>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** The first call does the work, or begins it, and every call gets its outcome. */
export function once<Outcome extends object>(work: () => Outcome): () => Outcome {
  let outcome: Outcome | undefined;
  return () => {
    outcome ??= work();
    return outcome;
  };
}

/** Rejects once `signal` aborts, even if `work` goes on. */
export function unlessAborted<Value>(work: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", reject);
    work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", reject));
  });
}
