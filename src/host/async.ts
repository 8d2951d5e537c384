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

/** Rejects with the signal's reason once it aborts. `work` may go on, and its later failure is dropped. */
export function unlessAborted<Value>(work: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}
