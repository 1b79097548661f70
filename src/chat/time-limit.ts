import { scopedAbort, untilAborted } from "../abort.js";
import { StageError } from "../protocol/stage-error.js";

/** Rejects when the time is up or `signal` fires, even if `work` ignores the signal that it is given. */
export async function withTimeLimit<T>(
  { what, ms, signal }: { what: string; ms: number; signal?: AbortSignal },
  work: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  using limit = scopedAbort(signal);
  // A StageError, because a model is shown the message of no other error.
  const expire = () => limit.abort(new StageError(`${what} took more than ${ms} ms`, { code: "timeout" }));
  const timer = setTimeout(expire, ms);
  try {
    return await untilAborted(limit.signal, work);
  } finally {
    clearTimeout(timer);
  }
}
