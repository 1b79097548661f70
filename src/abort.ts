import { addAbortListener } from "node:events";

/** One shared reason, because the default one would capture a stack trace several times in every call. */
const SCOPE_ENDED = new DOMException("The request is no longer needed.", "AbortError");

/**
 * A controller that follows a signal until it is disposed of, and aborts then. SDKs never take their listeners off a
 * signal, so each request is given one of these instead of the caller's own, which may be long-lived.
 */
export function scopedAbort(
  parent: AbortSignal | undefined,
  { abortsOnDispose = true } = {},
): AbortController & Disposable {
  const controller = new AbortController();
  if (parent?.aborted) controller.abort(parent.reason);
  const listener = parent && addAbortListener(parent, () => controller.abort(parent.reason));
  return Object.assign(controller, {
    [Symbol.dispose]() {
      listener?.[Symbol.dispose]();
      if (abortsOnDispose) controller.abort(SCOPE_ENDED);
    },
  });
}

/**
 * Settles like `work`, or rejects with the signal's reason as soon as the signal fires, even if the work ignores it.
 * Work that is given as a function is not started once the signal has fired.
 */
export async function untilAborted<T>(
  signal: AbortSignal,
  work: PromiseLike<T> | ((signal: AbortSignal) => T | PromiseLike<T>),
): Promise<T> {
  const { promise: aborted, reject } = Promise.withResolvers<never>();
  if (signal.aborted) reject(signal.reason);
  using _listener = addAbortListener(signal, () => reject(signal.reason));
  const start = async (): Promise<T> => {
    if (typeof work !== "function") return work;
    signal.throwIfAborted();
    return work(signal);
  };
  // The race also handles a later rejection of the work, which would otherwise end the process.
  return await Promise.race([aborted, start()]);
}
