/** Rejects when the time is up or `signal` fires, even if `work` ignores the signal that it is given. */
export async function withTimeLimit<T>(
  { what, ms, signal }: { what: string; ms: number; signal?: AbortSignal },
  work: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const limit = new AbortController();
  const stopped = new Promise<never>((_, reject) => {
    limit.signal.addEventListener("abort", () => reject(limit.signal.reason));
  });
  const abort = (): void => limit.abort(signal?.reason);
  const timer = setTimeout(() => limit.abort(new Error(`${what} took more than ${ms} ms`)), ms);
  signal?.addEventListener("abort", abort);
  try {
    return await Promise.race([work(limit.signal), stopped]);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
}
