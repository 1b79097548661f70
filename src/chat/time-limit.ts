import { scopedAbort } from "../models/abort.js";

/** Rejects when the time is up or `signal` fires, even if `work` ignores the signal that it is given. */
export async function withTimeLimit<T>(
  { what, ms, signal }: { what: string; ms: number; signal?: AbortSignal },
  work: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  using limit = scopedAbort(signal);
  const stopped = new Promise<never>((_, reject) => {
    limit.signal.addEventListener("abort", () => reject(limit.signal.reason));
  });
  const timer = setTimeout(() => limit.abort(new Error(`${what} took more than ${ms} ms`)), ms);
  try {
    // Called in a promise, so that `stopped` has a handler even if `work` throws at once.
    return await Promise.race([(async () => work(limit.signal))(), stopped]);
  } finally {
    clearTimeout(timer);
  }
}
