/** A failure to reach an allowed host. The gateway writes the message, so it is safe for the sandbox and the log. */
export class DialError extends Error {
  readonly isTimeout: boolean;

  constructor(message: string, isTimeout = false) {
    super(message);
    this.isTimeout = isTimeout;
  }
}

/** Describes a system error by its code only: its message may quote addresses or data from a server. */
export function describeFault(error: unknown): string {
  if (!(error instanceof Error)) return "failed";
  const { code } = error as NodeJS.ErrnoException;
  return (typeof code === "string" ? code : error.message).replace(/[^ -~]/g, "?").slice(0, 200);
}

export function isTimeout(error: unknown): boolean {
  return error instanceof DialError ? error.isTimeout : (error as NodeJS.ErrnoException)?.code === "ETIMEDOUT";
}

/** Rejects if `work` is not done in time. The caller still has to release what `work` holds. */
export async function withDeadline<T>(work: Promise<T>, ms: number): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<never>((_resolve, reject) => {
    timer = setTimeout(() => reject(new DialError("timed out", true)), ms);
  });
  try {
    return await Promise.race([work, deadline]);
  } finally {
    clearTimeout(timer);
  }
}
